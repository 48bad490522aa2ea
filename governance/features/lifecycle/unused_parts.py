"""Deletes a part of a transcript when the last transcript that it belongs to has gone."""

from datetime import UTC, datetime, timedelta

from governance.core.store import Store
from sidecar.delivery.sent_parts import RESEND_SECONDS

_AT_ONCE = 2000
_MOST = 800_000
"""The rest wait for the next run: the engine refuses mutations while too many are pending."""
_OLD = "kind = 'part' AND ingested_at < {before:DateTime64(6, 'UTC')}"
_UNUSED = """
WITH named AS (SELECT arrayJoin(parts) FROM {table} WHERE kind != 'part')
SELECT DISTINCT id FROM {table}
WHERE {old} AND id NOT IN named
    AND id NOT IN (SELECT arrayJoin(parts) FROM {table} WHERE kind = 'part' AND id IN named)
LIMIT {most}
"""


def delete_unused_parts(store: Store) -> None:
    # A producer counts on a part for `RESEND_SECONDS`, and its records take a while to arrive.
    before = datetime.now(UTC) - timedelta(seconds=2 * RESEND_SECONDS)
    for table in ("content", "held_content"):
        rows = store.rows(_UNUSED.format(table=table, old=_OLD, most=_MOST), before=before)
        # By id, since replicas refuse a mutation that holds a query.
        for start in range(0, len(rows), _AT_ONCE):
            is_last = start + _AT_ONCE >= len(rows)
            store.command(
                f"ALTER TABLE {table} DELETE WHERE {_OLD} AND id IN {{ids:Array(String)}}"
                f" SETTINGS mutations_sync = {int(is_last)}",
                before=before,
                ids=[row["id"] for row in rows[start : start + _AT_ONCE]],
            )
