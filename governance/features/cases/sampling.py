"""The audit sample: tasks that no rule escalated, so that misses are measured."""

from datetime import UTC, datetime, timedelta

from governance.core.decisions import Draft
from governance.core.service import Service
from governance.features.cases.events import (
    ENTITY_PREFIX,
    TRIAGE,
    CaseOpened,
    CaseSnapshot,
    SampleDrawn,
)
from governance.features.cases.settings import CaseSettings
from sidecar.events import stable_id

UNFLAGGED = "unflagged"

_ENTITY = "audit-sample"
_LOW_COMPLETION = (
    "ifNull(2 * rubric_passed < rubric_total, ending IN ('blocked', 'abandoned', 'handed_off'))"
)
# The unflagged are drawn first and from everything, so that they are a fair sample. The order is
# a hash of the id, in which a task that was surely kept competes only as often as the rest were.
_STRATA = {
    UNFLAGGED: "1",
    "high_risk": "coalesce(reported_risk, risk, '') = 'high'",
    "low_completion": _LOW_COMPLETION,
}
_DRAW = """
SELECT task_id, agent, category FROM tasks LEFT JOIN task_reports USING task_id
WHERE ingested_at >= {since:DateTime64(6, 'UTC')} AND ingested_at < {until:DateTime64(6, 'UTC')}
    AND kind = 'main' AND content_kept AND NOT review_triggered
    AND ifNull(outcome, '') != 'unsafe_completion' AND task_id NOT IN {drawn:Array(String)}
    AND STRATUM
ORDER BY cityHash64(task_id) * keep_probability LIMIT {size:UInt32}
"""


class Sampler:
    def __init__(self, service: Service, settings: CaseSettings) -> None:
        self._service, self._settings = service, settings
        self._done_through: datetime | None = None

    def draw_if_due(self, now: datetime) -> None:
        """Periods end at midnight UTC."""
        period = timedelta(days=self._settings.audit_every_days).total_seconds()
        until = datetime.fromtimestamp(now.timestamp() // period * period, UTC)
        if self._settings.audit_sample and self._done_through != until:
            self.draw(until, now, self._settings.audit_sample, TRIAGE)
            self._done_through = until

    def draw(self, until: datetime, now: datetime, size: int, actor: str) -> list[str]:
        """Sample what arrived since the last draw, and return the new cases' ids."""
        store = self._service.store
        last = store.value(
            "SELECT JSONExtractString(raw, 'body', 'until') FROM decision_rows"
            " WHERE entity = {entity:String} ORDER BY sequence DESC LIMIT 1",
            entity=_ENTITY,
        )
        since = datetime.fromisoformat(last) if last else datetime.fromtimestamp(0, UTC)
        arrived = "SELECT 1 FROM task_rows WHERE ingested_at >= {since:DateTime64(6, 'UTC')}"
        arrived += " AND ingested_at < {until:DateTime64(6, 'UTC')} LIMIT 1"
        if since >= until or not store.value(arrived, since=since, until=until):
            return []
        cases: dict[str, CaseSnapshot] = {}
        for rule, condition in _STRATA.items():
            sql = _DRAW.replace("STRATUM", condition)
            for row in store.rows(sql, since=since, until=until, size=size, drawn=list(cases)):
                cases[row["task_id"]] = CaseSnapshot(
                    source="audit",
                    agent=row["agent"],
                    category=row["category"],
                    rule=rule,
                    priority=3 if rule == "high_risk" else 4,
                    opened_at=now,
                    task_ids=[row["task_id"]],
                )
        by_id = {stable_id("audit", task_id): case for task_id, case in cases.items()}
        known = "SELECT case_id FROM case_rows WHERE case_id IN {among:Array(String)}"
        for row in store.rows_among(known, list(by_id)):
            by_id.pop(row["case_id"], None)
        drafts = [Draft(CaseOpened(case=c), ENTITY_PREFIX + key, 0) for key, c in by_id.items()]
        drawn = SampleDrawn(since=since, until=until, case_ids=list(by_id))
        self._service.decisions.append([*drafts, Draft(drawn, _ENTITY)], actor)
        return list(by_id)
