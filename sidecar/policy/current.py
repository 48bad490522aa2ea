"""The policy in force, which follows its file."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from sidecar.errors import InputError
from sidecar.policy.engine import Policy
from sidecar.policy.loading import load_policy, policy_path

_LOOK_SECONDS = 1

log = logging.getLogger("sidecar")


class CurrentPolicy:
    """Raises InputError at first. Later, a file that is broken or gone leaves the old policy."""

    def __init__(self, name_or_path: str | Path, clock: Callable[[], float] = time.monotonic):
        path = policy_path(name_or_path)
        self.path = path.absolute()
        self._clock = clock
        self._stamp = self._read_stamp()
        self._policy = load_policy(path)
        self._looked_at = clock()
        self._lock = threading.Lock()

    def get(self) -> Policy:
        if self._clock() - self._looked_at >= _LOOK_SECONDS and self._lock.acquire(blocking=False):
            try:
                self._looked_at = self._clock()
                self._reload()
            finally:
                self._lock.release()
        return self._policy

    def _reload(self) -> None:
        if (stamp := self._read_stamp()) == self._stamp:
            return
        try:
            policy = load_policy(self.path)
        except InputError as error:
            log.warning("The old policy stays in force. %s", error)
        else:
            if self._read_stamp() != stamp:
                return  # It is still being written.
            self._policy = policy
        self._stamp = stamp

    def _read_stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size
