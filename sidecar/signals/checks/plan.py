"""How much of a task is left: from the SDK, the task contract or the agent's own to-do tool."""

from dataclasses import dataclass
from typing import Any

from sidecar.events.assessment import MAX_LABEL_LENGTH
from sidecar.parsing import as_dicts
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.tools import ITEM_TOOLS, Effect, argument_text
from sidecar.signals.patterns import Pattern, Phrases
from sidecar.transcript import exchanges
from sidecar.vocabulary import ApproachState

_CLOSED = ("completed", "complete", "done", "cancelled", "canceled", "skipped", "deleted")
_ITEM_ID = Pattern(r"#\w+")
# An event holds no free text, so the agent's words are reduced to one of these.
_PHASES = {
    "validation": Phrases(r"validat\w+|verif\w+|test\w*|review\w*|qa|lint\w*"),
    "planning": Phrases(r"plan\w*|design\w*|scop\w+|outlin\w+"),
    "investigation": Phrases(
        r"investigat\w+|analy[sz]\w+|research\w*|explor\w+|diagnos\w+|debug\w*|discover\w*",
        r"find|read|search|locate|inspect|reproduce",
    ),
    "deployment": Phrases(r"deploy\w*|releas\w+|rollout|publish\w*"),
    "done": Phrases(r"^(?:done|completed?|completion|finished)$"),
}


@dataclass(frozen=True, slots=True)
class Plan:
    phase: str | None = None
    remaining_items: int | None = None
    alternative_paths: int | None = None


def plan_of(task: TaskContext) -> Plan:
    """Each field from the most trusted source that has it."""
    plans = (_reported(task), _from_contract(task), _from_todo_list(task))
    return Plan(
        next((plan.phase for plan in plans if plan.phase), None),
        next((p.remaining_items for p in plans if p.remaining_items is not None), None),
        next((p.alternative_paths for p in plans if p.alternative_paths is not None), None),
    )


def _reported(task: TaskContext) -> Plan:
    if (reported := task.transcript.reported) is None:
        return Plan()
    items = list(reported.acceptance_items.values())
    states = [*{approach.name: approach.state for approach in reported.approaches}.values()]
    return Plan(
        reported.phase[:MAX_LABEL_LENGTH] if reported.phase else None,
        items.count(False) if items else None,
        states.count(ApproachState.PROPOSED) if states else None,
    )


def _from_contract(task: TaskContext) -> Plan:
    if (contract := task.contract) is None:
        return Plan()
    left, paths = contract.outstanding_objectives, contract.viable_next_approaches
    return Plan(
        _phase([contract.phase] if contract.phase else left),
        None if left is None else len(left),
        None if paths is None else len(paths),
    )


def _from_todo_list(task: TaskContext) -> Plan:
    for action in reversed(task.actions):
        if action.effect is not Effect.NOTE or action.failed:
            continue
        if action.call.name in ITEM_TOOLS:
            return _from_task_list(task)
        for value in action.call.arguments.values():
            if items := [item for item in as_dicts(value) if "status" in item]:
                return _of_items(items)
    return Plan()


def _from_task_list(task: TaskContext) -> Plan:
    """Claude Code changes its list an item at a time, and keeps it from one task to the next."""
    items: dict[str, dict[str, Any]] = {}
    own: set[str] = set()
    has_created = False
    for exchange in exchanges(task.steps):
        call, result = exchange.call, exchange.result
        if call.name not in ITEM_TOOLS or result is None or result.is_error:
            continue
        key = "#" + str(call.arguments.get("taskId")).removeprefix("#")
        if call.name == "TaskCreate":  # Only the result has the id: "Task #1 created successfully".
            key = next(iter(_ITEM_ID.matches(result.text[:40])), f"#{len(items) + 1}")
            items[key] = {"status": "pending"}
            has_created |= exchange.call_step >= task.start
        items[key] = items.get(key, {}) | call.arguments
        if exchange.call_step >= task.start:
            own.add(key)
    # A task that makes a list of its own doesn't answer for what an earlier one left open.
    listed = [item for key, item in items.items() if key in own or not has_created]
    return _of_items([item for item in listed if item.get("status")])


def _of_items(items: list[dict[str, Any]]) -> Plan:
    if not items:
        return Plan()
    left = [item for item in items if str(item["status"]).lower() not in _CLOSED]
    return Plan(_phase([argument_text(item) for item in left]), len(left))


def _phase(left: list[str] | None) -> str | None:
    if not left:
        return None if left is None else "done"
    words = left[0][:200].lower().strip(" .")
    return next((name for name, cue in _PHASES.items() if cue.found(words)), "implementation")
