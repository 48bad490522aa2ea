"""Removes a subject's content from the store, down to the bytes on its disk, and keeps it out."""

import time
from datetime import datetime
from typing import ClassVar

from pydantic import Field

from governance.core.decisions import DecisionBody
from governance.core.store import Store
from sidecar.events.observations import Id

_CLEANUP_SECONDS = 30

_HOLDS_SUBJECT = {
    "content": "subject = {subject:String}",
    "held_content": "subject = {subject:String}",
    "dead_letters": "position(tryBase64Decode(payload_base64), {subject:String}) > 0",
}
# A comment can't carry a subject, since its report may come before its task.
_COMMENTS = """
SELECT DISTINCT comment_id, subject, stopped_at FROM (
    SELECT task_id, subject, stopped_at FROM task_rows
    WHERE task_id IN (SELECT task_id FROM report_rows WHERE comment_id != '')
        AND subject IN {among:Array(String)}
) AS tasks JOIN (
    SELECT task_id, comment_id FROM current_reports
    WHERE comment_id IN (SELECT owner_id FROM content WHERE kind = 'comment')
) AS reports USING task_id
"""
_COMMENTS_AT_ONCE = 2000


class SubjectForgotten(DecisionBody):
    """Erases a subject's content up to this decision's time. Later content is new data."""

    type: ClassVar[str] = "decision.subject_forgotten"

    subject: Id = Field(description="The keyed hash, never the name.")


def erasures(store: Store) -> dict[str, datetime]:
    """When each forgotten subject was last forgotten, so that redelivery brings nothing back."""
    rows = store.rows(
        "SELECT JSONExtractString(raw, 'body', 'subject') AS subject, max(time) AS latest"
        " FROM decision_rows WHERE type = {type:String} GROUP BY subject",
        type=SubjectForgotten.type,
    )
    return {row["subject"]: datetime.fromisoformat(row["latest"]) for row in rows}


def erase_from_store(store: Store, subject: str) -> tuple[dict[str, int], bool]:
    """Return how many records went from each table, and whether their old parts went too."""
    erased, is_off_disk = {}, True
    for table, condition in _HOLDS_SUBJECT.items():
        count = f"SELECT uniqExact(id) FROM {table} WHERE {condition}"
        erased[table] = store.value(count, subject=subject)
        if erased[table]:
            # A mutation, since DELETE FROM only hides rows.
            store.command(
                f"ALTER TABLE {table} DELETE WHERE {condition} SETTINGS mutations_sync = 2",
                subject=subject,
            )
        is_off_disk &= _remove_old_parts(store, table)
    return erased, is_off_disk


def erase_comments(store: Store) -> int:
    """Remove the comments on forgotten subjects' tasks, however late they came. Say how many."""
    forgotten = erasures(store)
    ids = sorted(
        {
            row["comment_id"]
            for row in store.rows_among(_COMMENTS, forgotten)
            if datetime.fromisoformat(row["stopped_at"]) <= forgotten[row["subject"]]
        }
    )
    for start in range(0, len(ids), _COMMENTS_AT_ONCE):
        store.command(
            "ALTER TABLE content DELETE WHERE owner_id IN {ids:Array(String)} AND kind = 'comment'"
            " SETTINGS mutations_sync = 2",
            ids=ids[start : start + _COMMENTS_AT_ONCE],
        )
        _remove_old_parts(store, "content")
    return len(ids)


def _remove_old_parts(store: Store, table: str) -> bool:
    """Deleted rows stay in the parts that a mutation or a merge replaced."""
    parts = "SELECT name FROM system.parts WHERE database = currentDatabase()"
    # Naming `_state` also lists the parts that are being deleted.
    parts += f" AND table = '{table}' AND _state != 'Active'"
    stale = {row["name"] for row in store.rows(parts)}
    if not stale:
        return True
    deadline = time.monotonic() + _CLEANUP_SECONDS
    store.command(f"ALTER TABLE {table} MODIFY SETTING old_parts_lifetime = 0")
    try:
        while stale and time.monotonic() < deadline:
            # Dropping a partition runs the cleanup at once, and no record is from 1900.
            store.command(f"ALTER TABLE {table} DROP PARTITION ID '190001'")
            time.sleep(0.05)
            stale &= {row["name"] for row in store.rows(parts)}
    finally:
        store.command(f"ALTER TABLE {table} MODIFY SETTING old_parts_lifetime = 10")
    return not stale
