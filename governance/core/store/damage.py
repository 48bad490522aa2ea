"""Finds the store's damaged parts, and sets them aside with as little lost as can be.

The engine detaches a part whose files it can't load, and then answers without its rows. A part with
bad bytes inside loads, and fails each query that reads them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from governance.core.store.connection import DamagedStoreError, Store, StoreError

_ACCESS_DENIED = 497
_SMALLEST_RANGE = 256
# A replica fetches a broken part again, and a server's owner may detach parts of their own.
_DETACHED = """
SELECT table, name FROM system.detached_parts
WHERE database = currentDatabase() AND ({is_embedded:Bool} OR startsWith(name, 'broken'))
ORDER BY table, name
"""
_TABLES = """
SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'
    AND NOT match(engine, '^(Replicated|Shared)') AND NOT endsWith(name, '_rebuilding')
"""


class Part(NamedTuple):
    table: str
    name: str


def detached_parts(store: Store) -> list[Part]:
    try:
        parts = [Part(**row) for row in store.rows(_DETACHED, is_embedded=store.is_embedded)]
    except StoreError as error:
        if error.code == _ACCESS_DENIED:
            return []
        raise
    tables = _tables(store) if parts else []
    return [part for part in parts if part.table in tables]


def unreadable_parts(store: Store, table: str | None = None) -> Iterator[Part]:
    """Reads every byte, so a server's parts are left to its owner."""
    for name in _tables(store, "total_rows > 0") if store.is_embedded else []:
        if table in (None, name):
            checks = store.rows(f"CHECK TABLE {name} SETTINGS check_query_single_value_result = 0")
            yield from (Part(name, row["part_path"]) for row in checks if not row["is_passed"])


def set_aside(store: Store, part: Part) -> None:
    """Copy the rows that can be read to a new part. The old one stays, detached, if any is left."""
    where = "database = currentDatabase() AND table = {table:String}"
    rows = store.value(
        f"SELECT rows FROM system.parts WHERE {where} AND name = {{name:String}}", **part._asdict()
    )
    columns = store.rows(f"SELECT name FROM system.columns WHERE {where}", table=part.table)
    # The other columns of a table of records derive from these.
    has_raw = {"name": "raw"} in columns
    is_saved = _copy(store, part, "raw, ingested_at" if has_raw else "*", 0, rows or 0)
    action = "DROP" if is_saved else "DETACH"
    store.command(f"ALTER TABLE {part.table} {action} PART '{part.name}'")


def drop_detached(store: Store, part: Part) -> None:
    store.command(
        f"ALTER TABLE {part.table} DROP DETACHED PART '{part.name}'"
        " SETTINGS allow_drop_detached = 1"
    )


def _copy(store: Store, part: Part, columns: str, first: int, end: int) -> bool:
    """Whether all of these rows were saved. Halving finds the ranges that can't be read."""
    try:
        store.command(
            f"INSERT INTO {part.table} ({columns}) SELECT {columns} FROM {part.table}"
            f" WHERE _part = '{part.name}' AND _part_offset >= {first} AND _part_offset < {end}"
        )
    except DamagedStoreError:
        if end - first <= _SMALLEST_RANGE:
            return False
        middle = (first + end) // 2
        return _copy(store, part, columns, first, middle) & _copy(store, part, columns, middle, end)
    return True


def _tables(store: Store, where: str = "1") -> list[str]:
    return [row["name"] for row in store.rows(f"{_TABLES} AND {where}")]
