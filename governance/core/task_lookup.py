"""Finds the task that one of a user's own ids names. `tasks ID` and reports follow these rules."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

from governance.core.store import Store
from sidecar.errors import InputError
from sidecar.ids import MIN_SHORT_ID, TaskKeys, conversation_key
from sidecar.keys import hash_key
from sidecar.settings import Settings

if TYPE_CHECKING:
    from sidecar.redaction import Redactor

IdKind = Literal["task", "response", "conversation", "trace"]

_AMONG = "IN {among:Array(String)}"
_NEWEST = "ORDER BY time DESC LIMIT 1000 BY key"
_IN_TASKS = (
    "SELECT COLUMN AS key, task_id, stopped_at AS time, kind = 'main' AS is_main FROM tasks"
    f" WHERE key {_AMONG} {_NEWEST}"
)
_IN_CALLS = (
    "SELECT COLUMN AS key, task_id, max(time) AS time, true AS is_main FROM calls"
    f" WHERE key {_AMONG} GROUP BY key, task_id {_NEWEST}"
)
_BEGAN = (
    "SELECT task_id, min(time - toIntervalMillisecond(ifNull(duration_ms, 0))) AS began"
    f" FROM call_rows WHERE task_id {_AMONG} GROUP BY task_id"
)
_CUSTOM_IDS = (
    "SELECT DISTINCT task_id FROM task_rows WHERE match(task_id, '[^0-9a-f]') LIMIT 100000"
)


class Sought(NamedTuple):
    keys: TaskKeys
    time: datetime
    """Of several tasks, the id means the one that was running then, or else had last stopped."""


@dataclass(frozen=True, slots=True)
class Match:
    task_id: str
    kind: IdKind


class _Candidate(NamedTuple):
    time: datetime
    task_id: str
    is_main: bool


def redactor_of(settings: Settings) -> "Redactor | None":
    """None for a command that reaches a shared store without its hash key."""
    from sidecar.redaction import Redactor  # Slow to import, and a listing needs none.

    with suppress(InputError):
        return Redactor(hash_key(settings))
    return None


def find_tasks(store: Store, settings: Settings, sought: Iterable[Sought]) -> dict[Sought, Match]:
    """What names no task is left out. The most exact reading of an id comes first."""
    left, found = set(sought), dict[Sought, Match]()
    readings: list[tuple[IdKind, str, str]] = [
        ("task", "plain", _IN_TASKS.replace("COLUMN", "task_id")),
        ("response", "response_key", _IN_CALLS.replace("COLUMN", "response_key")),
        ("conversation", "conversation_key", _IN_TASKS.replace("COLUMN", "conversation_id")),
        ("conversation", "conversation_key", _IN_CALLS.replace("COLUMN", "conversation_key")),
        ("conversation", "plain", _IN_TASKS.replace("COLUMN", "conversation_id")),
        ("trace", "plain", _IN_TASKS.replace("COLUMN", "trace_id")),
    ]
    for kind, field, sql in readings:
        candidates = _candidates(store, sql, {getattr(each.keys, field) for each in left})
        named = {each: them for each in left if (them := candidates.get(getattr(each.keys, field)))}
        found |= {each: Match(task_id, kind) for each, task_id in _chosen(store, named).items()}
        left -= named.keys()
    return found | _by_short_id(store, left) | _by_custom_id(store, settings, left)


def _candidates(store: Store, sql: str, keys: set[str]) -> dict[str, list[_Candidate]]:
    found = defaultdict(list)
    for row in store.rows_among(sql, keys - {""}):
        time = datetime.fromisoformat(row["time"])
        found[row["key"]].append(_Candidate(time, row["task_id"], bool(row["is_main"])))
    return found


def _chosen(store: Store, named: dict[Sought, list[_Candidate]]) -> dict[Sought, str]:
    around = {each: _around(candidates, each.time) for each, candidates in named.items()}
    rows = store.rows_among(_BEGAN, {after for before, after in around.values() if before != after})
    began = {row["task_id"]: datetime.fromisoformat(row["began"]) for row in rows}
    return {
        each: after if after in began and began[after] < each.time else before
        for each, (before, after) in around.items()
    }


def _around(candidates: Sequence[_Candidate], time: datetime) -> tuple[str, str]:
    """The last task that had stopped by then, and the next. Either stands in for a missing one."""
    ordered = sorted([each for each in candidates if each.is_main] or candidates)
    stopped = sum(each.time <= time for each in ordered)
    return ordered[max(stopped - 1, 0)].task_id, ordered[min(stopped, len(ordered) - 1)].task_id


def _by_short_id(store: Store, sought: set[Sought]) -> dict[Sought, Match]:
    sql = _IN_TASKS.replace("COLUMN", f"left(task_id, {MIN_SHORT_ID})")
    usable = [each for each in sought if len(each.keys.plain) >= MIN_SHORT_ID]
    candidates = _candidates(store, sql, {each.keys.plain[:MIN_SHORT_ID] for each in usable})
    found = {}
    for each in usable:
        alike = candidates.get(each.keys.plain[:MIN_SHORT_ID], [])
        ids = {other.task_id for other in alike if other.task_id.startswith(each.keys.plain)}
        if len(ids) == 1:
            found[each] = Match(ids.pop(), "task")
    return found


def _by_custom_id(store: Store, settings: Settings, sought: set[Sought]) -> dict[Sought, Match]:
    """A program that posts observations can choose ids that aren't hex, and those were hashed."""
    if not (sought and (rows := store.rows(_CUSTOM_IDS)) and (redactor := redactor_of(settings))):
        return {}
    ids = {conversation_key(redactor, row["task_id"]): row["task_id"] for row in rows}
    return {
        each: Match(ids[each.keys.conversation_key], "task")
        for each in sought
        if each.keys.conversation_key in ids
    }
