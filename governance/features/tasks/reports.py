"""What users reported of their tasks, and the reports that have found no task."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import Field

from governance.core.operation import Answer
from governance.core.store import Store
from governance.ingestion.reports import WAIT_DAYS
from sidecar.capture.warnings import CaptureWarning
from sidecar.delivery.recent_counts import WINDOW_SECONDS
from sidecar.text import counted

_SHOWN = 5
_LATE_SECONDS = 120
"""A report that comes just before its task is no sign of a fault."""

_COMMENTS = """
SELECT JSONExtractString(raw, 'body', 'text') AS text FROM content FINAL
WHERE kind = 'comment' AND version = 1
    AND owner_id IN (SELECT comment_id FROM current_reports WHERE task_id = {id:String})
ORDER BY time
"""
_UNMATCHED = """
FROM current_reports WHERE SCOPE AND task_id NOT IN (
    SELECT task_id FROM task_rows WHERE task_id IN (SELECT task_id FROM report_rows WHERE SCOPE))
"""


class UnmatchedReport(Answer):
    time: datetime
    given_id: str | None = Field(description="Null unless it is hex: only its hash is kept.")
    feedback: str | None
    outcome: str | None


def task_comments(store: Store, task_id: str) -> list[str]:
    """Redacted, and oldest first."""
    return [row["text"] for row in store.rows(_COMMENTS, id=task_id)]


def unmatched_reports(store: Store) -> tuple[int, list[UnmatchedReport]]:
    """How many there are, and the newest."""
    rows = store.rows(
        "SELECT time, nullIf(task_id, conversation_key) AS shown_id, feedback, outcome,"
        f" count() OVER () AS total {_UNMATCHED.replace('SCOPE', '1')}"
        f" ORDER BY time DESC LIMIT {_SHOWN}"
    )
    newest = [UnmatchedReport(**row, given_id=row["shown_id"]) for row in rows]
    return rows[0]["total"] if rows else 0, newest


def report_warnings(store: Store) -> Iterator[CaptureWarning]:
    late = f"ingested_at BETWEEN now() - {WINDOW_SECONDS} AND now() - {_LATE_SECONDS}"
    sql = "SELECT count() AS count, max(ingested_at) AS last_at"
    (row,) = store.rows(sql + _UNMATCHED.replace("SCOPE", late))
    if row["count"]:
        yield CaptureWarning(
            **row,
            reason="unmatched_reports",
            agent=None,
            detail=f"{counted(row['count'], 'report')} matched no task, most likely as the id"
            " isn't the provider's own, or its call didn't pass through a sidecar.",
            fix=f"Try it with `sidecar tasks ID`. A report waits {WAIT_DAYS} days for its task.",
        )
