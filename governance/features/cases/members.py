"""Which tasks a case holds: those of its pattern and its joined cases, less those split off."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from governance.core.store import Store
from governance.features.cases.events import CaseSnapshot, Likeness
from governance.features.cases.queries import SHORT_ID, CaseRecord, followers_of
from sidecar.errors import InputError

MEMBER_VIEWS = {"escalation": "flags", "complaint": "complaints"}
"""Where the tasks are, for the sources whose tasks join by their pattern."""
IS_COVERED = "(case_id, rule, is_high_risk) IN (SELECT * FROM case_covers)"

_COLUMNS = "task_id, time, revision, content_kept, pattern, rule, is_high_risk"
_OF_PATTERNS = """
SELECT task_id, time, toUInt64(revision) AS revision, toUInt8(content_kept) AS content_kept,
    case_id AS pattern, rule, is_high_risk FROM VIEW WHERE case_id IN {VIEW:Array(String)}
"""
_LISTED = """
SELECT arrayJoin({listed:Array(String)}) AS task_id, toDateTime64(0, 3, 'UTC') AS time,
    toUInt64(0) AS revision, toUInt8(1) AS content_kept, '' AS pattern, '' AS rule,
    false AS is_high_risk
"""
# An alert's examples rank first.
_COMBINED = """(
    SELECT task_id, time, revision, pattern, rule, is_high_risk,
        content_kept + has({examples:Array(String)}, task_id) AS content_kept
    FROM (PARTS) WHERE task_id NOT IN {moved:Array(String)}
    ORDER BY time DESC, pattern LIMIT 1 BY task_id
)"""


@dataclass(frozen=True)
class Size:
    tasks: int = 0
    last_seen_at: datetime | None = None
    covered: int = 0


@dataclass(frozen=True)
class Member:
    task_id: str
    stopped_at: datetime | None = None
    """Where it is known, the task is found by its key."""
    likeness: Likeness | None = None
    """None for a task that its case lists by id."""


class Kind(NamedTuple):
    """The tasks of a case that are alike."""

    likeness: Likeness
    tasks: int
    newest_task_id: str


def view_of(case: CaseSnapshot) -> str | None:
    return None if case.split_from else MEMBER_VIEWS.get(case.source)


def _is_combined(case: CaseSnapshot) -> bool:
    return bool(case.joined or case.splits)


def _members(store: Store, record: CaseRecord) -> tuple[str | None, dict[str, Any]]:
    """A subquery for a case's tasks, unless it lists them all itself, and its parameters."""
    case = record.snapshot
    if not _is_combined(case):
        view = view_of(case)
        return view and f"({_OF_PATTERNS.replace('VIEW', view)})", {view or "": [record.id]}
    group = {each.id: each.snapshot for each in (record, *followers_of(store, record))}
    patterns = {
        view: ids
        for view in MEMBER_VIEWS.values()
        if (ids := [key for key, each in group.items() if view_of(each) == view])
    }
    splits = (split for each in group.values() for split in each.splits)
    parts = [_LISTED, *(_OF_PATTERNS.replace("VIEW", view) for view in patterns)]
    return _COMBINED.replace("PARTS", " UNION ALL ".join(parts)), patterns | {
        "examples": case.task_ids,
        "listed": [task_id for each in group.values() for task_id in each.task_ids],
        "moved": [i for split in splits if split.case_id not in group for i in split.task_ids],
    }


def member_ids_sql(store: Store, record: CaseRecord) -> tuple[str, dict[str, Any]]:
    """What follows `task_id IN` for a case's tasks, and its parameters."""
    members, parameters = _members(store, record)
    if members:
        return f"(SELECT task_id FROM {members})", parameters
    return "{listed:Array(String)}", {"listed": record.snapshot.task_ids}


def _likeness(row: dict[str, Any]) -> Likeness:
    return Likeness(row["pattern"], row["rule"], row["is_high_risk"])


def _member(row: dict[str, Any]) -> Member:
    stopped_at = datetime.fromisoformat(row["time"]) if row["revision"] else None
    return Member(row["task_id"], stopped_at, _likeness(row) if row["pattern"] else None)


def _size(row: dict[str, Any], covered: int = 0) -> Size:
    latest = datetime.fromisoformat(row["latest"])
    return Size(row["tasks"], latest if latest.timestamp() else None, covered)


def _covered(store: Store, record: CaseRecord) -> int:
    covers = {cover.likeness for cover in record.snapshot.covers}
    return sum(k.tasks for k in kinds_of(store, record) if k.likeness in covers) if covers else 0


def sizes_of(store: Store, records: Sequence[CaseRecord]) -> dict[str, Size]:
    sizes = {record.id: Size(len(record.snapshot.task_ids)) for record in records}
    simple = [each for each in records if not _is_combined(each.snapshot)]
    covering = any(each.snapshot.covers for each in simple)
    for view in MEMBER_VIEWS.values():
        rows = store.rows_among(
            "SELECT case_id, count() AS tasks, max(time) AS latest,"
            f" countIf({IS_COVERED if covering else 0}) AS covered FROM {view}"
            " WHERE case_id IN {among:Array(String)} GROUP BY case_id",
            [each.id for each in simple if view_of(each.snapshot) == view],
        )
        sizes |= {row["case_id"]: _size(row, row["covered"]) for row in rows}
    for record in (each for each in records if _is_combined(each.snapshot)):
        members, parameters = _members(store, record)
        sql = f"SELECT count() AS tasks, max(time) AS latest FROM {members}"
        sizes[record.id] = _size(store.rows(sql, **parameters)[0], _covered(store, record))
    return sizes


def kinds_of(store: Store, record: CaseRecord, task_ids: Sequence[str] | None = None) -> list[Kind]:
    """Of the tasks that joined by their pattern, or of those among `task_ids`."""
    members, parameters = _members(store, record)
    if not members:
        return []
    among = "task_id IN {named:Array(String)}" if task_ids else "1"
    rows = store.rows(
        "SELECT pattern, rule, is_high_risk, count() AS tasks, argMax(task_id, time) AS newest"
        f" FROM {members} WHERE pattern != '' AND {among}"
        " GROUP BY pattern, rule, is_high_risk ORDER BY tasks DESC, pattern, rule",
        named=list(task_ids or ()),
        **parameters,
    )
    return [Kind(_likeness(row), row["tasks"], row["newest"]) for row in rows]


def watched_tasks(store: Store, record: CaseRecord, size: Size, covers: set[Likeness]) -> int:
    """The tasks of its own pattern that no false flag covers. One more is a recurrence."""
    case = record.snapshot
    if not view_of(case) or not (covers or _is_combined(case)):
        return size.tasks
    alone = case.model_copy(update={"joined": [], "splits": []})
    kinds = kinds_of(store, CaseRecord(record.id, record.revision, record.updated_at, alone))
    return sum(kind.tasks for kind in kinds if kind.likeness not in covers)


def members_of(
    store: Store, record: CaseRecord, limit: int, offset: int = 0
) -> tuple[list[Member], Size]:
    """Those with a transcript first, and then the newest. Covered tasks come after the others."""
    members, parameters = _members(store, record)
    if not members:
        ids = record.snapshot.task_ids
        return [Member(each) for each in ids[offset : offset + limit]], Size(len(ids))
    is_covered = IS_COVERED.replace("case_id", "pattern") if record.snapshot.covers else "false"
    rows = store.rows(
        f"SELECT {_COLUMNS}, {is_covered} AS is_covered, count() OVER () AS tasks,"
        " max(time) OVER () AS latest, countIf(is_covered) OVER () AS covered"
        f" FROM {members} ORDER BY is_covered, content_kept DESC, time DESC, task_id"
        f" LIMIT {limit} OFFSET {offset}",
        **parameters,
    )
    if not rows:
        return [], sizes_of(store, [record])[record.id]
    return [_member(row) for row in rows], _size(rows[0], rows[0]["covered"])


def member_named(store: Store, record: CaseRecord, id_prefix: str) -> Member:
    found = [Member(each) for each in record.snapshot.task_ids if each.startswith(id_prefix)]
    members, parameters = _members(store, record)
    if members:
        rows = store.rows(
            f"SELECT {_COLUMNS} FROM {members} WHERE startsWith(task_id, {{task:String}})"
            " ORDER BY task_id LIMIT 2",
            task=id_prefix,
            **parameters,
        )
        found = [_member(row) for row in rows]
    found = [each for each in found if each.task_id == id_prefix] or found
    if len(found) != 1:
        how_many = "several tasks" if found else "no task"
        raise InputError(f"case {record.id[:SHORT_ID]} has {how_many} named {id_prefix}")
    return found[0]


def whole_task_ids(store: Store, record: CaseRecord, names: Sequence[str]) -> set[str]:
    """Each name must be the id of one of the case's tasks, or a unique prefix of it."""
    whole = set(names) & set(record.snapshot.task_ids)
    members, parameters = _members(store, record)
    if members:
        sql = f"SELECT task_id FROM {members} WHERE task_id IN {{among:Array(String)}}"
        whole = {row["task_id"] for row in store.rows_among(sql, names, **parameters)}
    return whole | {member_named(store, record, name).task_id for name in set(names) - whole}
