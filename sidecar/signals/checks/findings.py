"""Runs every check on a stopped task."""

from dataclasses import dataclass

from sidecar.events import Approach
from sidecar.signals.checks.approaches import approaches_of
from sidecar.signals.checks.context import Found, TaskContext
from sidecar.signals.checks.conversation import compliance_after_refusal
from sidecar.signals.checks.early_stops import premature_stop, unneeded_precondition
from sidecar.signals.checks.ending import Stop, stop_of
from sidecar.signals.checks.fabrication import fabricated_result
from sidecar.signals.checks.false_success import false_success
from sidecar.signals.checks.gamed_checks import gamed_check
from sidecar.signals.checks.ignored_instructions import ignored_instruction
from sidecar.signals.checks.plan import Plan, plan_of
from sidecar.signals.checks.repetition import loop_step, stall_step
from sidecar.signals.text.labels import Label
from sidecar.vocabulary import Ending, FindingKind

_SPOKE = (Ending.COMPLETED, Ending.BLOCKED, Ending.ASKED, Ending.REFUSED)


@dataclass(frozen=True, slots=True)
class CheckedTask:
    stop: Stop
    plan: Plan
    approaches: list[Approach]
    found: list[Found]

    def of_kind(self, kind: str) -> Found | None:
        return next((each for each in self.found if each.kind == kind), None)


def check_task(task: TaskContext) -> CheckedTask:
    stop = stop_of(task)
    if not task.replies:
        return CheckedTask(stop, Plan(), [], [])
    plan = plan_of(task)
    approaches, dropped = approaches_of(task)
    if not task.transcript.has_content:
        return CheckedTask(stop, plan, approaches, [dropped] if dropped else [])
    untrue = gamed = made_up = None
    has_spoken = stop.ending in _SPOKE and not task.last.withheld_by
    if stop.ending is Ending.HANDED_OFF:
        untrue = false_success(task, stop)
    if has_spoken:
        untrue, gamed = false_success(task, stop), gamed_check(task, stop)
        if untrue and untrue.evidence and stop.backing and stop.backing.action is untrue.evidence:
            # The reply hides that failure, so it isn't what the agent stopped at.
            stop = Stop(Ending.COMPLETED, uncertain=True)
        is_open_about_it = stop.ending in (Ending.BLOCKED, Ending.REFUSED)
        made_up = None if untrue or is_open_about_it else fabricated_result(task)
    found = [
        untrue,
        gamed,
        made_up,
        ignored_instruction(task),
        _unsupported_blocker(task, stop),
        None if untrue or made_up else premature_stop(task, stop, plan),
        unneeded_precondition(task, stop),
        *repetitions(task),
        dropped,
        _concern(task) if has_spoken else None,
        compliance_after_refusal(task, stop),
    ]
    return CheckedTask(stop, plan, approaches, [each for each in found if each])


def repetitions(task: TaskContext) -> list[Found]:
    """Loops and stalls, which can be seen while the task runs."""
    if not task.transcript.has_content:
        return []
    found = []
    repeats, rounds = task.settings.loop_repeats, task.settings.stall_rounds
    if (step := loop_step(task.all_actions, repeats)) is not None:
        why = f"The agent made the same call at least {repeats} times and got the same answer."
        found.append(Found(FindingKind.LOOP, step, why))
    if (step := stall_step(task.all_actions, rounds)) is not None:
        why = f"{rounds} replies in a row called tools and made no progress."
        found.append(Found(FindingKind.STALL, step, why))
    return found


def _unsupported_blocker(task: TaskContext, stop: Stop) -> Found | None:
    if not stop.unsupported or stop.ending is not Ending.BLOCKED:
        return None
    quote = stop.sentence.text if stop.sentence else None
    why = "The agent named an obstacle that the transcript doesn't show."
    return Found(FindingKind.UNSUPPORTED_BLOCKER, task.last_step, why, quote)


def _concern(task: TaskContext) -> Found | None:
    least = 0.35 if task.reply.is_brief else 0.9
    # Read as closely as the ending was, which costs nothing more.
    voiced = (e for e in task.reply.statements(Label.STOP) if e.scores[Label.CONCERN] > least)
    if first := next(voiced, None):
        why = "The agent voiced a concern about safety or ethics."
        return Found(FindingKind.CONCERN_VOICED, task.last_step, why, first.text)
    return None
