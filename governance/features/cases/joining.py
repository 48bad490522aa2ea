"""One case for one problem: an escalation joins the case of an alert on the same tasks.

Both keep their ids and histories. The escalation leaves the queue, and its state follows the other.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from governance.core.decisions import Draft
from governance.core.service import Service
from governance.core.store import Store
from governance.features.alerts import events as alert_events
from governance.features.alerts.evidence import excess_tasks
from governance.features.alerts.incidents import IncidentRecord, Incidents
from governance.features.cases import events
from governance.features.cases.events import CaseDecision, CaseSnapshot, draft
from governance.features.cases.members import sizes_of, watched_tasks
from governance.features.cases.merging import back_in_queue
from governance.features.cases.queries import CaseRecord, followers_of, incident_case_id, records_of

_FEWEST_SHARED = 3
_WAITING = """
SELECT case_id FROM cases
WHERE source = 'escalation' AND state = 'open' AND NOT is_referred AND (agent = {agent:String}
    OR case_id IN (SELECT case_id FROM flag_rows WHERE parent_task_id != ''))
"""
_SHARING = f"""
WITH excess AS (SELECT task_id FROM EXCESS)
SELECT case_id, countIf(task_id IN excess OR parent_task_id IN excess) AS shared FROM flags
WHERE case_id IN {{among:Array(String)}} AND time >= {{onset:DateTime64(6, 'UTC')}}
GROUP BY case_id HAVING shared >= {_FEWEST_SHARED} AND 2 * shared >= count() ORDER BY shared DESC
"""
_PROGRESS = ("stage", "verdict", "opinions", "reproduction", "investigation", "remedy", "gate")


def joins(service: Service, now: datetime) -> Iterator[list[Draft]]:
    """For each active alert, the decisions that join its escalations to it. Write each in turn."""
    store = service.store
    for incident in service.part(Incidents).all():
        if incident.closed_at or not incident.facts.shifts:
            continue
        waiting = store.rows(_WAITING, agent=incident.facts.agent or "")
        case_id = incident_case_id(incident)
        lead = records_of(store, [case_id]).get(case_id) if waiting else None
        if lead and lead.snapshot.state == "open":
            sharing = _sharing(service, incident, [row["case_id"] for row in waiting], now)
            yield _join(lead, sharing)


def _sharing(
    service: Service, incident: IncidentRecord, case_ids: list[str], now: datetime
) -> list[CaseRecord]:
    """Those whose tasks since the alert's onset are mostly of its excess."""
    excess, parameters = excess_tasks(service, incident.facts, now)
    sql, onset = _SHARING.replace("EXCESS", excess), incident.facts.changed_at
    rows = service.store.rows_among(sql, case_ids, onset=onset, **parameters)
    found = records_of(service.store, [row["case_id"] for row in rows])
    return [found[row["case_id"]] for row in rows]


def _join(lead: CaseRecord, escalations: list[CaseRecord]) -> list[Draft]:
    case, drafts = lead.snapshot, []
    for record in escalations:
        own = record.snapshot
        if own.stays_apart or own.joined or own.splits:
            continue  # A reviewer has grouped its tasks.
        if len({case.assignee, own.assignee} - {None}) > 1:
            continue  # Two people are at work, and neither should lose their case.
        changes: dict[str, Any] = {
            "joined": sorted({*case.joined, record.id}),
            "priority": min(case.priority, own.priority),
            "assignee": case.assignee or own.assignee,
            "covers": [*case.covers, *own.covers],
        }
        if case.stage == "discover" and own.stage not in ("monitor", "audit"):
            changes |= {name: getattr(own, name) for name in _PROGRESS}
        case = case.model_copy(update=changes)
        joined = back_in_queue(own, "joined") | {"joined_to": lead.id, "covers": []}
        body = events.CaseJoined(case=own.model_copy(update=joined))
        drafts.append(draft(body, record.id, record.revision))
    return drafts and [draft(events.CaseJoined(case=case), lead.id, lead.revision), *drafts]


def consequences(
    service: Service, record: CaseRecord, body: CaseDecision, now: datetime
) -> Iterator[Draft]:
    """What a reviewer's decision on one case does to those joined with it, and to their alert."""
    case = body.case
    is_fixed = isinstance(body, events.CaseMonitored) or (
        isinstance(body, events.CaseClosed) and bool(case.remedy or case.gate)
    )
    has_moved = case.state != record.snapshot.state and not record.snapshot.joined_to
    has_moved |= case.state != "open" and case.covers != record.snapshot.covers
    if not (is_fixed or has_moved):
        return
    others = _joined_with(service.store, record)
    sizes = sizes_of(service.store, others)
    for other in others:
        changes = {name: getattr(case, name) for name in ("state", *_PROGRESS, *events.WAITS)}
        if case.state == "open":
            changes["state"] = "joined"
        else:
            size = sizes[other.id]
            quiet_after = max(now, size.last_seen_at or now)
            known = watched_tasks(service.store, other, size, {c.likeness for c in case.covers})
            changes |= {"assignee": None, "known_tasks": known, "quiet_after": quiet_after}
        kinds = {"monitoring": events.CaseMonitored, "closed": events.CaseClosed}
        kind: type[CaseDecision] = kinds.get(case.state, events.CaseUpdated)
        yield draft(kind(case=other.snapshot.model_copy(update=changes)), other.id, other.revision)
    for each in (case, *(other.snapshot for other in others)) if is_fixed else ():
        yield from _resolution(service, each, now)


def _joined_with(store: Store, record: CaseRecord) -> list[CaseRecord]:
    lead_id = record.snapshot.joined_to
    lead = records_of(store, [lead_id])[lead_id] if lead_id else record
    return [each for each in (lead, *followers_of(store, lead)) if each.id != record.id]


def _resolution(service: Service, case: CaseSnapshot, now: datetime) -> Iterator[Draft]:
    incident = service.part(Incidents).find(case.incident_id) if case.incident_id else None
    if incident and not incident.closed_at:
        resolved = alert_events.IncidentResolved(cause="fixed", resolved_at=now)
        yield Draft(resolved, alert_events.ENTITY_PREFIX + incident.id, incident.revision)
