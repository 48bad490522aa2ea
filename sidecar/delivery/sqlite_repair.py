"""Rebuilds a damaged SQLite file from the rows that can still be read.

It is done in place and as one transaction, so other processes keep their connections and their
writes. No copy of the damaged file stays, since `forget` couldn't reach it.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from filelock import FileLock

from sidecar.delivery.sqlite_pages import Value, rows_on_pages
from sidecar.errors import disk_cause

_BUSY_SECONDS = 30
_PAGE_COUNT = slice(28, 32)
# SQLite writes a whole REAL as an integer, and keeps text in a BLOB column as text.
_TYPES = {"INTEGER": (int,), "REAL": (float, int), "TEXT": (str,), "BLOB": (bytes, str)}


class DamagedFileError(sqlite3.OperationalError):
    """It couldn't be repaired."""


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def opened(
    connect: Callable[[], sqlite3.Connection], repair_it: Callable[[], object]
) -> sqlite3.Connection:
    try:
        return connect()
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    repair_it()
    return connect()


def is_damaged(path: Path) -> bool:
    """Reads the whole file, by a new connection: an old one may have sound pages in its cache."""
    try:
        with closing(_connect(path)) as db:
            return bool(db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok")
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            return True
        raise


def repair(path: Path, schema: str, finish: Callable[[sqlite3.Connection], None]) -> bool:
    """False where it is sound, as after another process's repair. `finish` gets the new tables."""
    if not is_damaged(path):
        return False
    try:
        with FileLock(path.with_name("repair.lock"), mode=0o660):
            if not is_damaged(path):
                return False
            with _draft(path, schema) as draft:
                _rebuild(path, draft, finish)
    except (sqlite3.Error, OSError) as error:
        raise DamagedFileError(
            f"{path} is damaged, and can't be repaired: {disk_cause(error)}. A repair needs twice"
            f" its size in free disk space. To give up what it holds, stop every sidecar process"
            f" and delete {path.name}*."
        ) from None
    return True


def _rebuild(
    path: Path, draft: sqlite3.Connection, finish: Callable[[sqlite3.Connection], None]
) -> None:
    file, is_filled = _kept_open(path, path.stat().st_ino), False
    _make_openable(path, file, draft)

    def fill(status: int, remaining: int, total: int) -> None:
        """From its first step on, a backup holds the write lock and follows its source."""
        nonlocal is_filled
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("another process holds its lock")
        if not is_filled:
            is_filled = True
            _copy_log_into(path)
            with draft:
                draft.execute("BEGIN")
                _salvage(file, draft)
                finish(draft)

    with closing(_connect(path)) as damaged:
        draft.backup(damaged, pages=1, progress=fill)
        damaged.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _make_openable(path: Path, file: BinaryIO, draft: sqlite3.Connection) -> None:
    """Where the first page is lost, or the file cut short, give it the first of an empty one."""
    try:
        with closing(_connect(path)) as db:
            db.execute("SELECT count() FROM sqlite_master")
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        empty = bytearray(draft.serialize())
        empty[_PAGE_COUNT] = bytes(4)  # So that the file's size counts.
        file.truncate(max(len(empty), file.seek(0, 2)))
        file.seek(0)
        file.write(empty[: _page_size(draft)])


def _copy_log_into(path: Path) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    with closing(_connect(path)) as db:
        while time.monotonic() < deadline:
            is_busy, logged, copied = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            if not is_busy and copied == logged:
                return
            time.sleep(0.05)
    raise sqlite3.OperationalError("another process keeps reading it")


class _Table(NamedTuple):
    insert: str
    types: list[tuple[type, ...]]
    has_rowid_column: bool

    def takes(self, values: list[Value]) -> bool:
        return len(values) == len(self.types) and all(map(isinstance, values, self.types))


def _salvage(file: BinaryIO, draft: sqlite3.Connection) -> None:
    """A page doesn't name its table, so a row goes to the first whose columns' types it has."""
    names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    tables = [_table(draft, name) for (name,) in draft.execute(names).fetchall()]
    for rowid, values in rows_on_pages(file, _page_size(draft)):
        if table := next((each for each in tables if each.takes(values)), None):
            with suppress(OverflowError):
                draft.execute(
                    table.insert, [rowid, *values[1:]] if table.has_rowid_column else values
                )


def _table(db: sqlite3.Connection, name: str) -> _Table:
    columns = db.execute('SELECT type, "notnull", pk FROM pragma_table_info(?)', [name]).fetchall()
    types = [_TYPES[kind] + (type(None),) * (not required) for kind, required, _ in columns]
    has_rowid_column = [kind for kind, _, key in columns if key] == ["INTEGER"]
    if has_rowid_column:
        types[0] = (type(None),)
    insert = f"INSERT OR IGNORE INTO {name} VALUES ({', '.join('?' * len(columns))})"
    return _Table(insert, types, has_rowid_column)


@contextmanager
def _draft(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    file = path.with_name(f"{path.name}.repair")
    files = [file.with_name(file.name + suffix) for suffix in ("", "-wal", "-shm")]
    for each in files:
        each.unlink(missing_ok=True)
    try:
        file.touch(0o600)
        with closing(_connect(file)) as db:
            db.executescript(f"{schema}; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON")
            yield db
    finally:
        for each in files:
            each.unlink(missing_ok=True)


@cache
def _kept_open(path: Path, inode: int) -> BinaryIO:
    """Never closed: closing a file drops every POSIX lock that this process has on it."""
    return path.open("r+b", buffering=0)


def _connect(path: Path) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode=rw"
    return sqlite3.connect(uri, _BUSY_SECONDS, isolation_level=None, uri=True)


def _page_size(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA page_size").fetchone()[0])
