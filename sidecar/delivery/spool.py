"""The spool: a SQLite queue that every producer appends to and one reader trims."""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from filelock import FileLock, Timeout
from pydantic import ByteSize, Field
from tenacity import RetryError, Retrying, retry_if_result, stop_after_delay

from sidecar.delivery import recent_counts
from sidecar.delivery.disk import file_size_limit, room_on_disk
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.delivery.recent_counts import ADD_TO_TOTAL, RecentCount
from sidecar.delivery.sent_parts import SentParts, note_erasure
from sidecar.delivery.spool_repair import POSITION_BITS, repair_spool
from sidecar.delivery.spool_rows import ROW_OVERHEAD, Row, Spooled, Topic, as_row, size_of
from sidecar.delivery.sqlite_repair import DamagedFileError, is_damage, opened
from sidecar.errors import InputError
from sidecar.events import Content, Event
from sidecar.keys import unusable_folder
from sidecar.retrying import backoff
from sidecar.settings import Section

if TYPE_CHECKING:
    from sidecar.delivery.kafka.shipper import Shipper

__all__ = ["Spool", "SpoolFullError", "SpoolSettings", "Spooled", "Topic"]

FORMAT_VERSION = 1

_BUSY_SECONDS = 30
_HELD_SHARE = 0.25
"""Held transcripts fill no more of the spool, so that they can't crowd out the random sample."""
_EVERYTHING = 2**63 - 1

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS records (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    topic TEXT NOT NULL,
    key TEXT NOT NULL,
    payload BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS content_first ON records (position) WHERE topic = 'content';
CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class SpoolSettings(Section):
    table = "spool"

    max_bytes: ByteSize = Field(ByteSize(1 << 30), ge=64 << 10)
    """A number of bytes, or a size such as `500MB`."""


class SpoolFullError(sqlite3.OperationalError):
    """The events don't fit, even with all content gone. Whoever appended them counts the loss."""


def _repairing(
    method: Callable[Concatenate["Spool", Arguments], Result],
) -> Callable[Concatenate["Spool", Arguments], Result]:
    """Where the method meets damage, repair the file and run it once more."""

    def run(spool: "Spool", /, *given: Arguments.args, **named: Arguments.kwargs) -> Result:
        with spool._lock:
            try:
                return method(spool, *given, **named)
            except sqlite3.DatabaseError as error:
                if spool._db.in_transaction or not is_damage(error):
                    raise
            spool.repair()
            return method(spool, *given, **named)

    return update_wrapper(run, method)


class Spool:
    """Safe across threads and processes. An append can wait on other writers for seconds.

    Where Kafka is configured, whoever appends also ships, so that no way in can strand a record.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / "spool.db"
        self.kafka = KafkaSettings.load()
        self._max_bytes = int(SpoolSettings.load().max_bytes)
        self._kafka_mark = folder / "bound-for-kafka"
        self._shipper: Shipper | None = None
        self._appended_through = 0
        self.was_repaired = False
        self._sent_parts = SentParts(hears_of_erasures=not self.kafka.brokers)
        self._lock = threading.RLock()
        try:
            folder.mkdir(mode=0o770, parents=True, exist_ok=True)
            # SQLite doesn't wait for a lock while it switches to WAL.
            with FileLock(folder / "setup.lock"):
                self._db = opened(self._connect, self.repair)
        except DamagedFileError as error:
            raise InputError(str(error)) from None
        except (OSError, sqlite3.DatabaseError) as error:
            raise unusable_folder(folder, error) from None

    def repair(self) -> None:
        """Read the whole file, and rebuild it if it is damaged. Raises DamagedFileError."""
        if repair_spool(self.path, _SCHEMA):
            self.was_repaired = True
            with self._lock:
                self._sent_parts.clear()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise InputError("a newer version wrote this spool: upgrade to open it", self.path)
        if version < FORMAT_VERSION:
            db.executescript(_SCHEMA)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
            "PRAGMA journal_size_limit = 8388608; PRAGMA temp_store = MEMORY;"
            # In pages. The log is a file too, and must start over well within any limit.
            f"PRAGMA wal_autocheckpoint = {max(1, min(1000, file_size_limit() // 4096 // 8))};"
        )
        return db

    @_repairing
    def append(self, items: Sequence[Event[Any] | Content]) -> None:
        """Store all the events or none. Content is dropped for room, oldest first, and counted."""
        if not items:
            return
        self.start_shipping()
        with self._lock:
            try:
                items = self._sent_parts.records(self._db, items)
                self._write(items, [as_row(item) for item in items])
            except BaseException:
                self._sent_parts.clear()
                raise

    def _write(self, items: Sequence[Event[Any] | Content], rows: list[Row]) -> None:
        with self._transaction() as db:
            used, limit = self.used_bytes(), self.limit_bytes()
            if used + size_of(rows) > limit * _HELD_SHARE:
                rows = self._without_held(items, rows)
            if (excess := used + size_of(rows) - limit) > 0:
                rows = self._make_room(rows, excess)
            db.executemany("INSERT INTO records (topic, key, payload) VALUES (?, ?, ?)", rows)
            self._appended_through = self.last_position()

    def _without_held(self, items: Sequence[Event[Any] | Content], rows: list[Row]) -> list[Row]:
        pairs = zip(items, rows, strict=True)
        left = [row for item, row in pairs if not (isinstance(item, Content) and item.held)]
        if len(left) < len(rows):
            self._db.execute(ADD_TO_TOTAL, ["dropped_held_spool_busy", len(rows) - len(left)])
            self._sent_parts.take_back(i for i in items if isinstance(i, Content) and i.held)
        return left

    def _make_room(self, rows: list[Row], excess: int) -> list[Row]:
        """Delete content, and return those of the new rows that may go in."""
        oldest = "SELECT position, length(payload) FROM records WHERE topic = 'content' ORDER BY 1"
        # Nothing is deleted for a row that could never fit.
        kept = [r for r in rows if r[0] != Topic.CONTENT or size_of([r]) <= self.limit_bytes() // 2]
        excess -= size_of(rows) - size_of(kept)
        evicted = []
        with closing(self._db.execute(oldest)) as cursor:
            while excess > 0 and (found := cursor.fetchone()):
                evicted.append(found[:1])
                excess -= found[1] + ROW_OVERHEAD
        fitting = []
        for row in kept:
            if excess > 0 and row[0] == Topic.CONTENT:
                excess -= size_of([row])
            else:
                fitting.append(row)
        if excess > 0:
            if room_on_disk(self.path) <= self.limit_bytes():
                raise SpoolFullError(f"the disk is full under {self.path.parent}")
            raise SpoolFullError(
                f"the spool is full, at {self.used_bytes():,} bytes. See `sidecar doctor`."
            )
        self._db.executemany("DELETE FROM records WHERE position = ?", evicted)
        dropped = len(evicted) + len(rows) - len(fitting)
        self._db.execute(ADD_TO_TOTAL, ["dropped_content_spool_full", dropped])
        return fitting

    @_repairing
    def read(
        self, *, max_records: int = 20_000, max_bytes: int = 32 << 20, after: int = 0
    ) -> list[Spooled]:
        """The oldest records. They stay until they are trimmed."""
        batch, size = [], 0
        with self._lock:
            cursor = self._db.execute(
                "SELECT position, topic, key, CAST(payload AS BLOB) FROM records"
                " WHERE position > ? ORDER BY position LIMIT ?",
                [after, max_records],
            )
            for row in cursor:
                batch.append(Spooled(*row))
                size += len(row[3])
                if size >= max_bytes:
                    break
            cursor.close()
        return batch

    @_repairing
    def trim(self, through_position: int, keeping: Collection[int] = ()) -> None:
        with self._transaction() as db:
            db.execute(
                "DELETE FROM records WHERE position <= ?"
                " AND position NOT IN (SELECT value FROM json_each(?))",
                [through_position, str(list(keeping))],
            )
        with self._lock, suppress(sqlite3.OperationalError):  # It only gives room back.
            self._db.executescript("PRAGMA incremental_vacuum")

    @_repairing
    def announce_erasure(self, subject: str) -> None:
        """Tell producers that they can't count on the parts of transcripts that they have sent."""
        with self._transaction() as db:
            note_erasure(db, subject)

    @_repairing
    def erase(self, subject: str) -> int:
        """Remove the content that names a subject's hash, from the file and its log; say how much.

        Raises sqlite3.OperationalError where a reader keeps the log from being emptied.
        """
        if not subject:
            raise ValueError("an empty subject would match everything")
        with self._transaction() as db:
            removed = db.execute(
                "DELETE FROM records WHERE topic = 'content' AND instr(CAST(payload AS BLOB), ?)",
                [subject.encode()],
            ).rowcount
        # Another process's checkpoint makes ours give up at once, without waiting.
        retrying = Retrying(
            retry=retry_if_result(bool), wait=backoff(0.05, 0.2), stop=stop_after_delay(2)
        )
        with suppress(RetryError):
            retrying(lambda: self._select("PRAGMA wal_checkpoint(TRUNCATE)")[0][0])
            return removed
        raise sqlite3.OperationalError("the spool's log is in use, and may still hold content")

    def empty_log(self) -> bool:
        """Remove the log's copies of trimmed records. Never waits: False where it is in use."""
        with self._lock, suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA busy_timeout = 0")
            try:
                return not self._select("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
        return False

    def start_shipping(self, *, is_dedicated: bool = False) -> None:
        """Ship in the background until `close`, where Kafka is configured."""
        with self._lock:
            if self.kafka.brokers and self._shipper is None:
                from sidecar.delivery.kafka.shipper import Shipper

                with suppress(OSError):
                    self._kafka_mark.touch()
                self._shipper = Shipper(self, is_dedicated)

    def shipper_lock(self) -> FileLock:
        return FileLock(self.path.with_name("shipper.lock"), thread_local=False, mode=0o660)

    def dedication_lock(self) -> FileLock:
        """Held while a dedicated shipper process is running."""
        return FileLock(self.path.with_name("dedicated.lock"), thread_local=False, mode=0o660)

    @property
    def is_bound_for_kafka(self) -> bool:
        """True also in a process that lacks the setting, which must leave the records alone."""
        return bool(self.kafka.brokers) or self._kafka_mark.exists()

    def leave_kafka(self) -> None:
        """Hand the records back to the drain, unless a shipper is at work."""
        with suppress(Timeout), self.shipper_lock().acquire(blocking=False):
            self._kafka_mark.unlink(missing_ok=True)

    def used_bytes(self) -> int:
        [(pages,)], [(free,)] = (self._select(f"PRAGMA {n}_count") for n in ("page", "freelist"))
        return int((pages - free) * self._select("PRAGMA page_size")[0][0])

    def limit_bytes(self) -> int:
        """The cap, or less where the system allows less."""
        return min(self._max_bytes, room_on_disk(self.path), file_size_limit() // 2)

    def accepted(self) -> int:
        """How many records were ever appended."""
        [(last,)] = self._select("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")
        return int(last) % (1 << POSITION_BITS)

    def last_position(self) -> int:
        """Zero when the spool is empty."""
        return int(self._select("SELECT coalesce(max(position), 0) FROM records")[0][0])

    def backlog(self, *, after: int = 0, through: int = _EVERYTHING) -> int:
        query = "SELECT count(*) FROM records WHERE position > ? AND position <= ?"
        return int(self._select(query, after, through)[0][0])

    @_repairing
    def count(self, increments: Mapping[str, int]) -> None:
        """Add to the counters that `status` shows."""
        with self._transaction() as db:
            recent_counts.count(db, increments, time.time())

    @_repairing
    def recent_counts(self) -> list[RecentCount]:
        with self._lock:
            return recent_counts.read(self._db, time.time())

    def counters(self) -> dict[str, int]:
        return dict(self._select("SELECT name, value FROM counters ORDER BY name"))

    def close(self) -> None:
        if self._shipper:
            self._shipper.close(self._appended_through)
        with self._lock:
            self._db.close()

    @_repairing
    def _select(self, sql: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield self._db
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                # Where it is the log that ran out of room, it can start over once it is copied.
                with suppress(sqlite3.Error):
                    self._select("PRAGMA wal_checkpoint(TRUNCATE)")
            raise
