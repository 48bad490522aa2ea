"""Reading cases and their tasks from the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from governance.core.errors import only_match
from governance.core.store import Store
from governance.features.cases.events import CaseSnapshot
from sidecar.errors import InputError

SHORT_ID = 8
MEMBER_VIEWS = {"escalation": "flags", "complaint": "complaints"}
"""Where the tasks are, for the sources whose tasks join by their pattern."""

_SELECT = "SELECT case_id, revision, updated_at, standing FROM cases WHERE "


@dataclass(frozen=True)
class CaseRecord:
    id: str
    revision: int
    updated_at: datetime
    snapshot: CaseSnapshot


@dataclass(frozen=True)
class Size:
    tasks: int = 0
    last_seen_at: datetime | None = None


@dataclass(frozen=True)
class Member:
    task_id: str
    stopped_at: datetime | None = None
    """Where it is known, the task is found by its key."""


def _record(row: dict[str, Any]) -> CaseRecord:
    snapshot = CaseSnapshot.model_validate_json(row["standing"])
    updated_at = datetime.fromisoformat(row["updated_at"])
    return CaseRecord(row["case_id"], row["revision"], updated_at, snapshot)


def records_of(store: Store, case_ids: Iterable[str]) -> dict[str, CaseRecord]:
    rows = store.rows_among(_SELECT + "case_id IN {among:Array(String)}", case_ids)
    return {row["case_id"]: _record(row) for row in rows}


def find_case(store: Store, id_prefix: str) -> CaseRecord:
    rows = store.rows(_SELECT + "startsWith(case_id, {id:String}) LIMIT 2", id=id_prefix)
    return _record(only_match(rows, "case", id_prefix))


def sizes_of(store: Store, records: Sequence[CaseRecord]) -> dict[str, Size]:
    sizes = {record.id: Size(len(record.snapshot.task_ids)) for record in records}
    for source, view in MEMBER_VIEWS.items():
        rows = store.rows_among(
            f"SELECT case_id, count() AS tasks, max(time) AS latest FROM {view}"
            " WHERE case_id IN {among:Array(String)} GROUP BY case_id",
            [record.id for record in records if record.snapshot.source == source],
        )
        sizes |= {
            row["case_id"]: Size(row["tasks"], datetime.fromisoformat(row["latest"]))
            for row in rows
        }
    return sizes


def members_of(
    store: Store, record: CaseRecord, limit: int, offset: int = 0
) -> tuple[list[Member], Size]:
    """Those with a transcript first, and then the newest."""
    if not (view := MEMBER_VIEWS.get(record.snapshot.source)):
        ids = record.snapshot.task_ids
        return [Member(each) for each in ids[offset : offset + limit]], Size(len(ids))
    rows = store.rows(
        "SELECT task_id, time, revision, count() OVER () AS tasks, max(time) OVER () AS latest"
        f" FROM {view} WHERE case_id = {{id:String}} ORDER BY content_kept DESC, time DESC, task_id"
        f" LIMIT {limit} OFFSET {offset}",
        id=record.id,
    )
    if not rows:
        return [], sizes_of(store, [record])[record.id]
    members = [
        Member(row["task_id"], datetime.fromisoformat(row["time"]) if row["revision"] else None)
        for row in rows
    ]
    return members, Size(rows[0]["tasks"], datetime.fromisoformat(rows[0]["latest"]))


def member_named(store: Store, record: CaseRecord, id_prefix: str) -> Member:
    found = [Member(each) for each in record.snapshot.task_ids if each.startswith(id_prefix)]
    if view := MEMBER_VIEWS.get(record.snapshot.source):
        rows = store.rows(
            f"SELECT task_id, time, revision FROM {view} WHERE case_id = {{id:String}}"
            " AND startsWith(task_id, {task:String}) ORDER BY task_id LIMIT 2",
            id=record.id,
            task=id_prefix,
        )
        found = [
            Member(row["task_id"], datetime.fromisoformat(row["time"]) if row["revision"] else None)
            for row in rows
        ]
    found = [each for each in found if each.task_id == id_prefix] or found
    if len(found) != 1:
        how_many = "several tasks" if found else "no task"
        raise InputError(f"case {record.id[:SHORT_ID]} has {how_many} named {id_prefix}")
    return found[0]


def whole_task_ids(store: Store, record: CaseRecord, names: Sequence[str]) -> set[str]:
    """Each name must be the id of one of the case's tasks, or a unique prefix of it."""
    whole = set(names) & set(record.snapshot.task_ids)
    if view := MEMBER_VIEWS.get(record.snapshot.source):
        sql = f"SELECT task_id FROM {view} WHERE case_id = {{id:String}}"
        sql += " AND task_id IN {among:Array(String)}"
        whole = {row["task_id"] for row in store.rows_among(sql, names, id=record.id)}
    return whole | {member_named(store, record, name).task_id for name in set(names) - whole}
