"""What the detector found across all agents, and the incidents that follow from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import NamedTuple

from governance.features.alerts.events import IncidentFacts, Kind, Severity, Shift
from governance.features.alerts.incidents import IncidentRecord
from governance.features.drift.settings import DriftSettings
from sidecar.events import stable_id

_TOGETHER = timedelta(hours=2)


class StreamKey(NamedTuple):
    agent: str
    model: str | None
    metric: str


class Learning(NamedTuple):
    stream: StreamKey
    missing_seconds: int
    missing_tasks: int


@dataclass
class Findings:
    streams: int = 0
    """How many share the false-alarm budget."""
    shifts: dict[StreamKey, list[Shift]] = field(default_factory=dict)
    """Old and new. A shift is known by its stream and its `opened_at`."""
    limits: dict[StreamKey, Shift] = field(default_factory=dict)
    learning: list[Learning] = field(default_factory=list)
    restarts: dict[StreamKey, datetime] = field(default_factory=dict)
    first_seen: dict[tuple[str, str | None], datetime] = field(default_factory=dict)
    retired: dict[tuple[str, str | None], datetime] = field(default_factory=dict)


def new_record(kind: Kind, name: str, settings: DriftSettings, **facts: object) -> IncidentRecord:
    """`name` is the rate or the kind. The id depends only on what was found, and when."""
    agent = str(facts.get("agent") or "")
    routing = {"severity": _severity([name], settings), "owner": _owner(agent, settings)}
    known = IncidentFacts.model_validate({"kind": kind} | routing | facts)
    time = known.opened_at if known.shifts else known.changed_at
    return IncidentRecord(
        stable_id("incident", kind, agent, known.model, name, time.timestamp()), known
    )


def reconcile(
    records: Sequence[IncidentRecord], findings: Findings, settings: DriftSettings, now: datetime
) -> list[IncidentRecord]:
    """The drift and limit incidents, updated with these findings."""
    standing = {r.id: _refreshed(r, findings, settings) for r in records if r.facts.shifts}
    known = {
        (_key(record, shift), shift.opened_at)
        for record in standing.values()
        for shift in record.facts.shifts
    }
    fresh = [
        (key, shift)
        for key, shifts in findings.shifts.items()
        for shift in shifts
        if (key, shift.opened_at) not in known
    ]
    for key, shift in sorted(fresh, key=lambda pair: (pair[1].opened_at, pair[0].metric)):
        relatives = (r for r in standing.values() if _belongs(key, shift, r, settings))
        record = next(relatives, None) or _opened("drift", key, shift, settings)
        standing[record.id] = _with_shifts(record, _joined(record, shift), findings, settings)
    for key, shift in findings.limits.items():
        if not shift.recovered_at:
            record = _opened("limit", key, shift, settings)
            standing.setdefault(record.id, record)
    return [_closed_if_over(record, findings, settings, now) for record in standing.values()]


def _key(record: IncidentRecord, shift: Shift) -> StreamKey:
    return StreamKey(record.facts.agent or "", record.facts.model, shift.metric)


def _severity(names: list[str], settings: DriftSettings) -> Severity:
    return "page" if any(map(settings.pages, names)) else "info"


def _owner(agent: str, settings: DriftSettings) -> str | None:
    owners = (owner for pattern, owner in settings.owners.items() if fnmatchcase(agent, pattern))
    return next(owners, None)


def _opened(kind: Kind, key: StreamKey, shift: Shift, settings: DriftSettings) -> IncidentRecord:
    times = {"changed_at": shift.changed_at, "opened_at": shift.opened_at}
    return new_record(
        kind, key.metric, settings, agent=key.agent, model=key.model, shifts=[shift], **times
    )


def _joined(record: IncidentRecord, shift: Shift) -> list[Shift]:
    shifts = record.facts.shifts
    return shifts if shift in shifts else [*shifts, shift]


def _refreshed(
    record: IncidentRecord, findings: Findings, settings: DriftSettings
) -> IncidentRecord:
    if record.closed_at:
        return record

    def latest(shift: Shift) -> Shift:
        key = _key(record, shift)
        if record.facts.kind == "limit":
            return findings.limits.get(key, shift)
        same = (new for new in findings.shifts.get(key, ()) if new.opened_at == shift.opened_at)
        return next(same, shift)

    return _with_shifts(record, [*map(latest, record.facts.shifts)], findings, settings)


def _with_shifts(
    record: IncidentRecord, shifts: list[Shift], findings: Findings, settings: DriftSettings
) -> IncidentRecord:
    """Rates that page come first. Otherwise the leading rate stays, since people have seen it."""
    if not record.decisions:
        shifts = sorted(shifts, key=lambda shift: (bool(shift.cause_id), -_evidence(shift)))
    shifts = sorted(shifts, key=lambda shift: not settings.pages(shift.metric))
    lead, facts = shifts[0], record.facts
    arrived = findings.first_seen.get((facts.agent or "", facts.model))
    began_with_model = facts.began_with_model
    if arrived and lead.previous_model:
        began_with_model = lead.changed_at - arrived <= _onset_uncertainty(lead)
    changes = {
        "shifts": shifts,
        "changed_at": lead.changed_at,
        "severity": _severity([lead.metric], settings),
        "owner": facts.owner or _owner(facts.agent or "", settings),
        "began_with_model": began_with_model,
    }
    return replace(record, facts=facts.model_copy(update=changes))


def _evidence(shift: Shift) -> float:
    """The log likelihood ratio of the new rate against the expected one."""
    hits, tasks = shift.hits_after, shift.tasks_after
    sides = ((hits, shift.expected), (tasks - hits, 1 - shift.expected))
    return sum(n * math.log(n / tasks / max(rate, 1e-6)) for n, rate in sides if n)


def _onset_uncertainty(shift: Shift) -> timedelta:
    """A change that took long to find is also hard to date."""
    return max(_TOGETHER, shift.opened_at - shift.changed_at)


def _belongs(key: StreamKey, shift: Shift, record: IncidentRecord, settings: DriftSettings) -> bool:
    """Whether a shift belongs to an incident: the same tasks, from the same time."""
    facts, lead = record.facts, record.facts.shifts[0]
    if (facts.kind, facts.agent, facts.model) != ("drift", key.agent, key.model):
        return False
    ended_at = record.closed_at or _recovered_at(facts, settings)
    if record.is_accepted:
        if settings.pages(shift.metric):
            return False
    elif ended_at and (shift.opened_at > ended_at or record.closed_at):
        return False
    buckets = set(shift.context_buckets), set(lead.context_buckets)
    return (
        abs(shift.changed_at - lead.changed_at)
        <= max(_onset_uncertainty(shift), _onset_uncertainty(lead))
        and len({shift.category, lead.category} - {None}) < 2
        and not (all(buckets) and buckets[0].isdisjoint(buckets[1]))
    )


def _recovered_at(facts: IncidentFacts, settings: DriftSettings) -> datetime | None:
    """An incident that pages is over when the rates that page are back."""
    deciding = [s for s in facts.shifts if settings.pages(s.metric)] or facts.shifts
    times = [shift.recovered_at for shift in deciding if shift.recovered_at]
    return max(times) if len(times) == len(deciding) else None


def _closed_if_over(
    record: IncidentRecord, findings: Findings, settings: DriftSettings, now: datetime
) -> IncidentRecord:
    if record.closed_at:
        return record
    facts = record.facts
    key = _key(record, facts.shifts[0])
    if recovered_at := _recovered_at(facts, settings):
        return replace(record, closed_at=recovered_at, cause="recovered")
    if (restart := findings.restarts.get(key)) and restart > facts.changed_at:
        return replace(record, closed_at=max(restart, facts.opened_at), cause="signal_changed")
    # A limit's tasks may be too new for the detector to have seen them.
    is_in_use = key in findings.shifts or facts.kind == "limit"
    retired_at = findings.retired.get(key[:2]) if is_in_use else now
    if retired_at:
        return replace(record, closed_at=max(retired_at, facts.opened_at), cause="retired")
    return record
