"""Buffers pieces until their task is complete, in a SQLite file beside the spool.

Traces whose calls may continue one another form a group, which is assembled as one. The stored
format calls a group a `family`, and open links `loose_ends`.
"""

import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cachetools import FIFOCache
from filelock import FileLock
from pydantic import TypeAdapter

from sidecar.capture.otlp.conventions import Text
from sidecar.capture.otlp.links import OpenLink
from sidecar.capture.otlp.pieces import Piece
from sidecar.capture.otlp.redaction import RedactedPiece
from sidecar.capture.otlp.settings import STAGING_FILE
from sidecar.delivery.sqlite_repair import DamagedFileError, opened, repair
from sidecar.errors import InputError
from sidecar.events import TaskRecord
from sidecar.keys import unusable_folder

FORMAT_VERSION = 1

_ORIGINALS_BYTES = 32 << 20
_RECENT_BYTES = 4 << 20
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE traces (trace TEXT UNIQUE NOT NULL, family TEXT NOT NULL, due REAL NOT NULL);
CREATE INDEX traces_by_family ON traces (family);
CREATE INDEX traces_by_due ON traces (due);
CREATE TABLE pieces (trace TEXT, id TEXT, piece BLOB NOT NULL, PRIMARY KEY (trace, id));
CREATE TABLE texts (
    trace TEXT, id TEXT, until REAL NOT NULL, text BLOB NOT NULL, PRIMARY KEY (trace, id)
);
CREATE INDEX texts_by_until ON texts (until);
CREATE TABLE loose_ends (key TEXT, is_offer INTEGER, time INTEGER, trace TEXT);
CREATE INDEX ends_by_key ON loose_ends (key, is_offer, time);
CREATE INDEX ends_by_trace ON loose_ends (trace);
CREATE TABLE stops (
    trace TEXT, task_id TEXT, basis TEXT, record BLOB, PRIMARY KEY (trace, task_id)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_OF_GROUP = "trace IN (SELECT trace FROM traces WHERE family = ?)"
_COUNTERPART = """
SELECT family FROM loose_ends JOIN traces USING (trace)
WHERE key = ? AND is_offer = {} AND time {} ? AND family != ? ORDER BY time {} LIMIT 1
"""
_EARLIER_OFFER = _COUNTERPART.format(1, "<=", "DESC")
_LATER_SEEKER = _COUNTERPART.format(0, ">=", "ASC")

_PIECE = TypeAdapter(Piece)
_TEXT = TypeAdapter(Text)

log = logging.getLogger("sidecar.otlp")


@dataclass(slots=True)
class Recorded:
    """The last record of a task that went to the spool."""

    record: TaskRecord
    basis: str | None
    """A digest of what the record was made from. None once it is retracted."""


class _Staged(NamedTuple):
    piece: Piece
    text: Text | None
    size: int


def repair_staging(path: Path) -> bool:
    """False where it is sound. Raises DamagedFileError."""

    def finish(db: sqlite3.Connection) -> None:
        # Pieces whose trace's row was lost would never be due.
        sql = "INSERT OR IGNORE INTO traces SELECT DISTINCT trace, trace, ? FROM pieces"
        db.execute(sql, [time.time()])

    if is_repaired := repair(path, _SCHEMA, finish):
        log.warning(
            "%s was damaged, and has been repaired. Any spans that waited on the damaged pages"
            " are lost. Check the disk.",
            path,
        )
    return is_repaired


class Staging:
    def __init__(self, folder: Path) -> None:
        self.path = folder / STAGING_FILE
        self.was_repaired = False
        self._originals: FIFOCache[tuple[str, str], Text] = FIFOCache(
            _ORIGINALS_BYTES, lambda text: len(_TEXT.dump_json(text))
        )
        self._recent: FIFOCache[tuple[str, str], _Staged] = FIFOCache(
            _RECENT_BYTES, lambda staged: staged.size
        )
        """What was just written, most of which is read back within a second."""
        try:
            with FileLock(folder / "setup.lock"):
                self._db = opened(self._connect, self._repair)
        except DamagedFileError as error:
            raise InputError(str(error)) from None
        except (OSError, sqlite3.DatabaseError) as error:
            raise unusable_folder(folder, error) from None

    def _repair(self) -> None:
        self.was_repaired = repair_staging(self.path)

    def _connect(self) -> sqlite3.Connection:
        # An agent may be given the spool's folder, but mustn't read other agents' spans.
        self.path.touch(mode=0o600)
        db = sqlite3.connect(self.path, timeout=30, isolation_level=None)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise InputError("a newer version wrote this file: upgrade to open it", self.path)
        if version < FORMAT_VERSION:
            db.executescript(_SCHEMA)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
            "PRAGMA cache_size = -32768; PRAGMA wal_autocheckpoint = 8000;"
        )
        return db

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self._db.execute("SAVEPOINT trace_group")
        try:
            yield
        except Exception:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK TO trace_group")
            raise
        self._db.execute("RELEASE trace_group")

    def add(self, redacted: Iterable[RedactedPiece], due: float, text_until: float) -> int:
        """Return how many pieces were new."""
        run = self._db.execute
        traces = []
        for each in redacted:
            key = each.piece.trace, each.piece.id
            row = (*key, _PIECE.dump_json(each.piece, exclude_defaults=True))
            if not run("INSERT OR IGNORE INTO pieces VALUES (?, ?, ?)", row).rowcount:
                continue
            traces.append(each.piece.trace)
            text = b""
            if each.text:
                text = _TEXT.dump_json(each.text, exclude_defaults=True)
                run("REPLACE INTO texts VALUES (?, ?, ?, ?)", (*key, text_until, text))
                if each.original:
                    with suppress(ValueError):  # It alone is larger than the cache.
                        self._originals[key] = each.original
            if (size := len(row[2]) + len(text)) <= _RECENT_BYTES:
                self._recent[key] = _Staged(each.piece, each.text, size)
        self._db.executemany(
            "INSERT INTO traces VALUES (?, ?, ?)"
            " ON CONFLICT (trace) DO UPDATE SET due = min(due, excluded.due)",
            [(trace, trace, due) for trace in dict.fromkeys(traces)],
        )
        return len(traces)

    def text_of(self, piece: Piece) -> Text | None:
        """Signals read the original, unless it was evicted or lost in a restart."""
        key = piece.trace, piece.id
        if key in self._originals:
            return self._originals[key]
        if key in self._recent:
            return self._recent[key].text
        row = self._db.execute("SELECT text FROM texts WHERE trace = ? AND id = ?", key).fetchone()
        return _TEXT.validate_json(row[0]) if row else None

    def keep_text_until(self, pieces: Iterable[Piece], until: float) -> None:
        self._db.executemany(
            "UPDATE texts SET until = ? WHERE trace = ? AND id = ? AND until > ?",
            [(until, piece.trace, piece.id, until) for piece in pieces],
        )

    def delete_text(self, until: float) -> bool:
        """Return whether there was any to delete."""
        keys = self._db.execute("SELECT trace, id FROM texts WHERE until <= ?", [until]).fetchall()
        if keys:
            self._db.execute("DELETE FROM texts WHERE until <= ?", [until])
        for key in keys:
            self._originals.pop(key, None)
            self._recent.pop(key, None)
        return bool(keys)

    def scrub(self) -> bool:
        """Empty the write-ahead log, which still holds deleted text. False while it is in use."""
        self._db.executescript("PRAGMA incremental_vacuum(2000)")
        return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def next_due(self, by: float) -> str | None:
        sql = "SELECT family FROM traces WHERE due <= ? ORDER BY due, rowid LIMIT 1"
        row = self._db.execute(sql, [by]).fetchone()
        return row[0] if row else None

    def set_due(self, group: str, due: float) -> None:
        self._db.execute("UPDATE traces SET due = ? WHERE family = ?", [due, group])

    def pieces(self, group: str) -> list[Piece]:
        rows = self._db.execute(f"SELECT trace, id, piece FROM pieces WHERE {_OF_GROUP}", [group])
        return [
            staged.piece if (staged := self._recent.get(row[:2])) else _PIECE.validate_json(row[2])
            for row in rows
        ]

    def counterpart(self, group: str, end: OpenLink) -> str | None:
        """The other group that best matches an open link."""
        sql = _LATER_SEEKER if end.is_offer else _EARLIER_OFFER
        for key in end.keys:
            if row := self._db.execute(sql, [key, end.time, group]).fetchone():
                return str(row[0])
        return None

    def merge(self, group: str, other: str) -> None:
        self._db.execute("UPDATE traces SET family = ? WHERE family = ?", [group, other])

    def set_open_links(self, group: str, ends: list[OpenLink]) -> None:
        self._db.execute(f"DELETE FROM loose_ends WHERE {_OF_GROUP}", [group])
        self._db.executemany(
            "INSERT INTO loose_ends VALUES (?, ?, ?, ?)",
            [(key, end.is_offer, end.time, end.trace) for end in ends for key in end.keys],
        )

    def stops(self, group: str) -> dict[str, Recorded]:
        sql = f"SELECT task_id, basis, record FROM stops WHERE {_OF_GROUP}"
        return {
            task_id: Recorded(TaskRecord.model_validate_json(record), basis)
            for task_id, basis, record in self._db.execute(sql, [group])
        }

    def set_stop(self, stop: Recorded) -> None:
        record = stop.record
        row = record.trace_id, record.task_id, stop.basis, record.model_dump_json()
        self._db.execute("REPLACE INTO stops VALUES (?, ?, ?, ?)", row)

    def drop(self, group: str) -> None:
        """Leaves the text alone: that has its own, earlier expiry."""
        for table in ("pieces", "loose_ends", "stops", "traces"):
            self._db.execute(f"DELETE FROM {table} WHERE {_OF_GROUP}", [group])

    def close(self) -> None:
        self._db.close()
