"""Fixed limits on the rates that are still learning. They are judged on the very latest tasks."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from governance.core.store import Store
from governance.features.alerts.events import Shift
from governance.features.alerts.findings import Findings, StreamKey
from governance.features.alerts.incidents import IncidentRecord
from governance.features.drift.settings import DriftSettings
from governance.features.drift.timestamps import BUCKET, floor, moment, seconds
from governance.features.tasks.filters import MAIN_OR_WORKER
from sidecar.rates import RATES, share

_TASKS = 100
_MINIMUM = 20
_LOOK_BACK = timedelta(days=7)
_LATEST = """
SELECT agent, name, arrayReverseSort(groupArray((toUnixTimestamp64Milli(stopped_at), hit))) AS tasks
FROM (
    SELECT agent, ifNull(model, '') AS name, stopped_at, toUInt8(HIT) AS hit FROM tasks
    WHERE WATCHED AND dated AND AMONG AND stopped_at >= {since:DateTime64(6, 'UTC')}
        AND stopped_at <= {now:DateTime64(6, 'UTC')}
        AND NOT has({settled:Array(String)}, concat(agent, ' ', name))
    ORDER BY stopped_at DESC LIMIT {most:UInt32} BY agent, name
) GROUP BY agent, name
""".replace("WATCHED", MAIN_OR_WORKER)


def check_limits(
    store: Store,
    records: Sequence[IncidentRecord],
    findings: Findings,
    settings: DriftSettings,
    now: datetime,
) -> dict[StreamKey, Shift]:
    """The streams that have passed their limit, and those that are back below it."""
    past: dict[StreamKey, list[IncidentRecord]] = {}
    for record in records:
        if (facts := record.facts).kind == "limit":
            key = StreamKey(facts.agent or "", facts.model, facts.shifts[0].metric)
            past.setdefault(key, []).append(record)
    standing = {key: r.facts.shifts[0] for key in past for r in past[key] if not r.closed_at}
    accepted = {key for key in past if any(record.is_accepted for record in past[key])}
    learned = findings.shifts.keys() - {each.stream for each in findings.learning}
    settled = (learned | accepted) - standing.keys()
    # One that has no limit or no recent task any more is over too.
    over = dict(standing)
    found: dict[StreamKey, Shift] = {}
    for metric, limit in settings.limits.items():
        for key, tasks in _latest_tasks(store, metric, settled, now):
            closings = [r.closed_at.timestamp() for r in past.get(key, []) if r.closed_at]
            tasks = [(time, hit) for time, hit in tasks if time > max(closings, default=0)]
            latest = share(sum(hit for _, hit in tasks), len(tasks))
            if latest.count < _MINIMUM or (latest.rate or 0) > limit:
                over.pop(key, None)
            is_above = latest.count >= _MINIMUM and latest.interval and latest.interval[0] > limit
            if is_above and key not in standing:
                found[key] = Shift(
                    metric=metric,
                    direction="up",
                    changed_at=moment(floor(int(tasks[-1][0]), BUCKET)),
                    opened_at=moment(int(tasks[0][0])),
                    hits_after=latest.hits,
                    tasks_after=latest.count,
                    expected=limit,
                )
    recovered = {"recovered_at": moment(seconds(now))}
    return found | {key: shift.model_copy(update=recovered) for key, shift in over.items()}


def _latest_tasks(
    store: Store, metric: str, settled: set[StreamKey], now: datetime
) -> Iterator[tuple[StreamKey, list[tuple[float, int]]]]:
    """For each stream, when each task stopped and whether it hit, newest first."""
    rate = RATES[metric]
    rows = store.rows(
        _LATEST.replace("HIT", rate.hit.sql).replace("AMONG", rate.among.sql),
        since=now - _LOOK_BACK,
        now=now,
        most=_TASKS,
        settled=[f"{key.agent} {key.model or ''}" for key in settled if key.metric == metric],
    )
    for row in rows:
        key = StreamKey(row["agent"], row["name"] or None, metric)
        yield key, [(int(time) / 1000, hit) for time, hit in row["tasks"]]
