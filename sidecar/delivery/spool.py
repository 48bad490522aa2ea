"""The spool: a SQLite queue that every producer appends to and one reader trims."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from filelock import FileLock

from sidecar.errors import InputError
from sidecar.events import Content, Event
from sidecar.keys import unusable_folder

FORMAT_VERSION = 1

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS records (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,
    key TEXT NOT NULL,
    payload BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""


class Topic(StrEnum):
    EVENTS = "events"
    CONTENT = "content"


@dataclass(frozen=True, slots=True)
class Spooled:
    position: int
    topic: str
    key: str
    """Records with one key stay in order."""
    payload: bytes


class Spool:
    """Safe across threads and processes. An append can wait on other writers for seconds."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "spool.db"
        self._lock = threading.Lock()
        try:
            folder.mkdir(mode=0o770, parents=True, exist_ok=True)
            # SQLite doesn't wait for a lock while it switches to WAL.
            with FileLock(folder / "setup.lock"):
                self._db = self._connect()
        except OSError as error:
            raise unusable_folder(folder, error) from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"the spool can't be opened: {error}", self.path) from None

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise InputError("a newer version wrote this spool: upgrade to open it", self.path)
        if version < FORMAT_VERSION:
            db.executescript(_SCHEMA)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
            "PRAGMA journal_size_limit = 8388608; PRAGMA temp_store = MEMORY;"
        )
        return db

    def append(self, items: Sequence[Event[Any] | Content]) -> None:
        """Store all the items or none."""
        rows = [_row(item) for item in items]
        with self._transaction() as db:
            db.executemany("INSERT INTO records (topic, key, payload) VALUES (?, ?, ?)", rows)

    def read(self, *, max_records: int = 20_000, max_bytes: int = 32 << 20) -> list[Spooled]:
        """The oldest records. They stay until they are trimmed."""
        batch, size = [], 0
        with self._lock:
            cursor = self._db.execute(
                "SELECT position, topic, key, CAST(payload AS BLOB) FROM records"
                " ORDER BY position LIMIT ?",
                [max_records],
            )
            for row in cursor:
                batch.append(Spooled(*row))
                size += len(row[3])
                if size >= max_bytes:
                    break
            cursor.close()
        return batch

    def trim(self, through_position: int) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM records WHERE position <= ?", [through_position])
        with self._lock:
            self._db.executescript("PRAGMA incremental_vacuum")

    def last_position(self) -> int:
        """Zero when the spool is empty."""
        return int(self._select("SELECT coalesce(max(position), 0) FROM records")[0][0])

    def backlog(self) -> int:
        return int(self._select("SELECT count(*) FROM records")[0][0])

    def count(self, increments: Mapping[str, int]) -> None:
        """Add to the counters that `status` shows."""
        with self._transaction() as db:
            db.executemany(
                "INSERT INTO counters VALUES (?, ?)"
                " ON CONFLICT (name) DO UPDATE SET value = value + excluded.value",
                increments.items(),
            )

    def counters(self) -> dict[str, int]:
        return dict(self._select("SELECT name, value FROM counters ORDER BY name"))

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _select(self, sql: str) -> list[Any]:
        with self._lock:
            return self._db.execute(sql).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db


def _row(item: Event[Any] | Content) -> tuple[str, str, bytes]:
    payload = item.model_dump_json().encode()
    if isinstance(item, Content):
        return Topic.CONTENT, item.owner_id, payload
    key = getattr(item.body, "conversation_id", None) or getattr(item.body, "task_id", item.id)
    return Topic.EVENTS, key, payload
