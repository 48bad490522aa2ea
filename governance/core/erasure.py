"""Removes a subject's content from the store, down to the bytes on its disk, and keeps it out."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from pydantic import Field

from governance.core.decisions import DecisionBody
from governance.core.store import Store
from governance.core.store.damage import detached_parts
from sidecar.events import Content
from sidecar.events.observations import Id

_CLEANUP_SECONDS = 30
_CLOCK_SKEW = timedelta(minutes=5)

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
    """Erases a subject's content so far. What is recorded later is new data."""

    type: ClassVar[str] = "decision.subject_forgotten"

    subject: Id = Field(description="The keyed hash, never the name.")
    later_times: list[int] = Field(
        [], description="Of its records that were dated after this, in milliseconds since 1970."
    )


@dataclass(frozen=True, slots=True)
class Erasure:
    latest: datetime
    later_times: frozenset[int]

    def covers_task(self, stopped_at: datetime) -> bool:
        return stopped_at <= self.latest or _milliseconds(stopped_at) in self.later_times

    def covers(self, content: Content) -> bool:
        """Whether this was there to be forgotten. A log can date a task in the future."""
        if self.covers_task(content.time):
            return True
        if content.recorded_at:
            return content.recorded_at <= self.latest
        # Version 0.1.0 didn't say when it recorded something, and no new task is still to come.
        return content.time > datetime.now(UTC) + _CLOCK_SKEW


def erasures(store: Store) -> dict[str, Erasure]:
    """By subject, so that redelivery brings nothing back."""
    rows = store.rows(
        "SELECT JSONExtractString(raw, 'body', 'subject') AS subject, max(time) AS latest,"
        " groupArrayArray(JSONExtract(raw, 'body', 'later_times', 'Array(Int64)')) AS later"
        " FROM decision_rows WHERE type = {type:String} GROUP BY subject",
        type=SubjectForgotten.type,
    )
    return {
        row["subject"]: Erasure(datetime.fromisoformat(row["latest"]), frozenset(row["later"]))
        for row in rows
    }


def forgetting(store: Store, subject: str) -> SubjectForgotten:
    """The decision to forget what the store has of a subject, or had: events outlast content."""
    future = "SELECT time FROM {} WHERE time > {{now:DateTime64(6, 'UTC')}}"
    future += " AND subject = {{subject:String}}"
    stops = future.format("events") + " AND type IN ('task_stop', 'task_escalated')"
    rows = store.rows(
        "SELECT DISTINCT toUnixTimestamp64Milli(time) AS later"
        f" FROM ({stops} UNION ALL {future.format('content')}) ORDER BY later",
        now=datetime.now(UTC),
        subject=subject,
    )
    return SubjectForgotten(subject=subject, later_times=[row["later"] for row in rows])


def _milliseconds(time: datetime) -> int:
    return (time - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)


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
    is_any_detached = any(part.table in _HOLDS_SUBJECT for part in detached_parts(store))
    return erased, is_off_disk and not is_any_detached


def erase_comments(store: Store) -> int:
    """Remove the comments on forgotten subjects' tasks, however late they came. Say how many."""
    forgotten = erasures(store)
    ids = sorted(
        {
            row["comment_id"]
            for row in store.rows_among(_COMMENTS, forgotten)
            if forgotten[row["subject"]].covers_task(datetime.fromisoformat(row["stopped_at"]))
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
