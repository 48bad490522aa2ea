"""What the store can add to an incident: example tasks, a release that coincides, and a chart."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from governance.core.service import Service
from governance.features.alerts.events import IncidentFacts, Shift
from governance.features.drift.metrics import share_sql, watched_tasks
from governance.features.drift.timestamps import moment
from governance.features.tasks.filters import TaskFilter
from sidecar.rates import Estimate, bucket_names, share

EXAMPLES = 5
_BASELINE = timedelta(days=3)
_PATTERN = "concat_ws(' ', ending, ifNull(stop_reason, ''), evidence_status, review_rules[1])"
_RELEASE_SHARE = 0.2
_RELEASE_LEEWAY = timedelta(hours=1)


def with_evidence(service: Service, facts: IncidentFacts, until: datetime) -> IncidentFacts:
    if not facts.shifts:
        return facts
    facts = facts.model_copy(update={"release": _release(service, facts, until)})
    excess, parameters = excess_tasks(service, facts, until)
    rows = service.store.rows(
        f"SELECT task_id FROM {excess} ORDER BY content_kept DESC,"
        f" indexOf({{patterns:Array(String)}}, {_PATTERN}), stopped_at DESC, task_id"
        f" LIMIT {EXAMPLES}",
        **parameters,
    )
    return facts.model_copy(update={"example_task_ids": [row["task_id"] for row in rows]})


def series(
    service: Service,
    facts: IncidentFacts,
    shift: Shift | None,
    span: tuple[datetime, datetime],
    width: int,
) -> dict[datetime, Estimate]:
    """A shift's rate in its slice, or else the number of tasks, for each `width` seconds."""
    hit, among = share_sql(shift.metric, shift.median) if shift else ("0", "1")
    tasks, parameters = _tasks(service, facts, shift, *span)
    if shift and shift.previous_model:
        # Up to the change, the chart shows the model that the baseline came from.
        parameters |= {"previous": shift.previous_model, "changed": shift.changed_at}
        tasks += (
            " AND (ifNull(model, '') = {model:String} OR model = {previous:String}"
            " AND stopped_at < {changed:DateTime64(6, 'UTC')})"
        )
    elif shift:
        tasks += _ITS_MODEL
    rows = service.store.rows(
        f"SELECT intDiv(toUnixTimestamp(stopped_at), {width}) * {width} AS start,"
        f" countIf({hit}) AS hits, countIf({among}) AS among FROM {tasks}"
        " GROUP BY start ORDER BY start",
        **parameters,
    )
    return {moment(row["start"]): share(row["hits"], row["among"]) for row in rows}


_ITS_MODEL = " AND ifNull(model, '') = {model:String}"


def _tasks(
    service: Service, facts: IncidentFacts, shift: Shift | None, since: datetime, until: datetime
) -> tuple[str, dict[str, Any]]:
    """The agent's tasks in a shift's slice, on any model."""
    buckets = bucket_names(service.settings.context_buckets)
    where, parameters = TaskFilter(
        since=since,
        until=until,
        agent=[facts.agent] if facts.agent else [],
        category=[shift.category] if shift and shift.category else [],
        # The edges may have been changed since.
        context_bucket=[name for name in buckets if shift and name in shift.context_buckets],
    ).where(service.settings)
    return watched_tasks(where), parameters | {"model": facts.model or ""}


def excess_tasks(
    service: Service, facts: IncidentFacts, until: datetime
) -> tuple[str, dict[str, Any]]:
    """The FROM clause for the tasks that the change added, and its parameters.

    They are those on its new side whose pattern (ending, obstacle, evidence and rule) has grown.
    """
    lead = facts.shifts[0]
    hit, among = share_sql(lead.metric, lead.median)
    is_bad = hit if lead.direction == "up" else f"NOT {hit}"
    until = min(until, lead.recovered_at or until)
    tasks, parameters = _tasks(service, facts, lead, lead.changed_at - _BASELINE, until)
    parameters |= {"changed": lead.changed_at, "new_release": facts.release or ""}
    is_after = f"stopped_at >= {{changed:DateTime64(6, 'UTC')}}{_ITS_MODEL}"
    if facts.kind == "limit" and facts.release:  # A limit's onset is only where its window starts.
        is_after += " AND ifNull(release, '') = {new_release:String}"
    rows = service.store.rows(
        f"SELECT {_PATTERN} AS pattern, ({is_after}) AS is_after, count() AS total,"
        f" countIf({is_bad}) AS bad FROM {tasks} AND {among} GROUP BY pattern, is_after",
        **parameters,
    )
    before, after = (sum(r["total"] for r in rows if r["is_after"] == side) for side in (0, 1))
    excess: dict[str, float] = defaultdict(float)
    for row in rows:
        excess[row["pattern"]] += row["bad"] * (1 if row["is_after"] else -after / before)
    seen = {row["pattern"]: row["bad"] for row in rows if row["is_after"] and row["bad"]}
    ranked = sorted(seen, key=lambda pattern: (-excess[pattern], pattern))
    # A common pattern's noise can rival a rare one's whole count, so growth must be relative too.
    grown = [p for p in ranked if excess[p] >= max(excess[ranked[0]] / 4, seen[p] / 3)]
    parameters["patterns"] = grown or ranked[:1]
    chosen = f"{is_after} AND {among} AND {is_bad} AND {_PATTERN} IN {{patterns:Array(String)}}"
    return f"{tasks} AND {chosen}", parameters


def _release(service: Service, facts: IncidentFacts, until: datetime) -> str | None:
    """A release that first ran about when the change began, and has much of the slice since."""
    lead = facts.shifts[0]
    leeway = max(_RELEASE_LEEWAY, (lead.opened_at - lead.changed_at) / 2)
    since = lead.changed_at - leeway - timedelta(days=3)
    tasks, parameters = _tasks(service, facts, lead, since, until)
    rows = service.store.rows(
        "SELECT release, min(stopped_at) AS first_at,"
        " countIf(stopped_at >= {changed:DateTime64(6, 'UTC')}"
        f"{_ITS_MODEL}) AS later FROM {tasks} GROUP BY release ORDER BY later DESC, release",
        changed=lead.changed_at,
        **parameters,
    )
    firsts = [datetime.fromisoformat(row["first_at"]) for row in rows]
    enough = _RELEASE_SHARE * sum(row["later"] for row in rows)
    for row, first_at in zip(rows, firsts, strict=True):
        is_new = first_at > min(firsts) and abs(first_at - lead.changed_at) <= leeway
        if row["release"] and is_new and row["later"] > enough:
            return str(row["release"])
    return None
