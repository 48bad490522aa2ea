"""The last day of the spool's counters, by agent, from which warnings are made."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from sidecar.parsing import well_formed

WINDOW_SECONDS = 24 * 3600

_SEPARATOR = " by "
_MAX_NAMES = 800
"""Agents choose their own names, so a process tells only so many counts apart."""
_MAX_AGENT_LENGTH = 200
# Made on first use: the format stays as it was, and a spool on a full disk still opens.
TABLE = """CREATE TABLE IF NOT EXISTS recent_counts (
    hour INTEGER, name TEXT, agent TEXT, value INTEGER NOT NULL, last_at REAL NOT NULL,
    PRIMARY KEY (hour, name, agent))"""
ADD_TO_TOTAL = """INSERT INTO counters VALUES (?, ?)
    ON CONFLICT (name) DO UPDATE SET value = value + excluded.value"""
_ADD = """INSERT INTO recent_counts VALUES (?, ?, ?, ?, ?) ON CONFLICT (hour, name, agent)
    DO UPDATE SET value = value + excluded.value, last_at = excluded.last_at"""
_READ = """SELECT name, agent, sum(value), max(last_at) FROM recent_counts
    WHERE last_at > ? GROUP BY name, agent ORDER BY name, agent"""


@dataclass(frozen=True, slots=True)
class RecentCount:
    name: str
    agent: str | None
    """None for what was counted without knowing whose it was."""
    value: int
    last_at: datetime


def count_for(counters: Counter[str], name: str, agent: str, amount: int = 1) -> None:
    """Add to a counter, and note whose count it is."""
    counters[name] += amount
    own = f"{name}{_SEPARATOR}{agent[:_MAX_AGENT_LENGTH]}"
    if own in counters or len(counters) < _MAX_NAMES:
        counters[own] += amount


def totals(counters: Mapping[str, int]) -> dict[str, int]:
    """The overall counters, without those kept for each agent."""
    return {name: value for name, value in counters.items() if _SEPARATOR not in name}


def with_agents_as(label: Callable[[str], str], counters: Mapping[str, int]) -> Counter[str]:
    renamed: Counter[str] = Counter()
    for key, value in counters.items():
        name, separator, agent = key.partition(_SEPARATOR)
        renamed[name + separator + label(well_formed(agent))] += value
    return renamed


def count(db: sqlite3.Connection, increments: Mapping[str, int], now: float) -> None:
    """Add to the counters, and to their last day."""
    db.executemany(ADD_TO_TOTAL, totals(increments).items())
    shares = Counter({(name, ""): value for name, value in totals(increments).items()})
    for key, value in increments.items():
        name, _, agent = key.partition(_SEPARATOR)
        if agent:
            shares.update({(name, agent): value, (name, ""): -value})
    hour = int(now // 3600)
    db.execute(TABLE)
    db.execute("DELETE FROM recent_counts WHERE hour < ?", [hour - WINDOW_SECONDS // 3600])
    db.executemany(_ADD, [(hour, *key, value, now) for key, value in (+shares).items()])


def read(db: sqlite3.Connection, now: float) -> list[RecentCount]:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'recent_counts'").fetchone():
        return []
    return [
        RecentCount(name, agent or None, value, datetime.fromtimestamp(last_at, UTC))
        for name, agent, value, last_at in db.execute(_READ, [now - WINDOW_SECONDS])
    ]
