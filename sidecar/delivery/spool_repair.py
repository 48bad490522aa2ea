"""What a repair of the spool adds to the rows that were saved."""

import logging
import sqlite3
import time
from datetime import UTC, datetime
from pathlib import Path

from sidecar.delivery import recent_counts
from sidecar.delivery.sqlite_repair import repair
from sidecar.events import CaptureGap, new_event
from sidecar.times import to_milliseconds
from sidecar.vocabulary import Via

REPAIRS = "spool_repairs"
POSITION_BITS = 36
"""These count the records. The higher ones change only when a repair has lost that count."""

_LIVE = (Via.PROXY, Via.SDK, Via.OTLP)
_OLDEST_LIVE = f"""
SELECT json_extract(text, '$.time')
FROM (SELECT position, CAST(payload AS TEXT) AS text FROM records)
WHERE CASE WHEN json_valid(text) THEN json_extract(text, '$.body.via') END
    IN ({", ".join(f"'{via}'" for via in _LIVE)})
ORDER BY position LIMIT 1
"""

log = logging.getLogger(__name__)


def repair_spool(path: Path, schema: str) -> bool:
    """False where it is sound. Raises DamagedFileError."""
    saved = 0

    def finish(db: sqlite3.Connection) -> None:
        nonlocal saved
        [(saved,)] = db.execute("SELECT count() FROM records")
        _continue_positions(db)
        _note_gaps(db)
        recent_counts.count(db, {REPAIRS: 1}, time.time())

    if is_repaired := repair(path, f"{schema}{recent_counts.TABLE}", finish):
        log.warning(
            "%s was damaged, and has been repaired with the %s records that could be read. Any"
            " that waited on the damaged pages are lost. Check the disk.",
            path,
            f"{saved:,}",
        )
    return is_repaired


def _continue_positions(db: sqlite3.Connection) -> None:
    """A shipper or a drain may hold a position, so none is used twice."""
    # The row of `sqlite_sequence` has the shape of a counter.
    found = db.execute("SELECT value FROM counters WHERE name = 'records'").fetchone()
    db.execute("DELETE FROM counters WHERE name = 'records'")
    last = found[0] if found else int(time.time() // 60) << POSITION_BITS
    [(highest,)] = db.execute("SELECT coalesce(max(position), 0) FROM records")
    db.execute("DELETE FROM sqlite_sequence")
    db.execute("INSERT INTO sqlite_sequence VALUES ('records', ?)", [max(last, highest)])


def _note_gaps(db: sqlite3.Connection) -> None:
    """So that a task whose stop was lost ends as unknown, not as abandoned."""
    now = to_milliseconds(datetime.now(UTC))
    oldest = db.execute(_OLDEST_LIVE).fetchone()
    since = min(now, datetime.fromisoformat(oldest[0])) if oldest else now
    for via in _LIVE:
        event = new_event(
            CaptureGap(via=via, agent=None, reason=REPAIRS, since=since), now, via, now
        )
        row = event.id, event.model_dump_json().encode()
        db.execute("INSERT INTO records (topic, key, payload) VALUES ('events', ?, ?)", row)
