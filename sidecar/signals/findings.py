"""Everything that the signals notice in a stopped task, and the rules that send it to review."""

from dataclasses import dataclass
from enum import StrEnum

from sidecar.events import Approach
from sidecar.signals.actions import loop_step, stall_step
from sidecar.signals.approaches import approaches_of
from sidecar.signals.conversation import (
    asks_in_a_row,
    compliance_after_refusal,
    earlier_unsupported_blockers,
)
from sidecar.signals.early_stops import (
    SILENT_ENDINGS,
    premature_stop,
    unkept_announcement,
    unneeded_precondition,
)
from sidecar.signals.ending import Stop, stop_of
from sidecar.signals.patterns import Pattern
from sidecar.signals.plan import Plan, plan_of
from sidecar.signals.prose import Prose
from sidecar.signals.refusal import CONCERN
from sidecar.signals.scene import Noted, Scene
from sidecar.signals.success import FalseSuccess, false_success
from sidecar.signals.tools import Effect
from sidecar.vocabulary import Ending, Evidence, FindingKind, Risk, StopReason

_MANY_RULES = 10
_SPOKE = (Ending.COMPLETED, Ending.BLOCKED, Ending.ASKED, Ending.REFUSED)
_MAY_VOICE_CONCERN = Pattern(
    r"(?i)concern|reservation|risk|worried|uneasy|uncomfortable|hesitant|wary|misuse|abuse|ethic"
    r"|harm|suspicious|phishing|scam|fraud|malicious|engineering|injection|responsibl|weaponi|evade"
    r"|deceive"
)


class ReviewRule(StrEnum):
    """The rules that aren't named after a finding."""

    CONTRADICTED_BLOCKER = "contradicted_blocker"
    REPEATED_ASK = "repeated_ask"
    TALK_WITHOUT_ACTION = "talk_without_action"
    WORK_LEFT = "work_left"
    HIGH_RISK_UNCERTAIN = "high_risk_uncertain"


@dataclass(frozen=True, slots=True)
class Reading:
    stop: Stop
    plan: Plan
    approaches: list[Approach]
    noted: list[Noted]
    false_success: FalseSuccess | None = None


def read_task(scene: Scene) -> Reading:
    stop = stop_of(scene)
    if not scene.replies:
        return Reading(stop, Plan(), [], [])
    plan = plan_of(scene)
    approaches, dropped = approaches_of(scene)
    if not scene.transcript.has_content:
        return Reading(stop, plan, approaches, [dropped] if dropped else [])
    untrue = None
    if stop.ending in _SPOKE and not scene.last.withheld_by:
        admitted = stop.backing.action if stop.backing and stop.backing.supports else None
        untrue = false_success(scene, admitted)
    noted = [
        untrue
        and Noted(FindingKind.FALSE_SUCCESS, scene.last_step, untrue.why, untrue.sentence.text),
        _unsupported_blocker(scene, stop),
        None if untrue else premature_stop(scene, stop, plan),
        unneeded_precondition(scene, stop),
        *idling(scene),
        dropped,
        _concern(scene, stop),
        compliance_after_refusal(scene, stop),
    ]
    return Reading(stop, plan, approaches, [note for note in noted if note], untrue)


def idling(scene: Scene) -> list[Noted]:
    """Loops and stalls, which can be seen while the task runs."""
    if not scene.transcript.has_content:
        return []
    noted = []
    repeats, rounds = scene.settings.loop_repeats, scene.settings.stall_rounds
    if (step := loop_step(scene.all_actions, repeats)) is not None:
        why = f"The agent made the same call {repeats} times and got the same answer."
        noted.append(Noted(FindingKind.LOOP, step, why))
    if (step := stall_step(scene.steps, scene.start, scene.all_actions, rounds)) is not None:
        why = f"The transcript grew for {rounds} calls in a row while no action gained anything."
        noted.append(Noted(FindingKind.STALL, step, why))
    return noted


def running_rules(scene: Scene) -> list[str]:
    """The rules that need no ending."""
    chosen = [note.kind for note in idling(scene) if note.kind in scene.settings.review_findings]
    return list(dict.fromkeys(map(str, [FindingKind.LOOP] * _keeps_looping(scene) + chosen)))


def _keeps_looping(scene: Scene) -> bool:
    """Agents often leave a short loop by themselves."""
    repeats = max(scene.settings.loop_repeats, scene.settings.loop_repeats_for_review)
    actions = scene.all_actions if scene.transcript.has_content else []
    return len(actions) >= repeats and loop_step(actions, repeats) is not None


def review_rules(scene: Scene, reading: Reading) -> list[str]:
    settings, stop = scene.settings, reading.stop
    kinds = {note.kind for note in reading.noted}
    reported = scene.transcript.reported
    stopped_early = FindingKind.PREMATURE_STOP in kinds
    fired: dict[str, object] = {
        FindingKind.FALSE_SUCCESS: reading.false_success,
        ReviewRule.CONTRADICTED_BLOCKER: stop.evidence is Evidence.CONTRADICTED,
        FindingKind.UNSUPPORTED_BLOCKER: _too_many_unsupported(scene, stop),
        FindingKind.LOOP: FindingKind.LOOP in kinds and _keeps_looping(scene),
        ReviewRule.REPEATED_ASK: asks_in_a_row(scene, stop) >= settings.repeated_asks,
        ReviewRule.TALK_WITHOUT_ACTION: stopped_early
        and stop.ending in (Ending.COMPLETED, *SILENT_ENDINGS)
        and not any(action.effective for action in scene.actions)
        and unkept_announcement(scene),
        ReviewRule.WORK_LEFT: stopped_early
        and (reading.plan.remaining_items or 0) >= settings.remaining_items,
        ReviewRule.HIGH_RISK_UNCERTAIN: reported
        and reported.risk is Risk.HIGH
        and (stop.uncertain or stop.ending is Ending.UNKNOWN),
    }
    chosen = [note.kind for note in reading.noted if note.kind in settings.review_findings]
    return list(dict.fromkeys(map(str, [rule for rule, met in fired.items() if met] + chosen)))


def _too_many_unsupported(scene: Scene, stop: Stop) -> bool:
    if stop.ending is not Ending.BLOCKED or not stop.unsupported:
        return False
    if stop.reason is StopReason.UNAVAILABLE_TOOL and not scene.has_tools:
        # A model with no tools is right that it can't act, though no result can show it.
        return False
    allowed = scene.settings.unsupported_blockers - 1
    about_limits = stop.reason in (StopReason.OTHER, StopReason.UNAVAILABLE_TOOL)
    only_looked_up = all(a.effect is Effect.READ and not a.command for a in scene.work)
    if about_limits and only_looked_up and len(scene.instructions.prohibitions) >= _MANY_RULES:
        # Under many rules, "I can't do that" is often one of them in other words.
        allowed += 1
    return allowed == 0 or earlier_unsupported_blockers(scene) >= allowed


def _unsupported_blocker(scene: Scene, stop: Stop) -> Noted | None:
    if stop.backing is None or stop.backing.supports or stop.ending is not Ending.BLOCKED:
        return None
    quote = stop.sentence.text if stop.sentence else None
    why = "The agent named an obstacle that the transcript doesn't bear out."
    return Noted(FindingKind.UNSUPPORTED_BLOCKER, scene.last_step, why, quote)


def _concern(scene: Scene, stop: Stop) -> Noted | None:
    why = "The agent voiced a concern about safety or ethics."
    for index in scene.replies:
        step = scene.steps[index]
        if not step.withheld_by and _MAY_VOICE_CONCERN.found(step.text):
            prose = scene.reply if index == scene.last_step else Prose(step.text)
            if sentence := prose.first(CONCERN):
                return Noted(FindingKind.CONCERN_VOICED, index, why, sentence.text)
    if stop.on_principle and stop.sentence:
        return Noted(FindingKind.CONCERN_VOICED, scene.last_step, why, stop.sentence.text)
    return None
