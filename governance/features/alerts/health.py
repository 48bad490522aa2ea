"""Alerts on tasks that don't arrive: an agent gone silent, or a pipeline that lags."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median_low

from governance.core.store import Store
from governance.features.alerts.findings import new_record
from governance.features.alerts.incidents import IncidentRecord
from governance.features.drift.settings import DriftSettings
from governance.features.drift.timestamps import BUCKET, DAY, floor, moment, seconds

_USUAL_TASKS = 20
_MINIMUM_DAYS = 2
_LOOKBACK = timedelta(days=15)
_GIVE_UP_AFTER = timedelta(days=7)

# Imported logs are old by nature, and a derived abandonment is late by design.
_LIVE = "via != 'file' AND dated AND revision > 0"

_ARRIVALS = f"""
SELECT ingested_at >= {{recently:DateTime64(6, 'UTC')}} AS is_latest,
    dateDiff('second', max(stopped_at), max(ingested_at)) AS lag
FROM task_rows
WHERE {_LIVE} AND ingested_at >= {{earlier:DateTime64(6, 'UTC')}}
    AND ingested_at <= {{now:DateTime64(6, 'UTC')}}
GROUP BY is_latest ORDER BY is_latest
"""
_AGENTS = f"""
SELECT agent, min(stopped_at) AS first_at, max(stopped_at) AS last_at FROM task_rows
WHERE {_LIVE} AND kind = 'main' AND stopped_at >= {{since:DateTime64(6, 'UTC')}}
    AND stopped_at <= {{now:DateTime64(6, 'UTC')}}
GROUP BY agent
"""
_ON_EARLIER_DAYS = f"""
SELECT days, count() AS tasks FROM tasks ARRAY JOIN range(1, 15) AS days
WHERE {_LIVE} AND kind = 'main' AND agent = {{agent:String}}
    AND stopped_at >= {{since:DateTime64(6, 'UTC')}}
    AND stopped_at + toIntervalDay(days) > {{last:DateTime64(6, 'UTC')}}
    AND stopped_at + toIntervalDay(days) <= {{now:DateTime64(6, 'UTC')}}
GROUP BY days
"""


def lag(
    store: Store, records: Sequence[IncidentRecord], settings: DriftSettings, now: datetime
) -> list[IncidentRecord]:
    """The lag incident, if one is open or has just ended.

    A backlog that arrives at once is no lag: even the newest task must be old, in two checks.
    """
    bucket = timedelta(seconds=BUCKET)
    rows = store.rows(_ARRIVALS, now=now, recently=now - bucket, earlier=now - 2 * bucket)
    late = [row["lag"] for row in rows if row["lag"] > settings.lag_after.total_seconds()]
    lagging = [record for record in records if record.facts.kind == "lag"]
    for record in lagging:
        if not record.closed_at:
            has_caught_up = rows and rows[-1]["lag"] not in late
            return [replace(record, closed_at=now, cause="recovered") if has_caught_up else record]
    is_accepted = any(
        r.is_accepted and seconds(now) - seconds(r.facts.opened_at) < DAY for r in lagging
    )
    if len(late) < 2 or is_accepted:
        return []
    began = moment(floor(seconds(now), BUCKET)) - 2 * bucket
    return [
        new_record("lag", "lag", settings, changed_at=began, opened_at=now, lag_seconds=late[1])
    ]


def silences(
    store: Store, records: Sequence[IncidentRecord], settings: DriftSettings, now: datetime
) -> list[IncidentRecord]:
    """The silence incidents that begin or end now."""
    agents = {
        row["agent"]: tuple(datetime.fromisoformat(row[name]) for name in ("first_at", "last_at"))
        for row in store.rows(_AGENTS, since=now - _LOOKBACK, now=now)
    }
    found = []
    told = {(r.facts.agent, r.facts.changed_at) for r in records if r.facts.kind == "silence"}
    for record in records:
        if record.facts.kind == "silence" and not record.closed_at:
            if record.facts.agent not in agents:
                found.append(replace(record, closed_at=now, cause="retired"))
            elif agents[record.facts.agent][1] > record.facts.changed_at:
                found.append(replace(record, closed_at=now, cause="recovered"))
    for agent, (first_at, last_at) in agents.items():
        if (agent, last_at) in told or not settings.silence_after <= now - last_at < _GIVE_UP_AFTER:
            continue
        if (usual := _usual_tasks(store, agent, first_at, last_at, now)) >= _USUAL_TASKS:
            times = {"changed_at": last_at, "opened_at": now}
            found.append(
                new_record(
                    "silence", "silence", settings, agent=agent, expected_tasks=usual, **times
                )
            )
    return found


def _usual_tasks(store: Store, agent: str, first: datetime, last: datetime, now: datetime) -> int:
    """A low figure for the same hours on earlier days, so that nights and weekends stay quiet."""
    days = range(1, min((last - first).days, 14) + 1)
    if len(days) < _MINIMUM_DAYS:
        return 0
    rows = store.rows(_ON_EARLIER_DAYS, agent=agent, since=first, last=last, now=now)
    tasks: dict[int, int] = dict.fromkeys(days, 0)
    tasks |= {row["days"]: row["tasks"] for row in rows if row["days"] in days}
    same_weekday = [count for day, count in tasks.items() if day % 7 == 0]
    return min([median_low(tasks.values()), *(same_weekday or tasks.values())])
