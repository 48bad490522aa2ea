"""What both worker processes do about their pipes, their priority and their faults."""

import gc
import json
import logging
import os
import select
import signal
import traceback
from contextlib import suppress
from typing import Any

from sidecar.process.logs import configure_logs

_READ_BYTES = 1 << 18
_NICENESS = 5

log = logging.getLogger("sidecar.worker")


class Pipes:
    """Frames come on standard input, and receipts leave on standard output."""

    def __init__(self) -> None:
        # A service manager signals every process, and the parent still has frames to send.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # Where cores are short, the agent and the relay come first.
        os.nice(_NICENESS)
        configure_logs()
        # What a user's signal prints goes to standard error.
        self._receipts = os.dup(1)
        os.dup2(2, 1)
        self._unread = bytearray()

    def greeting(self) -> dict[str, Any]:
        """The first line. Like `read`, it raises EOFError once the parent has closed the pipe."""
        while (end := self._unread.find(b"\n")) < 0:
            self._fill()
        greeting: dict[str, Any] = json.loads(self.read(end + 1))
        return greeting

    def is_readable(self, seconds: float | None) -> bool:
        return bool(self._unread or select.select([0], [], [], seconds)[0])

    def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._fill()
        with memoryview(self._unread) as view:
            data = bytes(view[:size])
        del self._unread[:size]
        return data

    def report(self, receipt: dict[str, Any]) -> None:
        # After a killed parent there is nobody to tell, but what it sent still counts.
        with suppress(ConnectionError):
            os.write(self._receipts, json.dumps(receipt).encode() + b"\n")

    def _fill(self) -> None:
        if not (data := os.read(0, _READ_BYTES)):
            raise EOFError
        self._unread += data


def collect_garbage_rarely() -> None:
    """A batch is many small objects that die together, without the collector's help."""
    gc.freeze()
    gc.set_threshold(10_000)


def log_fault(error: Exception) -> None:
    """The class and the place only: the message could quote unredacted text."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    log.error("%s at %s:%s", type(error).__name__, place.filename, place.lineno)
