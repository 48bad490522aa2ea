"""The current state of each incident, built from its decisions."""

import threading
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from governance.core.decisions import Decision
from governance.core.errors import only_match
from governance.core.service import Service
from governance.features.alerts.events import (
    ENTITY_PREFIX,
    Cause,
    IncidentAccepted,
    IncidentAcknowledged,
    IncidentFacts,
    IncidentOpened,
    IncidentResolved,
    IncidentSilenced,
    IncidentUpdated,
)

State = Literal["open", "acknowledged", "silenced", "accepted", "resolved"]
ACTIVE: tuple[State, ...] = ("open", "acknowledged", "silenced")


@dataclass(frozen=True)
class IncidentRecord:
    id: str
    facts: IncidentFacts
    decisions: tuple[Decision, ...] = ()
    is_acknowledged: bool = False
    silenced_until: datetime | None = None
    is_accepted: bool = False
    closed_at: datetime | None = None
    cause: Cause | None = None

    @property
    def revision(self) -> int:
        return self.decisions[-1].revision if self.decisions else 0

    def state(self, now: datetime) -> State:
        if self.closed_at:
            return "accepted" if self.is_accepted else "resolved"
        if self.silenced_until and self.silenced_until > now:
            return "silenced"
        return "acknowledged" if self.is_acknowledged else "open"

    def after(self, decision: Decision) -> "IncidentRecord":
        record = replace(self, decisions=(*self.decisions, decision))
        match decision.type:
            case IncidentUpdated.type:
                facts = IncidentFacts.model_validate(decision.body)
                # An acknowledgement doesn't carry over when the severity rises to paging.
                is_seen = self.is_acknowledged and facts.severity == self.facts.severity
                return replace(record, facts=facts, is_acknowledged=is_seen)
            case IncidentAcknowledged.type:
                return replace(record, is_acknowledged=True)
            case IncidentSilenced.type:
                return replace(record, silenced_until=decision.read(IncidentSilenced).until)
            case IncidentAccepted.type:
                return replace(record, is_accepted=True, closed_at=decision.time)
            case IncidentResolved.type:
                resolved = decision.read(IncidentResolved)
                return replace(record, closed_at=resolved.resolved_at, cause=resolved.cause)
        return record


class Incidents:
    """Get it with `service.part(Incidents)`."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._records: dict[str, IncidentRecord] = {}
        self._sequence = 0
        self._lock = threading.Lock()

    def all(self) -> list[IncidentRecord]:
        with self._lock:
            head, _ = self._service.decisions.head()
            for decision in self._service.decisions.after(self._sequence, ENTITY_PREFIX):
                key = decision.entity.removeprefix(ENTITY_PREFIX)
                if decision.type == IncidentOpened.type:
                    self._records[key] = IncidentRecord(
                        key, IncidentFacts.model_validate(decision.body)
                    )
                if key in self._records:
                    self._records[key] = self._records[key].after(decision)
                self._sequence = decision.sequence
            # Other decisions up to the head needn't be searched again.
            self._sequence = max(self._sequence, head)
            return list(self._records.values())

    def find(self, id_prefix: str) -> IncidentRecord:
        found = [record for record in self.all() if record.id.startswith(id_prefix)]
        return only_match(found, "incident", id_prefix)
