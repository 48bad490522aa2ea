"""One evaluation cycle: run the detector, and record how the incidents have changed."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from governance.core.decisions import DecisionBody, Draft
from governance.core.errors import ConflictError
from governance.core.service import Service
from governance.core.store import Store
from governance.features.alerts import health
from governance.features.alerts.events import (
    DETECTOR,
    ENTITY_PREFIX,
    IncidentFacts,
    IncidentOpened,
    IncidentResolved,
    IncidentUpdated,
)
from governance.features.alerts.evidence import with_evidence
from governance.features.alerts.findings import Findings, StreamKey, reconcile
from governance.features.alerts.incidents import IncidentRecord, Incidents
from governance.features.alerts.limits import check_limits
from governance.features.causes.titles import cause_titles
from governance.features.drift.settings import DriftSettings
from governance.features.drift.timestamps import BUCKET, DAY, WEEK, floor, moment, seconds
from governance.ingestion.spool import drain

if TYPE_CHECKING:
    from governance.features.drift.queries import StoredCounts
    from governance.features.drift.scores import Checkpoint

SETTLE_SECONDS = 60
"""A bucket is judged this long after its end, when its tasks have come through."""
_HISTORY_SECONDS = 17 * DAY

_NEWEST = """
SELECT maxOrNull(stopped_at) AS stopped, (max(ingested_at), count(),
    (SELECT max(ingested_at) FROM report_rows)) AS arrivals
FROM task_rows
WHERE kind = 'main' AND dated AND stopped_at >= {since:DateTime64(6, 'UTC')}
    AND stopped_at < {until:DateTime64(6, 'UTC')}
"""
_COUNTS = {"hits_before", "tasks_before", "hits_after", "tasks_after", "expected"}


def horizon(now: datetime) -> int:
    return floor(seconds(now) - SETTLE_SECONDS, BUCKET)


def next_check(now: datetime) -> datetime:
    return moment(horizon(now) + BUCKET + SETTLE_SECONDS)


class Evaluator:
    """Get it with `service.part(Evaluator)`."""

    def __init__(self, service: Service) -> None:
        self.settings = DriftSettings.load()
        self._service = service
        self._lock = threading.RLock()
        self._fleet = _FleetCounts(service)
        self._findings = Findings()
        self._surveyed: object = None
        self.evaluated_until = 0

    def run(self, now: datetime) -> None:
        """Evaluate, if another bucket has closed."""
        if horizon(now) > self.evaluated_until:
            drain(self._service)
            self.evaluate(now)

    def evaluate(self, now: datetime) -> list[IncidentRecord]:
        """Bring the incidents up to date, and return those that changed."""
        service, settings = self._service, self.settings
        with self._lock:
            records = service.part(Incidents).all()
            # A command that drains the spool by itself finds every task late.
            wanted = health.lag(service.store, records, settings, now) if service.is_serving else []
            behind = max((r.facts.lag_seconds or 0 for r in wanted if not r.closed_at), default=0)
            if not behind:
                wanted += health.silences(service.store, records, settings, now)
            until = floor(horizon(now) - behind, BUCKET)
            findings = self.findings(records, until)
            limits = check_limits(service.store, records, findings, settings, now)
            wanted += reconcile(records, replace(findings, limits=limits), settings, now)
            before = {record.id: record for record in records}
            ends = {"limit": now}
            changed = [
                r.id
                for r in wanted
                if self._write(before.get(r.id), r, ends.get(r.facts.kind, moment(until)))
            ]
            self.evaluated_until = horizon(now)
        return [record for record in service.part(Incidents).all() if record.id in changed]

    def findings(self, records: Sequence[IncidentRecord], until: int) -> Findings:
        """Run the detector on the last week, unless its inputs are unchanged."""
        since = floor(until - WEEK, DAY)
        with self._lock:
            span = {"since": moment(since), "until": moment(until)}
            newest = self._service.store.rows(_NEWEST, **span)[0]
            if not newest["stopped"]:
                return Findings()
            # Time alone matters only while a stream learns or its late tasks may still come.
            calm_at = seconds(datetime.fromisoformat(newest["stopped"])) + 2 * BUCKET
            calm_at += round(self._service.settings.abandon_after_seconds)
            clock = min(until, max(calm_at, floor(until, 3600)))
            inputs = newest, clock, [record.id for record in records if record.closed_at]
            if inputs != self._surveyed:
                self._findings = self._fleet.detect(records, self.settings, since, until)
                self._surveyed = inputs
            return self._findings

    def _write(self, old: IncidentRecord | None, new: IncidentRecord, until: datetime) -> bool:
        bodies: list[DecisionBody] = []
        if old is None or _is_worth_recording(old.facts, new.facts):
            facts = with_evidence(self._service, new.facts, _evidence_until(new, until))
            bodies.append((IncidentUpdated if old else IncidentOpened)(**dict(facts)))
        if new.closed_at and new.cause and not (old and old.closed_at):
            bodies.append(IncidentResolved(cause=new.cause, resolved_at=new.closed_at))
        revision = old.revision if old else 0
        drafts = [
            Draft(body, ENTITY_PREFIX + new.id, revision + step) for step, body in enumerate(bodies)
        ]
        # Somebody acted on it meanwhile. The next cycle starts from what they did.
        with suppress(ConflictError):
            return bool(self._service.decisions.append(drafts, DETECTOR))
        return False


def backtest(
    service: Service, settings: DriftSettings, since: int, until: int
) -> list[IncidentRecord]:
    """The drift incidents that the stored history would have opened, had nobody acted."""
    findings = _FleetCounts(service).detect([], settings, since, until)
    end = moment(until)
    return [
        replace(record, facts=with_evidence(service, record.facts, _evidence_until(record, end)))
        for record in reconcile([], findings, settings, end)
    ]


def _evidence_until(record: IncidentRecord, until: datetime) -> datetime:
    """Examples must come from before the recovery."""
    return record.facts.shifts[0].opened_at if record.cause and record.facts.shifts else until


class _FleetCounts:
    """Keeps the counts and checkpoints that the next detection can reuse."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._counts: StoredCounts | None = None
        self._checkpoints: dict[StreamKey, Checkpoint] = {}

    def detect(
        self, records: Sequence[IncidentRecord], settings: DriftSettings, since: int, until: int
    ) -> Findings:
        # Imported here: NumPy is loaded only once there are tasks to look at.
        from governance.features.alerts.detection import detect_shifts
        from governance.features.drift.queries import StoredCounts

        self._counts = self._counts or StoredCounts(self._service.store, self._service.settings)
        # An open incident keeps the baseline that it began with.
        onsets = [seconds(s.changed_at) for r in records if not r.closed_at for s in r.facts.shifts]
        agents = self._counts.agents(max(min([since, *onsets]) - _HISTORY_SECONDS, 0), until)
        findings = detect_shifts(agents, records, settings, since, self._checkpoints)
        self._checkpoints = {key: self._checkpoints[key] for key in findings.shifts}
        _name_causes(self._service.store, findings)
        return findings


def _name_causes(store: Store, findings: Findings) -> None:
    """Decisions are never erased, so they get the titles that quote nothing."""
    risen = [shifts for shifts in findings.shifts.values() if shifts and shifts[0].cause_id]
    titles = cause_titles(store, [shifts[0].cause_id or "" for shifts in risen], with_text=False)
    for shifts in risen:
        named = {"cause_title": titles.get(shifts[0].cause_id or "")}
        shifts[:] = [shift.model_copy(update=named) for shift in shifts]


def _is_worth_recording(old: IncidentFacts, new: IncidentFacts) -> bool:
    """Counts grow with every cycle, so counts alone are recorded only when they double."""
    if new is old:
        return False
    without_counts = {"shifts": {"__all__": _COUNTS}}
    if old.model_dump(exclude=without_counts) != new.model_dump(exclude=without_counts):
        return True
    return bool(new.shifts) and new.shifts[0].tasks_after >= 2 * max(old.shifts[0].tasks_after, 1)
