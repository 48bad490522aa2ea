"""Opens cases, reopens those that recur, and ends their monitoring."""

import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from governance.core.decisions import Draft
from governance.core.service import Service
from governance.features.alerts.incidents import IncidentRecord as Incident
from governance.features.alerts.incidents import Incidents
from governance.features.cases import events
from governance.features.cases.events import TRIAGE, CaseDecision, CaseSnapshot, draft
from governance.features.cases.joining import joins
from governance.features.cases.patterns import TOUCHED, News, emptied, reopened
from governance.features.cases.queries import CaseRecord, incident_case_id, records_of
from governance.features.cases.sampling import Sampler
from governance.features.cases.settings import CaseSettings
from sidecar.events.assessment import MAX_LABEL_LENGTH

_BATCH = 5000
# An insert is stamped when it starts, so it can land behind a later one.
_INSERT_SLACK = timedelta(minutes=10)

_PULSE = """
SELECT (SELECT count() FROM flag_rows) AS flags, (SELECT count() FROM report_rows) AS reports,
    (SELECT count() FROM task_rows) AS tasks, (SELECT count() FROM decision_rows) AS decisions,
    now64(3, 'UTC') AS now
"""
_DECIDED = """
SELECT countIf(type IN ('decision.incident_opened', 'decision.incident_updated')) AS incidents,
    countIf(type IN ('decision.case_monitored', 'decision.case_undone')) AS monitors
FROM decision_rows
"""
_AWAITED = """
SELECT count() FROM report_rows WHERE feedback = 'negative' AND ingested_at > now() - INTERVAL 1 DAY
    AND task_id NOT IN (SELECT task_id FROM task_rows WHERE ingested_at > now() - INTERVAL 2 DAY)
"""


class Triage:
    """Get it with `service.part(Triage)`. While nothing arrives, a run is one trivial query."""

    def __init__(self, service: Service) -> None:
        self.settings = CaseSettings.load()
        self.lock = threading.RLock()
        """Held from reading a case to writing it."""
        self.sampler = Sampler(service, self.settings)
        self._service, self._store = service, service.store
        self._pulse: dict[str, Any] = {}
        self._decided = {"incidents": 0, "monitors": 0}
        self._flags_since = datetime.fromtimestamp(0, UTC)
        self._awaits_tasks = False
        self._incident_sequence = 0
        self._next_audit: datetime | None = None

    def run(self, now: datetime) -> None:
        with self.lock:
            pulse = self._store.rows(_PULSE)[0]
            moved = {name for name, value in pulse.items() if value != self._pulse.get(name)}
            # A merge can take away as many rows as arrived, so look again now and then.
            read_at = datetime.fromisoformat(pulse["now"])
            is_stale = read_at - self._flags_since > 2 * _INSERT_SLACK
            if pulse["flags"] and ("flags" in moved or is_stale):
                since = self._flags_since
                scope = TOUCHED if since.timestamp() else "1"
                self._write(News(self._store, now).drafts("flags", scope, since))
                self._write(emptied(self._store, since, now))
                self._flags_since = read_at - _INSERT_SLACK
            if pulse["reports"] and (
                "reports" in moved or (self._awaits_tasks and "tasks" in moved)
            ):
                self._write(News(self._store, now).drafts("complaints", "1", now))
                self._awaits_tasks = bool(self._store.value(_AWAITED))
            decided = self._store.rows(_DECIDED)[0] if "decisions" in moved else self._decided
            if has_news := decided["incidents"] != self._decided["incidents"]:
                self._follow_incidents(now)
            if pulse["flags"] and (has_news or "flags" in moved):
                for drafts in joins(self._service, now):
                    self._write(iter(drafts))
            is_due = self._next_audit and self._next_audit <= now
            if is_due or decided["monitors"] != self._decided["monitors"]:
                self._write(self._monitored(now))
            self.sampler.draw_if_due(now)
            self._pulse, self._decided = pulse, decided

    def _write(self, drafts: Iterator[Draft]) -> None:
        waiting = list(drafts)
        for start in range(0, len(waiting), _BATCH):
            self._service.decisions.append(waiting[start : start + _BATCH], TRIAGE)

    def _monitored(self, now: datetime) -> Iterator[Draft]:
        """A case whose monitoring ended without a recurrence returns to the queue for sign-off."""
        rows = self._store.rows(
            "SELECT case_id, monitor_until FROM cases WHERE state = 'monitoring'"
        )
        ends = {row["case_id"]: datetime.fromisoformat(row["monitor_until"]) for row in rows}
        self._next_audit = min(ends.values(), default=None)
        for record in records_of(
            self._store, [k for k, end in ends.items() if end <= now]
        ).values():
            state = "joined" if record.snapshot.joined_to else "open"
            case = record.snapshot.model_copy(update={"state": state, "monitor_until": None})
            yield draft(events.CaseUpdated(case=case), record.id, record.revision)

    def _follow_incidents(self, now: datetime) -> None:
        incidents = self._service.part(Incidents).all()
        fresh = [
            each for each in incidents if each.decisions[-1].sequence > self._incident_sequence
        ]
        by_case = {incident_case_id(each): each for each in fresh}
        known = records_of(self._store, by_case)
        self._write(
            draft(body, case_id, known[case_id].revision if case_id in known else 0)
            for case_id, incident in by_case.items()
            if (body := _after_incident(known.get(case_id), incident, now))
        )
        self._incident_sequence = max(
            [self._incident_sequence, *(each.decisions[-1].sequence for each in fresh)]
        )


def _after_incident(
    record: CaseRecord | None, incident: Incident, now: datetime
) -> CaseDecision | None:
    facts = incident.facts
    lead = facts.shifts[0] if facts.shifts else None
    told: dict[str, Any] = {
        "category": lead and lead.category,
        "rule": lead.metric if lead else facts.kind,
        "detail": lead and lead.direction,
        "priority": 1 if facts.severity == "page" else 3,
        "incident_id": incident.id,
        "incident_sequence": incident.decisions[0].sequence,
        "task_ids": facts.example_task_ids,
    }
    if lead and lead.cause_id:
        told |= {"rule": "cause", "detail": (lead.cause_title or lead.cause_id)[:MAX_LABEL_LENGTH]}
    if record is None:
        opened = CaseSnapshot(source="incident", agent=facts.agent, opened_at=now, **told)
        return events.CaseOpened(case=opened)
    case = record.snapshot
    if told["incident_sequence"] < case.incident_sequence:
        return None
    is_new = case.incident_id != incident.id
    is_muted = case.muted_until and facts.opened_at <= case.muted_until
    if is_new and case.quiet_after and not is_muted:
        return events.CaseRecurred(
            case=reopened(case, now, recurrences=case.recurrences + 1, **told)
        )
    # The examples stay as they are, since a reviewer may be reading them.
    if not is_new and case.task_ids:
        del told["task_ids"]
    if case.joined:
        told["priority"] = min(case.priority, told["priority"])
    updated = case.model_copy(update=told)
    return events.CaseUpdated(case=updated) if case.state == "open" and updated != case else None
