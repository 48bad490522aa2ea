"""The consumers' lag, and from it the time up to which the store holds every call."""

import logging
from collections import Counter, deque
from datetime import UTC, datetime, timedelta

from governance.core.store import Store
from sidecar.delivery.kafka.cluster import Cluster, KafkaUnavailableError, Position

_RECONNECT_GRACE = timedelta(seconds=30)

# Shippers send their oldest records first, so the old calls that arrive show how far behind one is.
_OLDEST_ARRIVING = """
SELECT minOrNull(time) FROM call_rows
WHERE ingested_at >= now64(3) - toIntervalMillisecond({window:UInt32}) AND awaits IS NOT NULL
"""

Positions = dict[tuple[str, int], Position]

log = logging.getLogger(__name__)


class ConsumerLag:
    def __init__(self, cluster: Cluster) -> None:
        self.lag: Counter[str] = Counter()
        self.reachable_since: datetime | None = None
        self._cluster = cluster
        self._has_failed = False
        self._awaited: deque[tuple[datetime, Positions]] = deque(maxlen=1000)
        self._stored_through: datetime | None = None

    def refresh(self) -> None:
        now = datetime.now(UTC)
        try:
            positions = self._cluster.positions()
        except KafkaUnavailableError as error:
            if not self._has_failed:
                log.warning("Kafka doesn't answer: %s", error)
            self.reachable_since, self._has_failed = None, True
            return
        if self._has_failed:
            log.info("Kafka answers again")
        self.note(now, positions)

    def note(self, now: datetime, positions: Positions) -> None:
        """Under traffic the lag is never zero, so track which earlier end offsets are committed."""
        self.reachable_since, self._has_failed = self.reachable_since or now, False
        lag = Counter(dict.fromkeys(self._cluster.topics, 0))
        for (topic, _), position in positions.items():
            lag[topic] += position.lag
        self.lag = lag
        self._awaited.append((now, positions))
        while self._awaited and all(
            place not in positions or positions[place].committed >= then.end
            for place, then in self._awaited[0][1].items()
        ):
            self._stored_through = self._awaited.popleft()[0]

    def horizon(self, store: Store, timeout: timedelta) -> datetime | None:
        """The time before which no call is still on its way, as far as we can tell from here."""
        grace = min(_RECONNECT_GRACE, max(timeout, timedelta(seconds=5)))
        since, through = self.reachable_since, self._stored_through
        # After an outage the spools hold calls, and their shippers take a moment to reconnect.
        if since is None or through is None or through < since + grace:
            return None
        window = grace + (datetime.now(UTC) - through)
        oldest = store.value(_OLDEST_ARRIVING, window=min(window // timedelta(seconds=1e-3), 2**31))
        return min(through, datetime.fromisoformat(oldest)) if oldest else through
