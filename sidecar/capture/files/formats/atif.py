"""The Agent Trajectory Interchange Format, which Harbor and its agents write."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sidecar.capture.files.base import (
    Format,
    FormatReader,
    LoggedConversation,
    Record,
    as_time,
    end_with,
    pick,
    token_count,
    word,
)
from sidecar.capture.files.formats.messages import read_tools
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers.base import content_text, tool_arguments
from sidecar.task import task_starts
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import Finish, TaskKind

_ROLES = {"system": Role.SYSTEM, "user": Role.USER, "agent": Role.ASSISTANT}
_OWN_FINISHES = ("finish", "mark_task_complete")
"""How Harbor's agents end a task. Such a call is read as `final_answer`."""
_MAX_HELD = 200


@dataclass(slots=True)
class _Part:
    conversation: LoggedConversation
    continued_in: str | None
    helpers: list[tuple[str, TaskKind, int]]
    """The files of its subagents and side calls, each with the step that refers to it."""


class _Trajectories(FormatReader):
    """One run may fill several files of a folder, which refer to each other by name."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._held: dict[str, _Part] = {}

    def add(self, record: Record) -> Iterable[LoggedConversation]:
        part = _read(record)
        if record.path.parent != self._folder or len(self._held) > _MAX_HELD:
            yield from self.end()
        self._folder = record.path.parent
        name = record.path.name.removesuffix(".gz")
        self._held[name if record.number is None else f"{name}:{record.number}"] = part

    def end(self) -> Iterable[LoggedConversation]:
        parts, self._held = self._held, {}
        for name in list(parts):
            while name in parts and parts[name].continued_in in parts.keys() - {name}:
                _append(parts[name], parts.pop(str(parts[name].continued_in)))
        for part in parts.values():
            steps = part.conversation.transcript.steps
            if part.continued_in:  # The rest of the run wasn't given.
                end_with(steps, Finish.TRUNCATED)
            for name, kind, step in part.helpers:
                if helper := parts.get(name):
                    index = max(len(task_starts(steps[:step], ())) - 1, 0)
                    helper.conversation.origin.kind = kind
                    helper.conversation.origin.parent_task_id = part.conversation.id_of_task(index)
        return [part.conversation for part in parts.values()]


def _append(part: _Part, rest: _Part) -> None:
    steps, later = part.conversation.transcript.steps, rest.conversation.transcript
    part.helpers += [(name, kind, len(steps)) for name, kind, _ in rest.helpers]
    part.continued_in = rest.continued_in
    steps += later.steps[later.start :]


def _read(record: Record) -> _Part:
    run, agent = record.value, as_dict(record.value.get("agent"))
    if not isinstance(run.get("steps"), list):
        raise ValueError("the trajectory has no list of steps")
    steps: list[Step] = []
    helpers = []
    start = 0
    for entry in map(as_dict, run["steps"]):
        steps += _read_entry(entry)
        start = len(steps) if entry.get("is_copied_context") else start
        kind = TaskKind.AUXILIARY if steps[-1].role is Role.SYSTEM else TaskKind.SUBAGENT
        helpers += [(name, kind, len(steps)) for name in _referred_files(entry)]
    origin = record.origin(
        agent=as_name(agent.get("name")),
        release=as_name(agent.get("version")),
        model=as_name(agent.get("model_name")),
    )
    transcript = Transcript(steps, start, read_tools({"tools": agent.get("tool_definitions")}))
    return _Part(
        LoggedConversation(record.id, transcript, origin, pick(run, "session_id", "extra")),
        _file_name(run.get("continued_trajectory_ref")),
        helpers,
    )


def _referred_files(entry: dict[str, Any]) -> list[str]:
    return [
        name
        for result in as_dicts(as_dict(entry.get("observation")).get("results"))
        for reference in as_dicts(result.get("subagent_trajectory_ref"))
        if (name := _file_name(reference.get("trajectory_path")))
    ]


def _file_name(reference: object) -> str | None:
    """A reference only picks among the files that the user gave. None is ever opened."""
    return (as_name(reference) or "").rpartition("/")[2] or None


def _read_entry(entry: dict[str, Any]) -> list[Step]:
    role = _ROLES.get(word(entry.get("source")))
    if role is None:
        raise ValueError(f"a step's source must be one of {', '.join(_ROLES)}")
    step = Step(role, content_text(entry.get("message")), as_time(entry.get("timestamp")))
    step.compaction = role is Role.SYSTEM and "context_management" in as_dict(entry.get("extra"))
    if role is not Role.ASSISTANT:
        return [step]

    metrics = as_dict(entry.get("metrics"))
    step.model = as_name(entry.get("model_name"))
    step.reasoning = content_text(entry.get("reasoning_content"))
    step.context_tokens = token_count(metrics.get("prompt_tokens")) or None
    step.output_tokens = token_count(metrics.get("completion_tokens"))
    step.tool_calls = [_read_call(call) for call in as_dicts(entry.get("tool_calls"))]
    results = as_dicts(as_dict(entry.get("observation")).get("results"))
    if results and not step.tool_calls:  # The agent wrote its commands as plain text.
        action = tool_arguments(step.text)
        name = "final_answer" if action.get("task_complete") is True else "action"
        step.tool_calls = [ToolCall(name, action)]
    return [step, *(_read_result(result, step) for result in results)]


def _read_call(call: dict[str, Any]) -> ToolCall:
    name = as_name(call.get("function_name")) or ""
    name = "final_answer" if name in _OWN_FINISHES else name
    return ToolCall(name, tool_arguments(call.get("arguments")), as_name(call.get("tool_call_id")))


def _read_result(result: dict[str, Any], reply: Step) -> Step:
    text, call_id = content_text(result.get("content")), as_name(result.get("source_call_id"))
    return Step(Role.TOOL, text, reply.time, call_id=call_id)


def _matches(value: object) -> bool:
    return str(as_dict(value).get("schema_version")).upper().startswith("ATIF")


FORMAT = Format(_matches, _Trajectories)
