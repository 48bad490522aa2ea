"""Recreates the derived tables by running each materialized view over everything stored."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from governance.core.store import Store, StoreError

# A replicated table would skip a block that it has seen before, even if that was since replaced.
_UNLIMITED = (
    "SETTINGS max_partitions_per_insert_block = 0, max_execution_time = 0, insert_deduplicate = 0"
)


@dataclass(frozen=True)
class Feed:
    table: str
    source: str
    select: str


def feeds(store: Store) -> list[Feed]:
    views = store.rows(
        "SELECT create_table_query, as_select FROM system.tables"
        " WHERE database = currentDatabase() AND engine = 'MaterializedView' ORDER BY name"
    )
    return [
        Feed(
            table=re.findall(r" TO \S+?\.(\w+)", view["create_table_query"])[0],
            source=re.findall(r" FROM \S+?\.(\w+)", view["as_select"])[-1],
            select=view["as_select"],
        )
        for view in views
    ]


def rebuild(store: Store, keeps_rows_of: Collection[str] = ()) -> dict[str, int]:
    """Return each table's rows. Readers and consumers can keep working meanwhile.

    Tables that derive from those in `keeps_rows_of` only gain rows.
    """
    every_feed = feeds(store)
    counts = {}
    for table in sorted({feed.table for feed in every_feed}):
        its_feeds = [feed for feed in every_feed if feed.table == table]
        if any(feed.source in keeps_rows_of for feed in its_feeds):
            for feed in its_feeds:
                _fill(store, table, feed.select)
        else:
            _rebuild_table(store, table, its_feeds)
        counts[table] = store.value(f"SELECT count() FROM {table} FINAL")
    return counts


def _rebuild_table(store: Store, table: str, its_feeds: list[Feed]) -> None:
    # An insert is stamped when it starts, so one that is running now is stamped a little earlier.
    started = datetime.fromisoformat(store.value("SELECT now64(3, 'UTC') - INTERVAL 10 MINUTE"))
    draft = f"{table}_rebuilding"
    store.command(f"DROP TABLE IF EXISTS {draft} SYNC")
    store.command(f"CREATE TABLE {draft} AS {table} ENGINE = {_local_engine(store, table)}")
    is_empty = not any(store.rows(f"SELECT 1 FROM ({feed.select}) LIMIT 1") for feed in its_feeds)
    for feed in its_feeds:
        _fill(store, draft, feed.select)
    fresh = _partitions(store, draft)
    if not fresh and not is_empty:
        raise StoreError(
            f"{table} wasn't rebuilt, and is unchanged: its draft is empty on the replica that"
            " answered. Point SIDECAR_CLICKHOUSE_URL at one replica, not at a balancer."
        )
    for partition in _partitions(store, table) | fresh:
        change = "REPLACE PARTITION ID '{}' FROM " + draft
        change = change if partition in fresh else "DROP PARTITION ID '{}'"
        store.command(f"ALTER TABLE {table} {change.format(partition)}")
    store.command(f"DROP TABLE {draft} SYNC")
    # What arrived meanwhile went into the partitions that were just replaced.
    arrivals = f"WHERE ingested_at >= toDateTime({int(started.timestamp())})"
    if _engine(store, table).startswith("Replicated"):
        arrivals = ""  # A balancer may have sent a swap to a replica with only part of the draft.
    for feed in its_feeds:
        recent = rf" FROM (SELECT * FROM \1 {arrivals})"
        _fill(store, table, re.sub(rf" FROM (\S+\.{feed.source})\b", recent, feed.select))


def _fill(store: Store, table: str, select: str) -> None:
    columns = ", ".join(f"`{row['name']}`" for row in store.rows(f"DESCRIBE ({select})"))
    store.command(f"INSERT INTO {table} ({columns}) {_UNLIMITED} {select}")


def _local_engine(store: Store, table: str) -> str:
    return re.sub(r"^Replicated(\w+)\('[^']*', '[^']*'(?:, )?", r"\1(", _engine(store, table))


def _engine(store: Store, table: str) -> str:
    engine: str = store.value(
        "SELECT engine_full FROM system.tables"
        " WHERE database = currentDatabase() AND name = {table:String}",
        table=table,
    )
    return engine


def _partitions(store: Store, table: str) -> set[str]:
    rows = store.rows(
        "SELECT DISTINCT partition_id FROM system.parts"
        " WHERE database = currentDatabase() AND table = {table:String} AND active",
        table=table,
    )
    return {row["partition_id"] for row in rows}
