"""What changed between two sets of recorded tasks, and a task with some of it reverted."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import median

from offline_eval.investigation.prompts import (
    LineChange,
    line_changes,
    lines_of,
    prompt_of,
    revert_lines,
)
from offline_eval.investigation.schemas import Difference
from offline_eval.replay.recordings import Recording
from offline_eval.task import EvalTask
from sidecar.signals.assessment import CHARACTERS_PER_TOKEN
from sidecar.transcript import Role, Step, ToolSpec

_CHANGED_SHARE = 0.6
"""How much commoner a line or tool must be on one side. What varies by task isn't a change."""
_LONGER = 2
_LEAST_EXTRA_TOKENS = 500


@dataclass(frozen=True)
class ToolChange:
    name: str
    old: ToolSpec | None
    new: ToolSpec | None


@dataclass(frozen=True)
class ModelChange:
    old: str
    new: str


@dataclass(frozen=True)
class ContextChange:
    """In estimated tokens, without the system prompt."""

    old: int
    new: int
    limit: int
    """Nine in ten good tasks are within it."""


Change = LineChange | ToolChange | ModelChange | ContextChange


def describe(change: Change) -> Difference:
    match change:
        case LineChange(old, new):
            return Difference(kind="prompt", text=change.text, before=old, after=new)
        case ToolChange(name, old_tool, new_tool):
            before, after = (each and tool_json(each) for each in (old_tool, new_tool))
            return Difference(kind="tool", text=name, before=before, after=after)
        case ModelChange(old, new):
            return Difference(kind="model", text=new, before=old, after=new)
    before, after = (f"about {tokens:,} tokens" for tokens in (change.old, change.new))
    return Difference(kind="context", text=after, before=before, after=after)


def tool_json(tool: ToolSpec) -> str:
    return json.dumps(asdict(tool), ensure_ascii=False, sort_keys=True)


def setup_changes(old: Sequence[Recording], new: Sequence[Recording]) -> list[Change]:
    """In the model, the tools and the system prompt."""
    if not (old and new):
        return []
    return [*_model_changes(old, new), *_tool_changes(old, new), *_prompt_changes(old, new)]


def commonest(names: Iterable[str | None]) -> str | None:
    return next((name for name, _ in Counter(names).most_common(1)), None)


def model_of(recordings: Sequence[Recording]) -> str | None:
    return commonest(each.record.requested_model or each.record.model for each in recordings)


def _model_changes(old: Sequence[Recording], new: Sequence[Recording]) -> Iterator[ModelChange]:
    before, after = model_of(old), model_of(new)
    if before == after:  # One name may have come to stand for another snapshot.
        before, after = (commonest(each.record.model for each in side) for side in (old, new))
    if before and after and before != after:
        yield ModelChange(before, after)


def _shares(sets: list[list[str]]) -> dict[str, float]:
    counts = Counter(item for items in sets for item in items)
    return {item: count / len(sets) for item, count in counts.items()}


def _typical(sets: list[list[str]]) -> int:
    shares = _shares(sets)
    return max(range(len(sets)), key=lambda i: sum(shares[item] - 0.5 for item in sets[i]))


def _stable(old: list[list[str]], new: list[list[str]]) -> tuple[list[str], list[str]]:
    """A typical member of each side, without the items that only vary from task to task."""
    before, after = old[_typical(old)], new[_typical(new)]
    common, was, is_now = set(before) & set(after), _shares(old), _shares(new)

    def kept(items: list[str]) -> list[str]:
        gaps = (abs(was.get(item, 0) - is_now.get(item, 0)) for item in items)
        return [
            i for i, gap in zip(items, gaps, strict=True) if i in common or gap >= _CHANGED_SHARE
        ]

    return kept(before), kept(after)


def _prompt_lines(recordings: Sequence[Recording]) -> list[list[str]]:
    return [lines_of(prompt_of(opening_of(each))) for each in recordings]


def opening_of(recording: Recording) -> list[Step]:
    return recording.transcript.steps[: recording.transcript.start + 1]


def typical_of(recordings: Sequence[Recording]) -> Recording:
    return recordings[_typical(_prompt_lines(recordings))]


def _prompt_changes(old: Sequence[Recording], new: Sequence[Recording]) -> list[LineChange]:
    return line_changes(*_stable(_prompt_lines(old), _prompt_lines(new)))


def _tool_changes(old: Sequence[Recording], new: Sequence[Recording]) -> Iterator[ToolChange]:
    offers = [
        [r.transcript.tools for r in side if r.transcript.tools is not None] for side in (old, new)
    ]
    if not all(offers):
        return
    specs = {tool_json(tool): tool for side in offers for tools in side for tool in tools}
    stable = _stable(*([list(map(tool_json, tools)) for tools in side] for side in offers))
    before, after = ({specs[each].name: specs[each] for each in side} for side in stable)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield ToolChange(name, before.get(name), after.get(name))


def _tokens(steps: Iterable[Step]) -> int:
    return sum(len(s.text) for s in steps if s.role is not Role.SYSTEM) // CHARACTERS_PER_TOKEN


def context_changes(bad: Sequence[Recording], *good: Sequence[Recording]) -> list[Change]:
    """Where the bad tasks are at least twice as long as one of the groups of good ones."""
    groups = [sorted(_tokens(each.transcript.steps) for each in group) for group in good if group]
    if not groups:
        return []
    shortest = min(groups, key=median)
    old, new = round(median(shortest)), round(median(_tokens(r.transcript.steps) for r in bad))
    if new < max(_LONGER * old, old + _LEAST_EXTRA_TOKENS):
        return []
    limit = min(shortest[len(shortest) * 9 // 10], new // _LONGER)
    return [ContextChange(old, new, max(limit, _LEAST_EXTRA_TOKENS // _LONGER))]


def reverted(task: EvalTask, changes: Sequence[Change]) -> EvalTask:
    """The model is the arm's to revert."""
    # Copies share their task's simulated answers, so that each meets the same tools.
    task.setup = {} if task.setup is None else task.setup
    steps = revert_lines(task.steps, [each for each in changes if isinstance(each, LineChange)])
    fields = {
        "steps": steps,
        "request_step": task.request_step + len(steps) - len(task.steps),
        "tools": reverted_tools(task.tools, changes),
    }
    task = task.model_copy(update=fields)
    limits = (each.limit for each in changes if isinstance(each, ContextChange))
    return _shortened(task, limit) if (limit := next(limits, 0)) else task


def reverted_tools(tools: list[ToolSpec], changes: Sequence[Change]) -> list[ToolSpec]:
    by_name: dict[str, ToolSpec | None] = {tool.name: tool for tool in tools}
    by_name |= {each.name: each.old for each in changes if isinstance(each, ToolChange)}
    return [tool for tool in by_name.values() if tool]


def _shortened(task: EvalTask, limit: int) -> EvalTask:
    """Drop the oldest turns, and then the middle of any request or result that is too long."""
    starts = [i for i, step in enumerate(task.steps[: task.request_step]) if step.role is Role.USER]
    fitting = (i for i in starts if _tokens([*task.steps[i:], *task.recording]) <= limit)
    start = next(fitting, task.request_step)
    kept = [step for i, step in enumerate(task.steps) if i >= start or step.role is Role.SYSTEM]
    half = limit * CHARACTERS_PER_TOKEN // 2

    def cut(step: Step) -> Step:
        if step.role is Role.SYSTEM or len(step.text) <= 2 * half:
            return step
        return replace(step, text=f"{step.text[:half]}\n[…]\n{step.text[-half:]}")

    fields = {
        "steps": list(map(cut, kept)),
        "request_step": task.request_step - (len(task.steps) - len(kept)),
        "recording": list(map(cut, task.recording)),
        "recorded_tokens": None,
    }
    return task.model_copy(update=fields)
