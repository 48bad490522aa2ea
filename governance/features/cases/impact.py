"""How much of an agent's traffic a case touches, over time and on either side of its fix."""

from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from governance.core.operation import Answer
from governance.core.service import Service
from governance.features.alerts.evidence import excess_tasks, series
from governance.features.alerts.incidents import Incidents
from governance.features.alerts.wording import counted_by
from governance.features.cases.members import member_ids_sql
from governance.features.cases.queries import CaseRecord
from governance.features.causes.titles import cause_titles
from governance.features.tasks.rates import fitting_interval
from sidecar.rates import Estimate, share
from sidecar.times import parse_duration

_TOP = 5
_OWN_TASKS = "tasks of this case"
_SHORTEST_LEAD_IN = timedelta(hours=1)
_TOTALS = f"""
SELECT count() AS tasks, countIf(dated) AS dated_tasks, groupUniqArray(agent) AS agents,
    groupUniqArray(kind) AS kinds, topK({_TOP})(model) AS models, topK({_TOP})(release) AS releases,
    minIf(stopped_at, dated) AS first_at, maxIf(stopped_at, dated) AS last_at
FROM tasks WHERE OURS
"""
_CAUSES = f"""
SELECT cause_id, count() AS tasks FROM tasks WHERE OURS AND cause_id IS NOT NULL
GROUP BY cause_id ORDER BY tasks DESC, cause_id LIMIT {_TOP}
"""
_TRAFFIC = "FROM tasks WHERE agent IN {agents:Array(String)} AND kind IN {kinds:Array(String)}"
_SINCE_FIRST = "stopped_at >= {first_at:DateTime64(6, 'UTC')}"


class CauseCount(Answer):
    title: str
    tasks: int


class Period(Answer):
    start: datetime
    rate: Estimate


class Impact(Answer):
    tasks: int = Field(0, description="For an alert, all that its change added.")
    first_at: datetime | None = Field(None, description="For an alert, its onset.")
    rate: Estimate | None = Field(None, description="Of the agent's tasks since then, if dated.")
    last_at: datetime | None = None
    models: list[str] = []
    releases: list[str] = []
    causes: list[CauseCount] = []
    measure: str = Field(description="What the periods count.")
    period_seconds: int = 0
    periods: list[Period] = []
    before_fix: Estimate | None = Field(None, description="From its first task until the fix.")
    after_fix: Estimate | None = None


def impact_of(service: Service, record: CaseRecord, fixed_at: datetime | None) -> Impact:
    store, now = service.store, datetime.now(UTC)
    members, parameters = member_ids_sql(store, record)
    ours, incident_id = f"task_id IN {members}", record.snapshot.incident_id
    facts = service.part(Incidents).find(incident_id).facts if incident_id else None
    measure = _OWN_TASKS
    if facts and facts.shifts:
        measure = counted_by(facts.shifts[0])
        excess, more = excess_tasks(service, facts, now)
        ours, parameters = (
            f"({ours} OR task_id IN (SELECT task_id FROM {excess}))",
            parameters | more,
        )
    (totals,) = store.rows(_TOTALS.replace("OURS", ours), **parameters)
    if not totals["tasks"]:
        return Impact(measure=measure)
    causes = store.rows(_CAUSES.replace("OURS", ours), **parameters)
    titles = cause_titles(store, [row["cause_id"] for row in causes])
    impact = Impact(
        **{name: totals[name] for name in ("tasks", "models", "releases")},
        measure=measure,
        causes=[CauseCount(title=titles[row["cause_id"]], tasks=row["tasks"]) for row in causes],
    )
    parameters |= {name: totals[name] for name in ("agents", "kinds")}
    if totals["dated_tasks"] < totals["tasks"]:
        impact.rate = share(impact.tasks, store.value(f"SELECT count() {_TRAFFIC}", **parameters))
        return impact
    first_at, impact.last_at = (datetime.fromisoformat(totals[n]) for n in ("first_at", "last_at"))
    first_at = facts.changed_at if facts and facts.shifts else first_at
    impact.first_at = parameters["first_at"] = first_at
    (sides,) = store.rows(
        f"SELECT count() AS tasks, max(stopped_at) AS end, countIf(is_after) AS tasks_after,"
        f" countIf(is_ours) AS hits, countIf(is_ours AND is_after) AS hits_after FROM ("
        f"SELECT stopped_at, {ours} AS is_ours, stopped_at > {{fixed_at:DateTime64(6, 'UTC')}}"
        f" AS is_after {_TRAFFIC} AND dated AND {_SINCE_FIRST})",
        fixed_at=fixed_at or now,
        **parameters,
    )
    impact.rate = share(sides["hits"], sides["tasks"])
    if fixed_at:
        impact.after_fix = after = share(sides["hits_after"], sides["tasks_after"])
        impact.before_fix = share(sides["hits"] - after.hits, sides["tasks"] - after.count)
    end = max(datetime.fromisoformat(sides["end"]), first_at)
    start = first_at - max(2 * (end - first_at), _SHORTEST_LEAD_IN)
    interval = parse_duration(fitting_interval((end - start).total_seconds()))
    impact.period_seconds = width = round(interval.total_seconds())
    if facts and facts.shifts:
        rates = series(service, facts, facts.shifts[0], (start, end + interval), width)
    else:
        rates = _shares(service, ours, width, parameters | {"first_at": start})
    impact.periods = [Period(start=time, rate=rate) for time, rate in rates.items() if rate.count]
    return impact


def _shares(
    service: Service, ours: str, width: int, parameters: dict[str, Any]
) -> dict[datetime, Estimate]:
    rows = service.store.rows(
        f"SELECT intDiv(toUnixTimestamp(stopped_at), {width}) * {width} AS start,"
        f" countIf({ours}) AS hits, count() AS total {_TRAFFIC} AND dated AND {_SINCE_FIRST}"
        " GROUP BY start ORDER BY start",
        **parameters,
    )
    return {datetime.fromtimestamp(r["start"], UTC): share(r["hits"], r["total"]) for r in rows}
