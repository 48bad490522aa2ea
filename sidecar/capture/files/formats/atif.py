"""The Agent Trajectory Interchange Format, which Harbor and its agents write."""

from typing import Any

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    as_time,
    end_with,
    pick,
    whole_records,
)
from sidecar.capture.files.formats.messages import read_tools
from sidecar.capture.providers.base import content_text, tool_arguments
from sidecar.parsing import as_count, as_dict, as_dicts, as_name
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import Finish

_ROLES = {"system": Role.SYSTEM, "user": Role.USER, "agent": Role.ASSISTANT}
_OWN_FINISHES = ("finish", "mark_task_complete")
"""How Harbor's agents end a task. Such a call is read as `final_answer`."""


def _read(record: Record) -> LoggedConversation:
    run, agent = record.value, as_dict(record.value.get("agent"))
    if not isinstance(run.get("steps"), list):
        raise ValueError("the trajectory has no list of steps")
    steps: list[Step] = []
    start = 0
    for entry in map(as_dict, run["steps"]):
        steps += _read_entry(entry)
        start = len(steps) if entry.get("is_copied_context") else start
    if run.get("continued_trajectory_ref"):
        end_with(steps, Finish.PAUSED)
    origin = record.origin(
        agent=as_name(agent.get("name")),
        release=as_name(agent.get("version")),
        model=as_name(agent.get("model_name")),
    )
    transcript = Transcript(steps, start, read_tools({"tools": agent.get("tool_definitions")}))
    return LoggedConversation(record.id, transcript, origin, pick(run, "session_id", "extra"))


def _read_entry(entry: dict[str, Any]) -> list[Step]:
    role = _ROLES.get(str(entry.get("source")).lower())
    if role is None:
        raise ValueError(f"a step's source must be one of {', '.join(_ROLES)}")
    step = Step(role, content_text(entry.get("message")), as_time(entry.get("timestamp")))
    step.compaction = role is Role.SYSTEM and "context_management" in as_dict(entry.get("extra"))
    if role is not Role.ASSISTANT:
        return [step]

    metrics = as_dict(entry.get("metrics"))
    step.model = as_name(entry.get("model_name"))
    step.reasoning = content_text(entry.get("reasoning_content"))
    step.context_tokens = as_count(metrics.get("prompt_tokens")) or None
    step.output_tokens = as_count(metrics.get("completion_tokens"))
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


FORMAT = Format(_matches, whole_records(_read))
