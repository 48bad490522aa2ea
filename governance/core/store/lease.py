"""Elects the one writer of decisions among the processes that share a ClickHouse server.

ClickHouse has no compare-and-set. So a process writes its claim and then reads the others': of
two that claim at once, at least one sees the other and withdraws. Only the server's clock counts.
"""

import threading
import time

from governance.core.store.connection import Store

LEASE_SECONDS = 15
RENEW_SECONDS = 3
_TRUSTED_SECONDS = LEASE_SECONDS / 3

_CLAIM = """
INSERT INTO writer_leases
SELECT {writer:String}, {place:String}, now64(6), now64(6) + toIntervalSecond({seconds:UInt32})
"""
_HOLDER = """
SELECT place FROM writer_leases FINAL
WHERE writer != {writer:String} AND expires_at > now64(6) ORDER BY written_at LIMIT 1
"""


def lease_holder(store: Store, other_than: str = "") -> str | None:
    """Where the active writer runs."""
    place: str | None = store.value(_HOLDER, writer=other_than)
    return place


class Lease:
    def __init__(self, store: Store, writer: str, place: str) -> None:
        self._store = store
        self._names = {"writer": writer, "place": place}
        self._lock = threading.Lock()
        self._claimed_at: float | None = None

    @property
    def is_held(self) -> bool:
        """True while the claim has long enough left for a write to finish within it."""
        claimed_at = self._claimed_at
        return claimed_at is not None and time.monotonic() - claimed_at < _TRUSTED_SECONDS

    def claim(self) -> str | None:
        """Take or renew the lease. Where another process has it, return that one's host."""
        with self._lock:
            if not self.is_held and (rival := lease_holder(self._store, self._names["writer"])):
                self._claimed_at = None
                return rival
            started = time.monotonic()
            self._store.command(_CLAIM, **self._names, seconds=LEASE_SECONDS)
            if rival := lease_holder(self._store, self._names["writer"]):
                self._withdraw()
                return rival
            self._claimed_at = started
            return None

    def release(self) -> None:
        with self._lock:
            if self._claimed_at is not None:
                self._withdraw()

    def _withdraw(self) -> None:
        self._claimed_at = None
        self._store.command(_CLAIM, **self._names, seconds=0)
