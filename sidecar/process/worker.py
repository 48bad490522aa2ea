"""A worker process's end of `supervisor.py`."""

import gc
import json
import logging
import os
import select
import signal
import sqlite3
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sidecar.errors import InputError, describe_fault
from sidecar.process.logs import configure_logs

_READ_BYTES = 1 << 18
_NICENESS = 5

log = logging.getLogger("sidecar.worker")


class Pipes:
    """Frames come on standard input, and reports leave on standard output."""

    def __init__(self) -> None:
        set_up_child()
        # What a user's signal prints goes to standard error.
        self._reports = os.dup(1)
        os.dup2(2, 1)
        self._unread = bytearray()

    def read_config(self) -> dict[str, Any]:
        """The first line. Like `read`, it raises EOFError once the parent has closed the pipe."""
        while (end := self._unread.find(b"\n")) < 0:
            self._fill()
        config: dict[str, Any] = json.loads(self.read(end + 1))
        return config

    def is_readable(self, seconds: float | None) -> bool:
        return bool(self._unread or select.select([0], [], [], seconds)[0])

    def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._fill()
        with memoryview(self._unread) as view:
            data = bytes(view[:size])
        del self._unread[:size]
        return data

    def report(self, results: Sequence[object], counters: Mapping[str, int]) -> None:
        """`results` has one entry for each job done since the last report."""
        report = {"results": results, "counters": counters}
        # After a killed parent there is nobody to tell, but what it sent still counts.
        with suppress(ConnectionError):
            os.write(self._reports, json.dumps(report).encode() + b"\n")

    def _fill(self) -> None:
        if not (data := os.read(0, _READ_BYTES)):
            raise EOFError
        self._unread += data


def set_up_child() -> None:
    # A service manager signals every process, and the parent still has work to send.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    configure_logs()


def collect_garbage_rarely() -> None:
    """A batch is many small objects that die together, without the collector's help."""
    gc.freeze()
    gc.set_threshold(10_000)


def log_fault(error: Exception) -> None:
    log.error("%s", describe_fault(error))


def run_worker(work: Callable[[Pipes, dict[str, Any]], None], niceness: int = _NICENESS) -> None:
    """A worker module's entry point. `work` gets the pipes and the supervisor's configuration."""
    os.nice(niceness)  # Where cores are short, the agent and the relay come first.
    try:
        with suppress(EOFError):
            pipes = Pipes()
            work(pipes, pipes.read_config())
    except (InputError, sqlite3.Error) as error:
        sys.exit(f"error: {error}")
