"""The audit sample: tasks drawn for review, so that misses are measured and rates corrected."""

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
FLAGGED = "flagged"

_ENTITY = "audit-sample"
_LOW_COMPLETION = (
    "ifNull(2 * rubric_passed < rubric_total, ending IN ('blocked', 'abandoned', 'handed_off'))"
)
_IS_FLAGGED = "(review_triggered OR ifNull(outcome, '') = 'unsafe_completion')"
# The first two are drawn from everything, so that together they are a fair sample.
_STRATA = {
    UNFLAGGED: f"NOT {_IS_FLAGGED}",
    FLAGGED: _IS_FLAGGED,
    "high_risk": f"NOT {_IS_FLAGGED} AND coalesce(reported_risk, risk, '') = 'high'",
    "low_completion": f"NOT {_IS_FLAGGED} AND {_LOW_COMPLETION}",
}
_CANDIDATES = """
FROM tasks LEFT JOIN task_reports USING task_id
WHERE ingested_at >= {since:DateTime64(6, 'UTC')} AND ingested_at < {until:DateTime64(6, 'UTC')}
    AND kind = 'main' AND content_kept AND task_id NOT IN {drawn:Array(String)} AND STRATUM
"""
# The order is a hash of the id, in which a task that was surely kept competes only as often as the
# rest were.
_DRAW = f"""
SELECT task_id, agent, category, keep_probability {_CANDIDATES}
ORDER BY cityHash64(task_id) * keep_probability LIMIT {{size:UInt32}}
"""
_KEPT = f"SELECT keep_probability, count() AS tasks {_CANDIDATES} GROUP BY keep_probability"


def highest_chance(kept: dict[float, int], size: int) -> float:
    """A task's chance of being drawn, unless its chance of being kept at all is lower.

    `kept` counts the candidates by their chance of being kept.
    """
    left = dict(sorted(kept.items()))
    for probability, tasks in list(left.items()):
        chance = size / sum(count / max(each, 1e-9) for each, count in left.items())
        if chance <= probability:
            return chance
        size -= tasks  # Each of these was drawn.
        del left[probability]
    return 1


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
            among = {"since": since, "until": until, "size": size, "drawn": list(cases)}
            rows, chance = store.rows(_DRAW.replace("STRATUM", condition), **among), None
            if rows and rule in (UNFLAGGED, FLAGGED):
                kept = store.rows(_KEPT.replace("STRATUM", condition), **among)
                chance = highest_chance({r["keep_probability"]: r["tasks"] for r in kept}, size)
            for row in rows:
                cases[row["task_id"]] = CaseSnapshot(
                    source="audit",
                    agent=row["agent"],
                    category=row["category"],
                    rule=rule,
                    priority=3 if rule == "high_risk" else 4,
                    opened_at=now,
                    task_ids=[row["task_id"]],
                    sampling_probability=chance and min(chance, row["keep_probability"]),
                )
        by_id = {stable_id("audit", task_id): case for task_id, case in cases.items()}
        known = "SELECT case_id FROM case_rows WHERE case_id IN {among:Array(String)}"
        for row in store.rows_among(known, list(by_id)):
            by_id.pop(row["case_id"], None)
        drafts = [Draft(CaseOpened(case=c), ENTITY_PREFIX + key, 0) for key, c in by_id.items()]
        drawn = SampleDrawn(since=since, until=until, case_ids=list(by_id))
        self._service.decisions.append([*drafts, Draft(drawn, _ENTITY)], actor)
        return list(by_id)
