"""Reads the `capture_gap` events: the times in which a way in may have lost calls."""

from datetime import datetime, timedelta
from typing import NamedTuple

from governance.core.store import Store
from sidecar.events import ModelCall
from sidecar.vocabulary import TaskKind

# A lasting overload gives many events, so each minute's are taken together.
_GAPS = """
SELECT JSONExtractString(raw, 'body', 'via') AS via,
    JSONExtract(raw, 'body', 'agent', 'Nullable(String)') AS agent,
    min(parseDateTime64BestEffort(JSONExtractString(raw, 'body', 'since'), 3, 'UTC')) AS since,
    max(time) AS until
FROM events
PREWHERE type = 'capture_gap' AND version = 1 AND {column} >= {{after:DateTime64(6, 'UTC')}}
GROUP BY via, agent, toStartOfMinute(time)
"""


class Gap(NamedTuple):
    via: str
    agent: str | None
    since: datetime
    until: datetime

    def may_hide_next(self, call: ModelCall, time: datetime, timeout: timedelta) -> bool:
        """Whether the call that was to follow this one may be among those lost."""
        # A subagent's record may bear its own name, where its calls bore its parent's.
        is_same_agent = self.agent in (None, call.agent) or call.kind is TaskKind.SUBAGENT
        return is_same_agent and self.via == call.via and self.since - timeout <= time <= self.until


def gaps_after(store: Store, time: datetime) -> list[Gap]:
    return _read(store, "time", time)


def arrived_gaps(store: Store, since: datetime) -> list[Gap]:
    return _read(store, "ingested_at", since)


def _read(store: Store, column: str, after: datetime) -> list[Gap]:
    return [
        Gap(row["via"], row["agent"], *map(datetime.fromisoformat, (row["since"], row["until"])))
        for row in store.rows(_GAPS.format(column=column), after=after)
    ]
