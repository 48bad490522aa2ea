"""The decisions that make up an incident."""

from typing import ClassVar, Literal

from pydantic import AwareDatetime, Field

from governance.core.decisions import DecisionBody
from sidecar.events.assessment import Frozen, Label
from sidecar.events.observations import Id

ENTITY_PREFIX = "incident:"
DETECTOR = "detector"
"""The actor of the decisions that no person makes."""

Kind = Literal["drift", "limit", "silence", "lag"]
Severity = Literal["page", "info"]
Cause = Literal["recovered", "retired", "signal_changed", "manual", "fixed"]


class Shift(Frozen):
    """One rate's change in one slice."""

    metric: Label = Field(description="A rate's name, or `cause:` and a cause's id.")
    direction: Literal["up", "down"]
    category: Label | None = None
    context_buckets: list[Label] = Field([], description="Empty for all.")
    changed_at: AwareDatetime
    opened_at: AwareDatetime = Field(description="When the evidence was enough.")
    recovered_at: AwareDatetime | None = None
    is_settled: bool = Field(True, description="False while the slice may still be corrected.")
    hits_before: int = 0
    tasks_before: int = 0
    hits_after: int
    tasks_after: int
    expected: float = Field(description="The baseline for this mix of tasks, or the fixed limit.")
    median: int | None = Field(None, description="For a ratio: tasks below this percent are hits.")
    previous_model: Label | None = Field(None, description="Whose baseline it is, if inherited.")
    cause_title: str | None = Field(None, description="Made of labels: it quotes nothing.")

    @property
    def cause_id(self) -> str | None:
        return self.metric.partition(":")[2] or None


class IncidentFacts(Frozen):
    """All that is known of an incident at one time."""

    kind: Kind
    agent: Label | None = None
    model: Label | None = None
    severity: Severity
    owner: Label | None = None
    changed_at: AwareDatetime
    opened_at: AwareDatetime
    shifts: list[Shift] = Field([], description="The first one leads.")
    began_with_model: bool = False
    release: Label | None = Field(None, description="A release that began at about that time.")
    example_task_ids: list[Id] = []
    expected_tasks: int | None = Field(None, description="For silence: what earlier days had.")
    lag_seconds: int | None = None


class IncidentOpened(IncidentFacts, DecisionBody):
    type: ClassVar[str] = "decision.incident_opened"


class IncidentUpdated(IncidentFacts, DecisionBody):
    """A rate joined or recovered, the slice was corrected, or the counts have doubled."""

    type: ClassVar[str] = "decision.incident_updated"


class Noted(DecisionBody):
    note_id: Id | None = Field(None, description="The content record that holds the reason.")


class IncidentAcknowledged(Noted):
    type: ClassVar[str] = "decision.incident_acknowledged"


class IncidentSilenced(Noted):
    type: ClassVar[str] = "decision.incident_silenced"

    until: AwareDatetime


class IncidentAccepted(Noted):
    """The change is the new normal: its rates learn again from when it began."""

    type: ClassVar[str] = "decision.incident_accepted"


class IncidentResolved(Noted):
    type: ClassVar[str] = "decision.incident_resolved"

    cause: Cause
    resolved_at: AwareDatetime
