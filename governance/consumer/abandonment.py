"""Derives `abandoned`: a model asked for a tool, and no call anywhere followed in time.

Only the consumer side sees every replica's calls, so only it can tell. Event ids are
deterministic, so a sweep can run twice, or on two machines.
"""

import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from governance.consumer.ingest import insert_events
from governance.store import Store
from sidecar.events import Event, ModelCall, TaskLabels, TaskRecord, TaskRetracted, new_event
from sidecar.vocabulary import Ending

LOOKBACK = timedelta(days=1)
"""How long after its timeout a late call can still retract an abandonment."""

_BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)
_MARK_EVERY = timedelta(minutes=10)

# Each task's last call, where that awaits a tool. Also each call that took a task up from another
# replica or from before a restart, since such a call has a task id of its own.
_LOOSE_ENDS = """
SELECT task_id, max(time) AS last_time, argMax(id, (time, step)) AS last_id,
    argMax(ifNull(awaits, ''), (time, step)) AS awaited,
    min(time) AS first_time, ifNull(any(continues), '') AS taken_up
FROM call_rows
WHERE time >= {since:DateTime64(6, 'UTC')}
GROUP BY task_id
HAVING awaited != '' OR taken_up != ''
"""

_STANDING = """
SELECT task_id, stopped_at FROM tasks
WHERE stopped_at >= {since:DateTime64(6, 'UTC')} AND ending = 'abandoned' AND revision = 0
"""

_RETRACTED = """
SELECT task_id, stopped_at FROM task_rows
WHERE stopped_at >= {since:DateTime64(6, 'UTC')} AND retracted
"""

Stop = tuple[str, datetime]


class Sweeper:
    """Sweeps only when calls have arrived or one has timed out, so an idle store stays idle."""

    def __init__(self, store: Store, timeout: timedelta) -> None:
        self._store = store
        self._timeout = timeout
        self._newest_arrival: str | None = None
        self._next_timeout: datetime | None = None

    def run(self, now: datetime) -> None:
        newest = self._store.value("SELECT maxOrNull(ingested_at) FROM call_rows")
        has_timeout = self._next_timeout is not None and self._next_timeout <= now
        if newest is None or (newest == self._newest_arrival and not has_timeout):
            return
        # The mark covers time spent stopped, however long that was.
        mark = self._store.value("SELECT maxOrNull(swept_at) FROM sweeps")
        swept_at = datetime.fromisoformat(mark) if mark else None
        since = (swept_at or _BEGINNING + self._timeout + LOOKBACK) - self._timeout - LOOKBACK
        self._next_timeout = sweep(self._store, self._timeout, now, since)
        self._newest_arrival = newest
        if swept_at is None or now - swept_at > _MARK_EVERY:
            self._store.insert_rows("sweeps", [{"swept_at": now}])


def sweep(store: Store, timeout: timedelta, now: datetime, since: datetime) -> datetime | None:
    """Judge the calls since `since`, and return when the next open one will time out."""
    open_calls = _open_calls(store.rows(_LOOSE_ENDS, since=since))
    overdue = {stop: call for stop, call in open_calls.items() if stop[1] + timeout <= now}
    standing = _stops(store.rows(_STANDING, since=since))
    settled = standing | _stops(store.rows(_RETRACTED, since=since))
    fresh = [call_id for stop, call_id in overdue.items() if stop not in settled]
    calls = store.rows_among(
        "SELECT DISTINCT raw, time FROM events"
        " WHERE time >= {since:DateTime64(6, 'UTC')} AND id IN {among:Array(String)}",
        fresh,
        since=since,
    )
    retractions = [_retraction(*stop) for stop in standing - open_calls.keys()]
    insert_events(store, [*map(_abandonment, calls), *retractions])
    return min((stop[1] + timeout for stop in open_calls.keys() - overdue.keys()), default=None)


def _open_calls(loose_ends: list[dict[str, Any]]) -> dict[Stop, str]:
    """The id of each call that nothing continues. Identical requests pair off one for one."""
    waiting: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in sorted(loose_ends, key=lambda row: row["last_time"]):
        if row["awaited"]:
            waiting[row["awaited"]].append(row)
    for row in sorted(loose_ends, key=lambda row: row["first_time"]):
        others = [each for each in waiting.get(row["taken_up"], ()) if each is not row]
        earlier = [each for each in others if each["last_time"] <= row["first_time"]]
        # Clocks differ between replicas, so a call that seems later can still be the one.
        if answered := earlier[-1:] or others[:1]:
            waiting[row["taken_up"]].remove(answered[0])
    return {
        (row["task_id"], datetime.fromisoformat(row["last_time"])): row["last_id"]
        for rows in waiting.values()
        for row in rows
    }


def _stops(rows: list[dict[str, Any]]) -> set[Stop]:
    return {(row["task_id"], datetime.fromisoformat(row["stopped_at"])) for row in rows}


def _abandonment(row: dict[str, Any]) -> Event[Any]:
    call = ModelCall.model_validate(json.loads(row["raw"])["body"])
    stopped_at = datetime.fromisoformat(row["time"])
    record = TaskRecord(
        **{name: getattr(call, name) for name in TaskLabels.model_fields},
        **dict(call.progress or {}),
        ending=Ending.ABANDONED,
        stopped_at=stopped_at,
        # Below any revision that a producer gives, which marks the record as derived.
        revision=0,
    )
    return new_event(record, stopped_at, call.task_id, "abandoned", stopped_at.timestamp())


def _retraction(task_id: str, stopped_at: datetime) -> Event[Any]:
    body = TaskRetracted(task_id=task_id, stopped_at=stopped_at, revision=1)
    return new_event(body, stopped_at, task_id, "abandoned", stopped_at.timestamp())
