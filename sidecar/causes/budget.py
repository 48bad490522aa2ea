"""Bounds how many titles a process writes."""

import threading
import time

from cachetools import LRUCache

_HOUR = 3600
_FOR_A_CAUSE = 5
"""Several subjects' titles outlast the erasure of one, and several wordings give a choice."""
_AT_FIRST_SIGHT = 1000
_IN_ALL = 2000
_REMEMBERED = 5000


class TitleBudget:
    """Decides which tasks write their cause's title: a few for each cause, each hour."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._since = time.monotonic()
        self._written: dict[str, set[str]] = {}
        self._seen: LRUCache[str, bool] = LRUCache(_REMEMBERED)

    def take(self, cause_id: str, title_id: str) -> bool:
        with self._lock:
            if (now := time.monotonic()) - self._since > _HOUR:
                self._since, self._written = now, {}
            if cause_id not in self._written:
                # When every error differs, what is left goes to the causes that repeat.
                most = _IN_ALL if cause_id in self._seen else _AT_FIRST_SIGHT
                self._seen[cause_id] = True
                if len(self._written) >= most:
                    return False
            titles = self._written.setdefault(cause_id, set())
            if title_id in titles or len(titles) >= _FOR_A_CAUSE:
                return False
            titles.add(title_id)
            return True
