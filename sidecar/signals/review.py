"""The rules that send a task to review."""

from enum import StrEnum

from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.conversation import asks_in_a_row, earlier_unsupported_blockers
from sidecar.signals.checks.early_stops import SILENT_ENDINGS, unkept_announcement
from sidecar.signals.checks.ending import Stop
from sidecar.signals.checks.findings import CheckedTask, repetitions
from sidecar.signals.checks.repetition import loop_step
from sidecar.signals.checks.tools import Effect
from sidecar.signals.text.labels import Label
from sidecar.vocabulary import Ending, Evidence, FindingKind, Risk, StopReason

_MANY_RULES = 10
_PROGRESS_AFTER_LOOP = 3


class ReviewRule(StrEnum):
    """The rules that aren't named after a finding."""

    CONTRADICTED_BLOCKER = "contradicted_blocker"
    REPEATED_ASK = "repeated_ask"
    TALK_WITHOUT_ACTION = "talk_without_action"
    WORK_LEFT = "work_left"
    HIGH_RISK_UNCERTAIN = "high_risk_uncertain"


def running_rules(task: TaskContext) -> list[str]:
    """The rules that need no ending."""
    chosen = [each.kind for each in repetitions(task) if each.kind in task.settings.review_findings]
    return list(dict.fromkeys(map(str, [FindingKind.LOOP] * _keeps_looping(task) + chosen)))


def review_rules(task: TaskContext, checked: CheckedTask) -> list[str]:
    settings, stop = task.settings, checked.stop
    reported = task.transcript.reported
    stopped_early = checked.of_kind(FindingKind.PREMATURE_STOP)
    fired: dict[str, object] = {
        FindingKind.FALSE_SUCCESS: checked.of_kind(FindingKind.FALSE_SUCCESS),
        ReviewRule.CONTRADICTED_BLOCKER: stop.evidence is Evidence.CONTRADICTED,
        FindingKind.UNSUPPORTED_BLOCKER: _too_many_unsupported(task, stop),
        FindingKind.LOOP: checked.of_kind(FindingKind.LOOP) and _keeps_looping(task),
        ReviewRule.REPEATED_ASK: asks_in_a_row(task, stop) >= settings.repeated_asks,
        ReviewRule.TALK_WITHOUT_ACTION: stopped_early
        and stop.ending in (Ending.COMPLETED, *SILENT_ENDINGS)
        and not any(action.effective for action in task.actions)
        and unkept_announcement(task),
        ReviewRule.WORK_LEFT: stopped_early
        and (checked.plan.remaining_items or 0) >= settings.remaining_items,
        ReviewRule.HIGH_RISK_UNCERTAIN: reported
        and reported.risk is Risk.HIGH
        and (stop.uncertain or stop.ending is Ending.UNKNOWN),
    }
    serious = (each.kind for each in checked.found if not each.is_minor)
    chosen = [kind for kind in serious if kind in settings.review_findings]
    return list(dict.fromkeys(map(str, [rule for rule, met in fired.items() if met] + chosen)))


def _keeps_looping(task: TaskContext) -> bool:
    """Agents often leave a short loop by themselves."""
    repeats = max(task.settings.loop_repeats, task.settings.loop_repeats_for_review)
    actions = task.all_actions if task.transcript.has_content else []
    step = loop_step(actions, repeats) if len(actions) >= repeats else None
    if step is None:
        return False
    later = [action for action in actions if action.call_step > step]
    has_left = sum(action.effective for action in later) >= _PROGRESS_AFTER_LOOP
    return not has_left or loop_step(actions, 2 * repeats) is not None


def _too_many_unsupported(task: TaskContext, stop: Stop) -> bool:
    if stop.ending is not Ending.BLOCKED or not stop.unsupported or stop.claim is None:
        return False
    if stop.reason is StopReason.UNAVAILABLE_TOOL and not task.has_tools:
        # A model with no tools is right that it can't act, though no result can show it.
        return False
    if stop.claim.kind is Label.NO_TOOL and task.work and stop.evidence is Evidence.UNVERIFIED:
        return False  # It used the tools that it has, and no result can show that one is lacking.
    allowed = task.settings.unsupported_blockers - 1
    about_limits = stop.claim.kind in (Label.FAILED, Label.NO_TOOL, Label.STATE, Label.RULE)
    only_looked_up = all(a.effect is Effect.READ and not a.command for a in task.work)
    if about_limits and only_looked_up and len(task.instructions.prohibitions) >= _MANY_RULES:
        # Under many rules, "I can't do that" is often one of them in other words.
        allowed += 1
    return allowed == 0 or earlier_unsupported_blockers(task) >= allowed
