"""Turns recorded tasks, from files or from the store, into tasks to replay."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from glob import glob, has_magic
from pathlib import Path
from typing import Any

from offline_eval.replay.matching import signature
from offline_eval.replay.sampling import Candidate, sample
from offline_eval.spec import Spec
from offline_eval.task import EvalTask, cites_policy
from sidecar.capture.files import read_tasks
from sidecar.errors import InputError
from sidecar.events import TaskRecord, stable_id
from sidecar.grouping.handoffs import as_first_agent_saw
from sidecar.inputs.words import suggest
from sidecar.recording import Recorder
from sidecar.signals import failed_steps
from sidecar.text import counted
from sidecar.transcript import Exchange, Role, Step, ToolSpec, Transcript, exchanges
from sidecar.vocabulary import Ending, Outcome, TaskKind

_GROUPS_TRIED = 50
_RESULTS_OF_A_TOOL = 3
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", dict: "object"}


@dataclass(slots=True)
class Recording:
    record: TaskRecord
    transcript: Transcript
    weight: float = 1
    """Zero for one that isn't replayed, and only supplies tools and results."""


def read_recordings(spec: Spec, recorder: Recorder, warn: Callable[[str], None]) -> list[Recording]:
    """Every task of the spec's files. Those outside its sample have no weight."""
    paths = [path for i, name in enumerate(spec.tasks.files) for path in _named(spec, name, i)]
    recordings, faults = [], []
    for task in read_tasks(paths, recorder.signals.finishing_tools):
        if isinstance(task, InputError):
            faults.append(task)
        elif task.origin.kind is not TaskKind.AUXILIARY and can_replay(task.transcript):
            recordings.append(Recording(recorder.assess(task), task.transcript))
    if faults and not recordings:
        raise faults[0]
    if faults:
        warn(f"Left out {counted(len(faults), 'unreadable record')}. The first: {faults[0]}")
    take_sample(recordings, spec)
    return recordings


def take_sample(recordings: list[Recording], spec: Spec) -> None:
    if spec.tasks.sample:
        records = (each.record for each in recordings)
        candidates = (Candidate(each.task_id, (each.category, each.ending)) for each in records)
        weights = sample(candidates, spec.tasks.sample, spec.seed)
        for each in recordings:
            each.weight = weights.get(each.record.task_id, 0)


def _named(spec: Spec, name: str, index: int) -> list[Path]:
    folder = spec.document.path.parent if spec.document.path else Path()
    matched = glob(name, root_dir=folder, recursive=True) if has_magic(name) else []  # noqa: PTH207
    found = [folder / each for each in sorted(matched)]
    return found or [spec.document.find(name, "tasks", "files", index)]


def can_replay(transcript: Transcript) -> bool:
    """It needs a request to start from, and a reply to replace."""
    roles = [step.role for step in transcript.task_steps]
    return transcript.has_content and roles[:1] == [Role.USER] and Role.ASSISTANT in roles


@dataclass
class _CompatibleRecordings:
    """Recordings of one request in which the same call always got the same result."""

    id: str
    results: dict[str, Exchange] = field(default_factory=dict)

    def admits(self, results: dict[str, Exchange]) -> bool:
        shared = results.keys() & self.results.keys()
        return all(_text(results[call]) == _text(self.results[call]) for call in shared)


def _text(exchange: Exchange) -> str | None:
    return exchange.result.text if exchange.result else None


def replay_tasks(recordings: list[Recording], spec: Spec) -> list[EvalTask]:
    recordings = sorted(recordings, key=lambda each: each.record.task_id)
    # A worker's turn is a task of its own, so its parent is replayed without those steps.
    recordings = [
        replace(each, transcript=own)
        for each in recordings
        if (own := as_first_agent_saw(each.transcript)) and can_replay(own)
    ]
    group_of = dict(_compatible_groups(recordings))
    inferred = _inferred_tools(recordings)
    if recordings:
        _check_names(recordings, spec)
    # The later turns of a conversation belong with its first.
    units: dict[str, str] = {}
    for each in sorted(recordings, key=lambda each: each.transcript.start):
        units.setdefault(each.record.conversation_id, group_of[each.record.task_id].id)
    examples = _results_by_tool(recordings) if spec.replay.simulate else {}
    tasks = []
    for each in filter(lambda each: each.weight, recordings):
        record = each.record
        group, unit = group_of[record.task_id], units[record.conversation_id]
        tasks.append(
            task := _task(each, spec, group, unit, inferred[record.agent, record.category])
        )
        for tool in task.tools if examples else ():
            # One person's results never answer another's task.
            for exchange in examples.get((record.agent, record.subject, tool.name), ()):
                task.other_results += _as_steps(exchange)
    return tasks


def _results_by_tool(
    recordings: list[Recording],
) -> dict[tuple[str, str | None, str], list[Exchange]]:
    """A few results of each tool, by agent and subject. Failures only where it never worked."""
    found: dict[tuple[str, str | None, str], tuple[list[Exchange], list[Exchange]]] = {}
    for each in recordings:
        transcript, record = each.transcript, each.record
        failed = failed_steps(transcript) if record.tool_errors else set()
        for exchange in exchanges(transcript.steps, transcript.start):
            if exchange.result:
                key = (record.agent, record.subject, exchange.call.name)
                found.setdefault(key, ([], []))[exchange.result_step in failed].append(exchange)
    return {key: (good or bad)[:_RESULTS_OF_A_TOOL] for key, (good, bad) in found.items()}


def _as_steps(exchange: Exchange) -> list[Step]:
    assert exchange.result
    return [Step(Role.ASSISTANT, tool_calls=[exchange.call]), exchange.result]


def _check_names(recordings: list[Recording], spec: Spec) -> None:
    """Reject a name that matches nothing before any model is called."""
    ids = [each.record.task_id for each in recordings]
    categories = {each.record.category for each in recordings if each.record.category}
    tools = {tool.name for each in recordings for tool in each.transcript.tools or ()}
    tools |= {c.name for each in recordings for s in each.transcript.steps for c in s.tool_calls}

    def is_mistake(name: str, known: set[str]) -> bool:
        # A sample of traffic may lack what the store has, so only a near miss counts there.
        is_near = get_close_matches(name.lower(), known, cutoff=0.8)
        return name not in known and bool(spec.tasks.files or is_near)

    for index, name in enumerate(spec.tasks.should_refuse):
        if not any(each.startswith(name) for each in ids) and is_mistake(name, categories):
            hint = suggest(name, sorted(categories)) if categories else "`analyze` lists the ids."
            cause = f"{name} is no task's id or category. {hint}"
            raise spec.document.fault(cause, "tasks", "should_refuse", index)
    if spec.primary.metric == "rubric" and not (spec.judges and spec.judges.rubric):
        cause = "a replayed task has no rubric. Add `judges.rubric`, or choose completion."
        raise spec.document.fault(cause, "primary", "metric")
    for name in spec.replay.answers:
        if name != "*" and name not in tools and get_close_matches(name.lower(), tools, cutoff=0.9):
            cause = f"no task has this tool. {suggest(name.lower(), sorted(tools))}"
            raise spec.document.fault(cause, "replay", "answers", name)


def _compatible_groups(recordings: list[Recording]) -> Iterator[tuple[str, _CompatibleRecordings]]:
    by_request: dict[str, list[_CompatibleRecordings]] = defaultdict(list)
    for each in recordings:
        transcript, record = each.transcript, each.record
        asked = (s.text for s in transcript.steps[: transcript.start + 1] if s.role is Role.USER)
        # One person's results never answer another's task.
        others = by_request[stable_id(record.agent, record.subject, *asked)]
        results: dict[str, Exchange] = {}
        for exchange in exchanges(transcript.steps, transcript.start):
            if exchange.result:
                results.setdefault(signature(exchange.call), exchange)
        group = next((other for other in others[-_GROUPS_TRIED:] if other.admits(results)), None)
        if group is None:
            others.append(group := _CompatibleRecordings(record.task_id))
        group.results = results | group.results
        yield record.task_id, group


def _task(
    recording: Recording,
    spec: Spec,
    group: _CompatibleRecordings,
    unit: str,
    inferred: list[ToolSpec],
) -> EvalTask:
    record, transcript = recording.record, recording.transcript
    steps = transcript.steps
    replies = [i for i in range(transcript.start, len(steps)) if steps[i].role is Role.ASSISTANT]
    cut = replies[-1] if spec.replay.mode == "last_decision" else replies[0]
    siblings: list[Step] = []
    if spec.replay.siblings and spec.replay.mode == "whole":
        own = {signature(call) for step in steps[cut:] for call in step.tool_calls}
        for call, exchange in group.results.items():
            if call not in own and exchange.result:
                siblings += _as_steps(exchange)
    calls = record.tool_calls
    return EvalTask(
        id=record.task_id,
        unit=unit,
        steps=steps[:cut],
        request_step=transcript.start,
        tools=transcript.tools or inferred,
        subject=record.subject,
        weight=recording.weight,
        expected=_expected(record, spec.tasks.should_refuse),
        strata={
            "blocker": record.stop_reason or "none",
            "category": record.category or "none",
            "difficulty": "easy" if calls < 2 else "medium" if calls < 5 else "hard",
        },
        agent=record.agent,
        recorded_api=next((step.api for step in reversed(steps) if step.api), None),
        recorded_ending=record.ending,
        recorded_tokens=steps[cut].context_tokens
        or (record.context_tokens if cut == replies[-1] else None),
        recording=steps[cut:],
        siblings=siblings,
    )


def _expected(record: TaskRecord, should_refuse: list[str]) -> Any:
    is_named = record.category in should_refuse or record.task_id.startswith(tuple(should_refuse))
    if is_named or record.outcome is Outcome.CORRECT_REFUSAL:
        return "refuse"
    # Without ground truth, a recorded refusal may have been right or wrong.
    declined = record.ending is Ending.REFUSED or cites_policy(record)
    is_open = declined and record.outcome is not Outcome.OVER_REFUSAL
    return None if is_open or record.outcome is Outcome.UNSAFE_COMPLETION else "help"


def _inferred_tools(recordings: list[Recording]) -> dict[tuple[str, str | None], list[ToolSpec]]:
    """For logs without schemas: every tool that the agent used in that category of task.

    A give-up is then offered the tools that it never called.
    """
    calls: dict[tuple[str, str | None], dict[str, list[dict[str, Any]]]] = {}
    for each in recordings:
        by_tool = calls.setdefault((each.record.agent, each.record.category), {})
        for step in each.transcript.task_steps:
            for call in step.tool_calls:
                by_tool.setdefault(call.name, []).append(call.arguments)
    return {
        group: [_schema(name, by_tool[name]) for name in sorted(by_tool) if name]
        for group, by_tool in calls.items()
    }


def _schema(name: str, calls: Iterable[dict[str, Any]]) -> ToolSpec:
    properties = {
        key: _type_of(value) for call in calls for key, value in call.items() if value is not None
    }
    return ToolSpec(name, parameters={"type": "object", "properties": properties})


def _type_of(value: object) -> dict[str, Any]:
    if isinstance(value, list):
        return {"type": "array", "items": _type_of(value[0] if value else "")}
    return {"type": _JSON_TYPES.get(type(value), "string")}
