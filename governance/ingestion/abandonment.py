"""Derives `abandoned`: a model asked for a tool, and no call anywhere followed in time.

Only the consumer side sees every replica's calls, so only it can tell. Event ids are
deterministic, so a sweep can run twice, or on two machines.
"""

import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from governance.core.store import Store
from governance.ingestion.ingest import insert_events
from sidecar.events import Event, ModelCall, TaskLabels, TaskRecord, TaskRetracted, new_event
from sidecar.vocabulary import Ending

LOOKBACK = timedelta(days=1)
"""How long after its timeout a late call can still retract an abandonment."""

_BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)
_MARK_EVERY = timedelta(minutes=10)
# `ingested_at` is when an insert began, and another consumer's may end after a later one.
_SLOWEST_INSERT = timedelta(minutes=1)
_REQUESTS_AT_ONCE = 2000

_ARRIVALS = """
SELECT count() AS count, maxOrNull(ingested_at) AS newest, maxOrNull(time) AS latest_call,
    minOrNullIf(time, awaits IS NOT NULL) AS oldest_request
FROM call_rows WHERE ingested_at >= {arrived:DateTime64(6, 'UTC')}
"""

# The tool requests that timed out, except where one task waits and a later call answers it.
_UNANSWERED = """
SELECT awaited AS request FROM (
    SELECT awaited, count() AS waiting, min(last_time) AS asked_at FROM (
        SELECT max(time) AS last_time, argMax(ifNull(awaits, ''), (time, step)) AS awaited
        FROM call_rows WHERE time >= {recent:DateTime64(6, 'UTC')}
        GROUP BY task_id HAVING awaited != ''
    ) GROUP BY awaited HAVING asked_at <= {due:DateTime64(6, 'UTC')}
) AS asked LEFT JOIN (
    SELECT assumeNotNull(continues) AS awaited, max(time) AS answered_at FROM call_rows
    WHERE time >= {recent:DateTime64(6, 'UTC')} AND continues IS NOT NULL GROUP BY awaited
) AS answered USING awaited
WHERE waiting > 1 OR answered_at < asked_at
"""

# The requests of abandoned tasks that a late call has answered, on any replica.
_ANSWERED_LATE = """
WITH new_calls AS (
    SELECT task_id, continues FROM call_rows WHERE ingested_at >= {arrived:DateTime64(6, 'UTC')})
SELECT DISTINCT awaits AS request FROM call_rows
PREWHERE time >= {since:DateTime64(6, 'UTC')} AND time IN (
    SELECT stopped_at FROM task_rows
    WHERE stopped_at >= {since:DateTime64(6, 'UTC')} AND revision = 0 AND ending = 'abandoned')
WHERE awaits IS NOT NULL AND (
    task_id IN (SELECT task_id FROM new_calls) OR awaits IN (SELECT continues FROM new_calls))
"""

# The last call of each task that made one of these requests. Also each call that answered one on
# another replica or after a restart, since such a call has a task id of its own.
_LAST_CALLS = """
SELECT task_id, max(time) AS last_time, argMax(id, (time, step)) AS last_id,
    argMax(ifNull(awaits, ''), (time, step)) AS awaited,
    min(time) AS first_time, ifNull(any(continues), '') AS taken_up,
    groupArrayIf(time, awaits IN {requests:Array(String)}) AS asked_at
FROM call_rows
WHERE time >= {since:DateTime64(6, 'UTC')} AND task_id IN (
    SELECT task_id FROM call_rows WHERE time >= {since:DateTime64(6, 'UTC')}
        AND (awaits IN {requests:Array(String)} OR continues IN {requests:Array(String)}))
GROUP BY task_id
"""

_DERIVED = """
SELECT task_id, stopped_at, max(retracted) AS is_retracted, max(revision) AS latest FROM task_rows
WHERE stopped_at >= {since:DateTime64(6, 'UTC')} AND task_id IN {among:Array(String)}
GROUP BY task_id, stopped_at
"""

Stop = tuple[str, datetime]


class Sweeper:
    """Looks only at what arrived or came due since the last sweep.

    SQL narrows that down to the few tool requests that may be unanswered. Only those are matched
    here, against a day of calls.
    """

    def __init__(self, store: Store, timeout: timedelta) -> None:
        self._store = store
        self._timeout = timeout
        self._marked_at: datetime | None = None
        self._arrived = self._due = self._latest_call = _BEGINNING
        self._arrivals: dict[str, Any] | None = None

    def run(self, now: datetime) -> None:
        store = self._store
        if self._marked_at is None:
            # Start from the last stored sweep, so that time spent stopped is covered too.
            mark = store.value("SELECT maxOrNull(swept_at) FROM sweeps")
            self._marked_at = datetime.fromisoformat(mark) if mark else _BEGINNING
            self._due = max(_BEGINNING, self._marked_at - self._timeout)
            self._arrived = max(_BEGINNING, self._due - _SLOWEST_INSERT)
        arrivals = store.rows(_ARRIVALS, arrived=self._arrived)[0]
        is_idle = arrivals == self._arrivals and self._due > self._latest_call
        if is_idle or not arrivals["count"]:
            return
        due = now - self._timeout
        recent = min(due, self._due, _time(arrivals["oldest_request"]) or due)
        since = max(_BEGINNING, recent - LOOKBACK)
        requests = self._suspect_requests(
            since=since, recent=recent, due=due, arrived=self._arrived
        )
        for start in range(0, len(requests), _REQUESTS_AT_ONCE):
            _abandon_or_retract(store, requests[start : start + _REQUESTS_AT_ONCE], since, due)
        self._due, self._arrivals = due, arrivals
        self._latest_call = max(self._latest_call, datetime.fromisoformat(arrivals["latest_call"]))
        self._arrived = datetime.fromisoformat(arrivals["newest"]) - _SLOWEST_INSERT
        if now - self._marked_at > _MARK_EVERY:
            store.insert_rows("sweeps", [{"swept_at": now}])
            self._marked_at = now

    def _suspect_requests(self, **times: datetime) -> list[str]:
        rows = self._store.rows(_UNANSWERED, **times) + self._store.rows(_ANSWERED_LATE, **times)
        return sorted({row["request"] for row in rows})


def _abandon_or_retract(store: Store, requests: list[str], since: datetime, due: datetime) -> None:
    """Abandon the tasks that still wait on these requests, and retract those that went on."""
    tasks = store.rows(_LAST_CALLS, requests=requests, since=since)
    asked = {(task["task_id"], _time(time)) for task in tasks for time in task["asked_at"]}
    open_calls = {stop: call for stop, call in _open_calls(tasks).items() if stop in asked}
    derived = store.rows_among(_DERIVED, {task_id for task_id, _ in asked}, since=since)
    abandoned = _stops([row for row in derived if row["latest"] == 0]) & asked
    handled = abandoned | _stops([row for row in derived if row["is_retracted"]])
    fresh = {stop: call for stop, call in open_calls.items() if stop[1] <= due}
    fresh = {stop: call for stop, call in fresh.items() if stop not in handled}
    calls = store.rows_among(
        "SELECT DISTINCT raw, time FROM events WHERE id IN {among:Array(String)}"
        " AND time BETWEEN {first:DateTime64(6, 'UTC')} AND {due:DateTime64(6, 'UTC')}",
        fresh.values(),
        first=min((time for _, time in fresh), default=due),
        due=due,
    )
    retractions = [_retraction(*stop) for stop in abandoned - open_calls.keys()]
    insert_events(store, [*map(_abandonment, calls), *retractions])


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _open_calls(loose_ends: list[dict[str, Any]]) -> dict[Stop, str]:
    """The id of each call that nothing continues. Identical requests are matched one to one."""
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
