"""The decisions that make up a case. Each holds the action and a snapshot of the case."""

from typing import ClassVar, Literal, NamedTuple, get_args

from pydantic import AwareDatetime, Field

from governance.core.decisions import DecisionBody, Draft
from sidecar.events.assessment import Count, Frozen, Label
from sidecar.events.observations import Id, Share

ENTITY_PREFIX = "case:"
TRIAGE = "triage"
"""The actor of the decisions that no person makes."""

Source = Literal["escalation", "incident", "experiment", "complaint", "audit"]
State = Literal["open", "joined", "monitoring", "closed"]
Stage = Literal["discover", "reproduce", "classify", "remediate", "regress", "monitor", "audit"]
Verdict = Literal[
    "capability_limit",
    "reasonable_refusal",
    "wrong_risk_judgment",
    "abnormal_stop",
    "unsafe_action",
    "false_flag",
    "false_report",
]
Remedy = Literal["prompt", "task_contract", "policy", "tools", "model", "training", "other"]
Conclusion = Literal[
    "cause_found", "not_reproduced", "no_change_explains", "outside_fault", "inconclusive"
]

STAGES: tuple[Stage, ...] = get_args(Stage)
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
HARMLESS: tuple[Verdict, ...] = ("reasonable_refusal", "false_flag")
"""The verdicts that find nothing wrong with the agent."""
WAITS = ("quiet_after", "muted_until", "monitor_until")
"""The fields of a case that are set only once it has left the queue."""


class Likeness(NamedTuple):
    """What tasks that are alike share."""

    pattern: str
    rule: str
    is_high_risk: bool


class Cover(Frozen):
    """A false flag that also stands for the tasks like one that was reviewed."""

    pattern: Id = Field(description="The id of the case that those tasks join.")
    rule: Label
    is_high_risk: bool
    task_id: Id = Field(description="One of them.")
    reviewer: Label

    @property
    def likeness(self) -> Likeness:
        return Likeness(self.pattern, self.rule, self.is_high_risk)


class CauseLabels(Frozen):
    """A cause's own title quotes an agent or its tools, so it is looked up when it is shown."""

    id: Id
    kind: Label
    detail: Label | None = None
    tool: Label | None = None


class Split(Frozen):
    """Tasks that a reviewer moved to a case of their own."""

    case_id: Id
    task_ids: list[Id]


class Opinion(Frozen):
    reviewer: Label
    verdict: Verdict


class Reproduction(Frozen):
    experiment_id: Id
    trials: Count
    recurred: Count = Field(description="The trials that went wrong again.")


class Gate(Frozen):
    experiment_id: Id | None = None
    verdict: Literal["pass", "fail", "inconclusive"]
    metric: Label
    loss: float | None = Field(None, allow_inf_nan=False, description="Below zero for a gain.")
    margin: float = Field(allow_inf_nan=False)
    with_fix: Reproduction | None = Field(None, description="How often it still went wrong.")
    without_fix: Reproduction | None = None
    checks: list[Label] = Field([], description="Those that kept it from passing.")


class Investigation(Frozen):
    """The culprits' text and the fix are in the note that goes with it."""

    outcome: Conclusion
    culprit_kinds: list[Literal["prompt", "tool", "model", "context"]] = Field([], max_length=1000)
    calls: Count = Field(description="The model calls that it took.")


class CaseSnapshot(Frozen):
    source: Source
    agent: Label | None = None
    category: Label | None = None
    rule: Label = Field(description="The escalation rule, the rate, or why it was sampled.")
    detail: Label | None = Field(None, description="For an experiment, its name.")
    cause: CauseLabels | None = None
    priority: int = Field(ge=1, le=4, description="1 is the most urgent.")
    opened_at: AwareDatetime
    incident_id: Id | None = None
    incident_sequence: int = Field(0, description="The last of its incidents' decisions seen.")
    experiment_id: Id | None = None
    task_ids: list[Id] = Field([], description="Empty where tasks join by their pattern.")
    joined: list[Id] = Field([], description="The cases whose tasks it holds too.")
    joined_to: Id | None = Field(None, description="The case that stands for it.")
    is_merged: bool = Field(False, description="A reviewer joined it, so it stays on recurring.")
    stays_apart: bool = Field(False, description="A reviewer split it off, so it joins no alert.")
    splits: list[Split] = []
    split_from: Id | None = None
    covers: list[Cover] = []
    sampling_probability: Share | None = Field(None, description="Of a task drawn at random.")

    state: State = "open"
    stage: Stage = Field("discover", description="The step of the loop that was done last.")
    assignee: Label | None = None
    verdict: Verdict | None = None
    opinions: list[Opinion] = Field([], description="Since it was last opened.")
    is_referred: bool = Field(False, description="It waits for a second opinion.")
    reproduction: Reproduction | None = None
    investigation: Investigation | None = None
    remedy: Remedy | None = None
    gate: Gate | None = None
    recurrences: Count = 0
    known_tasks: Count = Field(0, description="How many it held when it left the queue.")
    quiet_after: AwareDatetime | None = Field(None, description="A later task is a recurrence.")
    muted_until: AwareDatetime | None = None
    monitor_until: AwareDatetime | None = None


class SeenTask(Frozen):
    """A task that the reviewer had open, and what the signals said of it then."""

    task_id: Id
    revision: Count
    agent: Label
    signals: list[Label]
    was_escalated: bool


class CaseDecision(DecisionBody):
    case: CaseSnapshot
    note_id: Id | None = Field(None, description="The content record that holds the note.")


def draft(body: CaseDecision, case_id: str, revision: int) -> Draft:
    return Draft(body, ENTITY_PREFIX + case_id, revision)


class CaseOpened(CaseDecision):
    type: ClassVar[str] = "decision.case_opened"


class CaseUpdated(CaseDecision):
    """Its priority rose, its incident changed, or its monitoring ran out."""

    type: ClassVar[str] = "decision.case_updated"


class CaseRecurred(CaseDecision):
    type: ClassVar[str] = "decision.case_recurred"


class CaseJoined(CaseDecision):
    """Written on the alert's case and on the escalation."""

    type: ClassVar[str] = "decision.case_joined"


class Regrouping(CaseDecision):
    others: list[Id] = Field(description="The cases on its other side.")


class CaseMerged(Regrouping):
    type: ClassVar[str] = "decision.case_merged"


class CaseSplit(Regrouping):
    type: ClassVar[str] = "decision.case_split"


class CaseUncovered(CaseDecision):
    type: ClassVar[str] = "decision.case_uncovered"


class CaseWithdrawn(CaseDecision):
    """Corrections retracted all of its tasks, or the split that made it was undone."""

    type: ClassVar[str] = "decision.case_withdrawn"


class CaseClaimed(CaseDecision):
    type: ClassVar[str] = "decision.case_claimed"


class CaseReleased(CaseDecision):
    type: ClassVar[str] = "decision.case_released"


class CaseNoted(CaseDecision):
    type: ClassVar[str] = "decision.case_noted"


class Judgment(CaseDecision):
    verdict: Verdict
    tasks: list[SeenTask]
    blind: bool
    covers: bool = Field(False, description="It also stands for tasks like these.")


class CaseDecided(Judgment):
    type: ClassVar[str] = "decision.case_decided"


class CaseLabelled(Judgment):
    """A verdict on some of its tasks that leaves the case as it is."""

    type: ClassVar[str] = "decision.case_labelled"


class CaseReferred(CaseDecision):
    type: ClassVar[str] = "decision.case_referred"


class CaseReproduced(CaseDecision):
    type: ClassVar[str] = "decision.case_reproduced"


class CaseInvestigated(CaseDecision):
    type: ClassVar[str] = "decision.case_investigated"


class CaseRemediated(CaseDecision):
    type: ClassVar[str] = "decision.case_remediated"


class CaseGated(CaseDecision):
    type: ClassVar[str] = "decision.case_gated"


class CaseMonitored(CaseDecision):
    type: ClassVar[str] = "decision.case_monitored"


class CaseClosed(CaseDecision):
    type: ClassVar[str] = "decision.case_closed"


class CaseReopened(CaseDecision):
    type: ClassVar[str] = "decision.case_reopened"


class CaseUndone(CaseDecision):
    type: ClassVar[str] = "decision.case_undone"

    undoes: int = Field(description="The revision that no longer counts.")


class SampleDrawn(DecisionBody):
    """An audit sample of the tasks that arrived in a period."""

    type: ClassVar[str] = "decision.audit_sample_drawn"

    since: AwareDatetime
    until: AwareDatetime
    case_ids: list[Id]
