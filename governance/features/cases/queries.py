"""Reading cases and their tasks from the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from governance.core.errors import only_match
from governance.core.store import Store
from governance.features.alerts.incidents import IncidentRecord
from governance.features.cases.events import CaseSnapshot
from sidecar.errors import InputError
from sidecar.events import stable_id

SHORT_ID = 8
MEMBER_VIEWS = {"escalation": "flags", "complaint": "complaints"}
"""Where the tasks are, for the sources whose tasks join by their pattern."""
_JOINED = """(
    SELECT {id:String} AS case_id, task_id, max(own_time) AS time, max(own_revision) AS revision,
        max(is_kept) + has({examples:Array(String)}, task_id) AS content_kept
    FROM (
        SELECT task_id, time AS own_time, revision AS own_revision, content_kept AS is_kept
        FROM flags WHERE case_id IN {joined:Array(String)}
        UNION ALL SELECT arrayJoin({examples:Array(String)}), toDateTime64(0, 3, 'UTC'), 0, true
    ) GROUP BY task_id
)"""
"""The tasks of an alert's case: its examples, which rank first, and its escalations' tasks."""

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


def incident_case_id(incident: IncidentRecord) -> str:
    """Derived from the incident's first facts, so that a recurrence finds the same case."""
    first = incident.decisions[0].body
    lead = first["shifts"][0] if first["shifts"] else {}
    slice_ = (lead.get(name) for name in ("metric", "direction", "category"))
    return stable_id("incident", first["kind"], first["agent"], *slice_)


def _members(record: CaseRecord) -> tuple[str | None, dict[str, Any]]:
    """The view that holds a case's tasks, unless it lists them itself, and its parameters."""
    case = record.snapshot
    if case.joined:
        return _JOINED, {"id": record.id, "joined": case.joined, "examples": case.task_ids}
    return MEMBER_VIEWS.get(case.source), {"id": record.id}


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
    for record in (each for each in records if each.snapshot.joined):
        sql = f"SELECT count() AS tasks, max(time) AS latest FROM {_JOINED}"
        (row,) = store.rows(sql, **_members(record)[1])
        sizes[record.id] = Size(row["tasks"], datetime.fromisoformat(row["latest"]))
    return sizes


def members_of(
    store: Store, record: CaseRecord, limit: int, offset: int = 0
) -> tuple[list[Member], Size]:
    """Those with a transcript first, and then the newest."""
    view, parameters = _members(record)
    if not view:
        ids = record.snapshot.task_ids
        return [Member(each) for each in ids[offset : offset + limit]], Size(len(ids))
    rows = store.rows(
        "SELECT task_id, time, revision, count() OVER () AS tasks, max(time) OVER () AS latest"
        f" FROM {view} WHERE case_id = {{id:String}} ORDER BY content_kept DESC, time DESC, task_id"
        f" LIMIT {limit} OFFSET {offset}",
        **parameters,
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
    view, parameters = _members(record)
    if view:
        rows = store.rows(
            f"SELECT task_id, time, revision FROM {view} WHERE case_id = {{id:String}}"
            " AND startsWith(task_id, {task:String}) ORDER BY task_id LIMIT 2",
            task=id_prefix,
            **parameters,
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
    view, parameters = _members(record)
    if view:
        sql = f"SELECT task_id FROM {view} WHERE case_id = {{id:String}}"
        sql += " AND task_id IN {among:Array(String)}"
        whole = {row["task_id"] for row in store.rows_among(sql, names, **parameters)}
    return whole | {member_named(store, record, name).task_id for name in set(names) - whole}
