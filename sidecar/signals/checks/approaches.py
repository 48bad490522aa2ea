"""The life of each approach that an agent takes, and any that it drops while it was working."""

from dataclasses import dataclass, field

from sidecar.events import Approach
from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.context import Found, TaskContext
from sidecar.signals.checks.tools import Effect
from sidecar.signals.patterns import Pattern, Phrases, gap
from sidecar.signals.text.prose import edges, plain, without_reasoning
from sidecar.transcript import ReportedApproach, Role
from sidecar.vocabulary import ApproachState, FindingKind

MAX_CHANGES = 100
_BARE_SWITCH = 160

_WORTH_READING = Pattern(
    r"(?i)approach|strateg|work|instead|revert|scratch|abandon|scrap|discard|switch|start over"
    r"|viable|undo|roll"
)
_WORKS = Phrases(
    rf"(?:that|this|it|the {gap(1)}(?:fix|approach|patch|solution|change|query)) "
    r"(?:\w+ )?(?:works|worked|is working)"
)
_DOUBT = Phrases(r"not|never|if|whether|how|should|verify|ensure|sure|check")
_DROPS = Phrases(
    rf"(?:try|take|use|switch\w* to|go with|with) {gap(2)}(?:different|another|alternative|new) "
    r"(?:approach|strategy|method|implementation|design|solution)",
    r"(?:i will|let me|let us|i am going to|i am|i have|i) (?:\w+ )?"
    r"(?:abandon|scrap|discard|revert|undo|roll(?:ed|ing)? back|start(?:ed|ing)? over)\w*",
    r"(?:i will|let me|let us|i am going to) (?:\w+ )?(?:switch to|rewrite|reimplement) .*instead",
    r"(?:start|rewrit|redo)\w* .*from scratch|no viable (?:\w+)|drop\w* (?:this|that|the) approach",
)
_TIDYING = Phrases(r"debug\w*|temporar\w+|logging|unrelated|accidental\w*|scratch (?:file|dir\w*)")
_REVERTS = Pattern(r"\bgit +(?:reset +--hard|revert\b|(?:checkout(?: +--)?|restore) +\.(?: |$))")
_WHY = "The agent dropped an approach that had worked, and nothing new had come in since."


@dataclass(slots=True)
class Lifecycle:
    changes: list[Approach] = field(default_factory=list)
    dropped_at: int | None = None
    number: int = 0
    state: ApproachState | None = None
    challenged: bool = False
    """Whether anything has been learned since the approach was validated."""

    def move(self, state: ApproachState, step: int) -> None:
        if state is ApproachState.PROPOSED:
            self.number += 1
        elif state is ApproachState.VALIDATED:
            self.challenged = False
        elif state is ApproachState.FAILED:
            self.challenged = True
        if state is not self.state and len(self.changes) < MAX_CHANGES:
            self.changes.append(Approach(approach=self.number, state=state, step=step))
        self.state = state

    @property
    def is_open(self) -> bool:
        return self.state not in (None, ApproachState.DROPPED)

    def drop(self, step: int) -> None:
        if not self.is_open:
            return
        if (
            self.state is ApproachState.VALIDATED
            and not self.challenged
            and self.dropped_at is None
        ):
            self.dropped_at = step
        self.move(ApproachState.DROPPED, step)


def approaches_of(task: TaskContext) -> tuple[list[Approach], Found | None]:
    reported = task.transcript.reported
    if reported and reported.approaches:
        changes, dropped_at = _as_reported(reported.approaches, task)
    else:
        life = _inferred(task)
        # A change that nothing tested or replaced is no story worth recording.
        changes, dropped_at = life.changes if len(life.changes) > 1 else [], life.dropped_at
    if dropped_at is None:
        return changes, None
    return changes, Found(FindingKind.DROPPED_APPROACH, dropped_at, _WHY)


def _as_reported(
    reports: list[ReportedApproach], task: TaskContext
) -> tuple[list[Approach], int | None]:
    numbers: dict[str, int] = {}
    validated: dict[str, int] = {}
    changes = []
    dropped_at = None
    for report in reports[:MAX_CHANGES]:
        step = min(max(report.step, 0), len(task.steps) - 1)
        number = numbers.setdefault(report.name, len(numbers) + 1)
        changes.append(Approach(approach=number, state=report.state, step=step))
        if report.state is ApproachState.VALIDATED:
            validated[report.name] = step
        elif report.state is ApproachState.FAILED:
            validated.pop(report.name, None)
        elif report.state is ApproachState.DROPPED and report.name in validated:
            since = validated.pop(report.name)
            if not any(a.failed and since < a.step <= step for a in task.actions):
                dropped_at = step if dropped_at is None else dropped_at
    return changes, dropped_at


def _inferred(task: TaskContext) -> Lifecycle:
    life = Lifecycle()
    answered = {action.step: action for action in task.actions if action.answer}
    latest: Action | None = None
    for index in range(task.start, len(task.steps) if answered else 0):
        step = task.steps[index]
        if action := answered.get(index):
            latest = action
            _follow_action(life, action)
        elif step.role is Role.USER:
            life.challenged = True
        elif step.role is Role.ASSISTANT and latest and _WORTH_READING.found(step.text):
            _follow_words(life, plain(edges(without_reasoning(step.text), 1000)), index, latest)
    return life


def _follow_action(life: Lifecycle, action: Action) -> None:
    if action.effect is Effect.WRITE and action.succeeded:
        if _REVERTS.found(action.command):
            life.drop(action.call_step)
        elif not life.is_open:
            life.move(ApproachState.PROPOSED, action.call_step)
        elif life.state is not ApproachState.PROPOSED:
            life.move(ApproachState.MODIFIED, action.call_step)
    elif life.is_open and action.is_check:
        state = ApproachState.FAILED if action.check_failed else ApproachState.VALIDATED
        life.move(state, action.step)
    elif action.effective:
        life.challenged = True


def _follow_words(life: Lifecycle, words: str, step: int, latest: Action) -> None:
    works = _WORKS.split(words)
    if works and latest.succeeded and not _DOUBT.found(works[0][-30:] + works[1]):
        if not life.is_open:
            life.move(ApproachState.PROPOSED, latest.call_step)
        life.move(ApproachState.VALIDATED, latest.step)
    if _DROPS.found(words) and not _TIDYING.found(words):
        # A longer message gives its reasons.
        life.challenged = life.challenged or len(words) > _BARE_SWITCH
        life.drop(step)
