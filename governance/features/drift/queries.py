"""Reads stored tasks as counts, and keeps them, so that a cycle reads only what has arrived."""

from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

from governance.core.store import Store
from governance.features.drift.agent_counts import AgentCounts, Group, Rows
from governance.features.drift.metrics import CAUSE_NUMBER, percent_sql, watched_tasks
from governance.features.drift.timestamps import BUCKET, DAY, floor, moment, seconds
from sidecar.rates import RATES, RATIOS, bucket_names, bucket_sql
from sidecar.settings import Settings

_INSERT_TAKES = timedelta(minutes=2)
"""A row gets its arrival time before it can be read."""

_EARLIEST_ARRIVAL = """
SELECT minOrNull(stopped_at) FROM task_rows
WHERE stopped_at >= {since:DateTime64(6, 'UTC')} AND (
    ingested_at >= {mark:DateTime64(6, 'UTC')} OR task_id IN (
        SELECT task_id FROM report_rows WHERE ingested_at >= {mark:DateTime64(6, 'UTC')}))
"""
_ROWS_AT_ONCE = 300_000
_DAILY_ROWS = """
SELECT toUInt32(toDate(stopped_at, 'UTC')) AS day, count() AS tasks FROM task_rows
WHERE stopped_at >= {since:DateTime64(6, 'UTC')} AND stopped_at < {until:DateTime64(6, 'UTC')}
GROUP BY day ORDER BY day
"""


class StoredCounts:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._groups: dict[tuple[str, Group], Rows] = {}
        self._span = (0, 0)
        self._mark: datetime | None = None

    def agents(self, since: int, until: int) -> list[AgentCounts]:
        """Each agent's counts, from the start of the day of `since`."""
        since = floor(since, DAY)
        self._refresh(since, until)
        by_agent: dict[str, dict[Group, Rows]] = defaultdict(dict)
        for (agent, group), rows in self._groups.items():
            by_agent[agent][group] = rows
        contexts = bucket_names(self._settings.context_buckets)
        late = round(self._settings.abandon_after_seconds)
        return [
            AgentCounts(agent, groups, contexts, since, until, late)
            for agent, groups in sorted(by_agent.items())
        ]

    def _refresh(self, since: int, until: int) -> None:
        mark = datetime.fromisoformat(self._store.value("SELECT now64(3, 'UTC')")) - _INSERT_TAKES
        # The first day moves at midnight. Reading afresh then also drops what was erased.
        start = since
        if self._mark and self._span[0] == since:
            late = self._store.value(_EARLIEST_ARRIVAL, since=moment(since), mark=self._mark)
            start = min(self._span[1], until)
            if late:
                start = min(start, floor(seconds(datetime.fromisoformat(late)), BUCKET))
        groups = {key: rows[:, rows[0] < start // BUCKET] for key, rows in self._groups.items()}
        groups = {key: rows for key, rows in groups.items() if rows.size and start > since}
        sql = _counts_sql(self._settings)
        for begin, end in self._query_spans(start, until):
            for row in self._store.rows(sql, since=moment(begin), until=moment(end)):
                # Causes that the store gave to records without one count as version 0.
                given = row["signal_versions"] and {"cause_id": 0} | row["signal_versions"]
                versions = tuple(sorted(given.items()))
                key = row["agent"], Group(row["model"], row["category"], versions)
                rows = np.array(row["columns"], np.int64)
                groups[key] = np.hstack([groups[key], rows]) if key in groups else rows
        self._groups, self._span, self._mark = groups, (since, until), mark

    def _query_spans(self, start: int, until: int) -> list[tuple[int, int]]:
        """As few spans as keep each answer small, since the query is costly even to plan."""
        if until - start <= DAY:
            return [(start, until)] if start < until else []
        edges, held = [start], 0
        for row in self._store.rows(_DAILY_ROWS, since=moment(start), until=moment(until)):
            if held and held + row["tasks"] > _ROWS_AT_ONCE:
                edges, held = [*edges, row["day"] * DAY], 0
            held += row["tasks"]
        return list(pairwise([*edges, until]))


def _counts_sql(settings: Settings) -> str:
    """Tasks that are alike in every rate share a row, with the rates as bits of two numbers."""

    def bits(conditions: list[str]) -> str:
        return " + ".join(f"toInt64({sql}) * {1 << bit}" for bit, sql in enumerate(conditions))

    edges = settings.context_buckets
    columns = [
        f"intDiv(toUnixTimestamp64Milli(stopped_at), {BUCKET * 1000})",
        f"indexOf({bucket_names(edges)}, {bucket_sql(edges)}) - 1",
        bits([rate.hit.sql for rate in RATES.values()]),
        bits([rate.among.sql for rate in RATES.values()]),
        "revision = 0",  # Derived by the search for abandoned tasks, and so always late.
        CAUSE_NUMBER,
        *map(percent_sql, RATIOS),
    ]
    names = [f"c{index}" for index in range(len(columns))]
    named = ", ".join(f"toInt64({sql}) AS {n}" for sql, n in zip(columns, names, strict=True))
    arrays = ", ".join(f"groupArray({name})" for name in [*names, "alike"])
    keys = "agent, model, category, signal_versions"
    tasks = watched_tasks(
        "stopped_at >= {since:DateTime64(6, 'UTC')} AND stopped_at < {until:DateTime64(6, 'UTC')}"
    )
    return (
        f"SELECT {keys}, [{arrays}] AS columns FROM ("
        f"SELECT {keys}, {named}, toInt64(count()) AS alike FROM {tasks}"
        f" GROUP BY {keys}, {', '.join(names)}) GROUP BY {keys}"
    )
