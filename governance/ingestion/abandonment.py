"""Derives `abandoned`: a model asked for a tool, and no call anywhere followed in time.

Only the consumer side sees every replica's calls, so only it can tell. Event ids are
deterministic, so a sweep can run twice, or on two machines. Where the call may have been lost on
our side, the ending is `unknown`.
"""

import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from governance.core.store import Store
from governance.ingestion.gaps import Gap, arrived_gaps, gaps_after
from governance.ingestion.ingest import insert_events
from sidecar.events import Event, ModelCall, TaskLabels, TaskRecord, TaskRetracted, new_event
from sidecar.partial_history import LOST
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
    minOrNullIf(time, awaits IS NOT NULL) AS oldest_request, count(continues) AS continuing,
    now64(3, 'UTC') AS clock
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
    WHERE stopped_at >= {since:DateTime64(6, 'UTC')} AND revision = 0)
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

# The calls that continue one which nobody recorded, with the earlier requests in their histories.
_AFTER_UNSEEN_CALLS = """
SELECT DISTINCT task_id, time, JSONExtract(raw, 'body', 'repeats', 'Array(String)') AS repeats
FROM events WHERE time >= {since:DateTime64(6, 'UTC')} AND (time, id) IN (
    SELECT time, id FROM call_rows
    WHERE time >= {since:DateTime64(6, 'UTC')} AND ingested_at >= {arrived:DateTime64(6, 'UTC')}
        AND continues IS NOT NULL AND continues NOT IN (
            SELECT awaits FROM call_rows WHERE time >= {since:DateTime64(6, 'UTC')} AND awaits IN (
                SELECT continues FROM call_rows WHERE time >= {since:DateTime64(6, 'UTC')})))
ORDER BY time
"""

# The requests of the tasks that were abandoned in this time.
_ABANDONED = """
SELECT DISTINCT awaits AS request FROM call_rows
WHERE time BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')}
    AND awaits IS NOT NULL AND (time, task_id) IN (
    SELECT stopped_at, task_id FROM tasks WHERE revision = 0 AND ending = 'abandoned'
        AND stopped_at BETWEEN {since:DateTime64(6, 'UTC')} AND {until:DateTime64(6, 'UTC')})
"""

_DERIVED = """
SELECT task_id, stopped_at, max(retracted) AS is_retracted, max(revision) AS latest,
    max(ending = 'unknown') AS is_unknown
FROM task_rows
WHERE stopped_at >= {since:DateTime64(6, 'UTC')} AND task_id IN {among:Array(String)}
GROUP BY task_id, stopped_at
"""

_CALLS = """
SELECT DISTINCT raw, time FROM events WHERE id IN {among:Array(String)}
    AND time BETWEEN {first:DateTime64(6, 'UTC')} AND {due:DateTime64(6, 'UTC')}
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
        self._gaps_arrived = _BEGINNING
        self._known_gaps: set[Gap] = set()

    def run(self, now: datetime) -> None:
        store, marked_at = self._store, self._marked_at or self._resume()
        arrivals = store.rows(_ARRIVALS, arrived=self._arrived)[0]
        clock = datetime.fromisoformat(arrivals.pop("clock"))
        if max(marked_at - _SLOWEST_INSERT, self._arrived) > clock:
            # The clock was ahead. Its mark would hide all that arrives until that time.
            store.command("TRUNCATE TABLE sweeps")
            marked_at = self._resume()
            arrivals = store.rows(_ARRIVALS, arrived=self._arrived)[0]
            del arrivals["clock"]
        due = now - self._timeout
        self._correct_for_new_gaps(clock, due)
        is_idle = arrivals == self._arrivals and self._due > self._latest_call
        if is_idle or not arrivals["count"]:
            return
        recent = min(due, self._due, _time(arrivals["oldest_request"]) or due)
        since = max(_BEGINNING, recent - LOOKBACK)
        times = {"since": since, "recent": recent, "due": due, "arrived": self._arrived}
        rows = store.rows(_UNANSWERED, **times) + store.rows(_ANSWERED_LATE, **times)
        requests = {row["request"] for row in rows}
        for row in store.rows(_AFTER_UNSEEN_CALLS, **times) if arrivals["continuing"] else ():
            requests.update(row["repeats"])
        self._settle(sorted(requests), since, due)
        self._due, self._arrivals = due, arrivals
        self._latest_call = max(self._latest_call, datetime.fromisoformat(arrivals["latest_call"]))
        self._arrived = min(clock, datetime.fromisoformat(arrivals["newest"])) - _SLOWEST_INSERT
        if now - marked_at > _MARK_EVERY:
            self._marked_at = min(now, clock)
            store.insert_rows("sweeps", [{"swept_at": self._marked_at}])

    def _resume(self) -> datetime:
        """Start from the last stored sweep, so that time spent stopped is covered too."""
        self._marked_at = _time(self._store.value("SELECT maxOrNull(swept_at) FROM sweeps"))
        self._marked_at = self._marked_at or _BEGINNING
        self._due = max(_BEGINNING, self._marked_at - self._timeout)
        self._arrived = self._gaps_arrived = max(_BEGINNING, self._due - _SLOWEST_INSERT)
        self._latest_call, self._arrivals = _BEGINNING, None
        return self._marked_at

    def _correct_for_new_gaps(self, clock: datetime, due: datetime) -> None:
        """Word of a gap can come after its tasks were abandoned, as from a spool that was full."""
        gaps = set(arrived_gaps(self._store, self._gaps_arrived))
        if new := gaps - self._known_gaps:
            since = min(gap.since for gap in new) - self._timeout
            rows = self._store.rows(_ABANDONED, since=since, until=max(gap.until for gap in new))
            self._settle([row["request"] for row in rows], since - LOOKBACK, due)
        self._known_gaps, self._gaps_arrived = gaps, clock - _SLOWEST_INSERT

    def _settle(self, requests: list[str], since: datetime, due: datetime) -> None:
        for start in range(0, len(requests), _REQUESTS_AT_ONCE):
            self._abandon_or_retract(requests[start : start + _REQUESTS_AT_ONCE], since, due)

    def _abandon_or_retract(self, requests: list[str], since: datetime, due: datetime) -> None:
        """End the tasks that still wait on these requests, and retract those that went on."""
        store = self._store
        tasks = store.rows(_LAST_CALLS, requests=requests, since=since)
        asked = {(task["task_id"], _time(time)) for task in tasks for time in task["asked_at"]}
        resuming = store.rows(_AFTER_UNSEEN_CALLS, since=since, arrived=_BEGINNING)
        open_calls = {s: call for s, call in _open_calls(tasks, resuming).items() if s in asked}
        derived = store.rows_among(_DERIVED, {task_id for task_id, _ in asked}, since=since)
        ended = _stops([row for row in derived if row["latest"] == 0]) & asked
        final = _stops([row for row in derived if row["is_retracted"] or row["is_unknown"]])
        late = {stop: call for stop, call in open_calls.items() if stop[1] <= due}
        late = {stop: call for stop, call in late.items() if stop not in final}
        events = [_retraction(*stop) for stop in ended - open_calls.keys()]
        if late:
            first = min(time for _, time in late)
            gaps = gaps_after(store, first)
            for row in store.rows_among(_CALLS, late.values(), first=first, due=due):
                call = ModelCall.model_validate(json.loads(row["raw"])["body"])
                time = datetime.fromisoformat(row["time"])
                is_lost = any(gap.may_hide_next(call, time, self._timeout) for gap in gaps)
                if is_lost or (call.task_id, time) not in ended:
                    events.append(_derived_stop(call, time, is_lost=is_lost))
        insert_events(store, events)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _open_calls(
    loose_ends: list[dict[str, Any]], resuming: list[dict[str, Any]]
) -> dict[Stop, str]:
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
    for row in resuming:
        before = (each for key in row["repeats"] for each in reversed(waiting.get(key, ())))
        if resumed := next((each for each in before if each["last_time"] < row["time"]), None):
            waiting[resumed["awaited"]].remove(resumed)
    return {
        (row["task_id"], datetime.fromisoformat(row["last_time"])): row["last_id"]
        for rows in waiting.values()
        for row in rows
    }


def _stops(rows: list[dict[str, Any]]) -> set[Stop]:
    return {(row["task_id"], datetime.fromisoformat(row["stopped_at"])) for row in rows}


def _derived_stop(call: ModelCall, stopped_at: datetime, *, is_lost: bool) -> Event[Any]:
    """Both endings have one id and key, so `unknown` replaces an `abandoned` derived before."""
    record = TaskRecord(
        **{name: getattr(call, name) for name in TaskLabels.model_fields},
        **dict(call.progress or {}),
        **(LOST if is_lost else {"ending": Ending.ABANDONED}),
        stopped_at=stopped_at,
        # Below any revision that a producer gives, which marks the record as derived.
        revision=0,
    )
    return new_event(record, stopped_at, call.task_id, "abandoned", stopped_at.timestamp())


def _retraction(task_id: str, stopped_at: datetime) -> Event[Any]:
    body = TaskRetracted(task_id=task_id, stopped_at=stopped_at, revision=1)
    return new_event(body, stopped_at, task_id, "abandoned", stopped_at.timestamp())
