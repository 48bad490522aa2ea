"""The worker process: captured calls in, events to the spool, and a receipt for each batch out."""

import json
import logging
import os
import select
import signal
import sqlite3
import sys
import time
import traceback
from collections import Counter
from contextlib import closing, suppress
from typing import BinaryIO

from sidecar.capture.compression import TooLargeError
from sidecar.capture.live import Tracker
from sidecar.capture.proxy.capture import HEADER, Capture
from sidecar.capture.proxy.reading import read_call
from sidecar.delivery.outlet import Outlet
from sidecar.errors import InputError
from sidecar.process.logs import configure_logs
from sidecar.recording import Item, Recorder
from sidecar.settings import Settings

_BATCH_SECONDS = 0.05
_PIPE_BYTES = 1 << 20

log = logging.getLogger("sidecar.worker")


class Worker:
    def __init__(self, settings: Settings, max_body_bytes: int, outlet: Outlet) -> None:
        self._tracker = Tracker(Recorder.load(settings))
        self._max_body_bytes = max_body_bytes
        self._outlet = outlet

    def process(self, captures: list[Capture]) -> Counter[str]:
        counters: Counter[str] = Counter()
        items: list[Item] = []
        for capture in captures:
            counters[self._assess(capture, items)] += 1
        try:
            self._outlet.emit(items)
        except (sqlite3.Error, OSError) as error:
            log.warning("The spool took none of %d records: %s", len(items), error)
            counters["dropped_spool_error"] += len(items)
        return counters

    def _assess(self, capture: Capture, items: list[Item]) -> str:
        """Add the call's events to `items`, and return the counter that it falls under."""
        try:
            try:
                call = read_call(capture, self._max_body_bytes)
            except TooLargeError:
                return "unassessed_too_large"
            except ValueError:
                return "unassessed_unparsed"
            items += self._tracker.observe(call).items
        except Exception as error:
            # The class and the place only: the message could quote unredacted text.
            place = traceback.extract_tb(error.__traceback__)[-1]
            log.error("%s at %s:%s", type(error).__name__, place.filename, place.lineno)
            return "unassessed_fault"
        return "assessed_calls"


def _read_exactly(pipe: BinaryIO, size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := pipe.read(min(size, _PIPE_BYTES))):
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _read_batch(pipe: BinaryIO) -> list[Capture]:
    """Wait for one call, then briefly for more, so that they share a commit. Empty at the end."""
    batch: list[Capture] = []
    with suppress(EOFError):
        deadline = size = 0.0
        while not batch or select.select([pipe], [], [], max(0, deadline - time.monotonic()))[0]:
            sizes = HEADER.unpack(_read_exactly(pipe, HEADER.size))
            batch.append(Capture.from_frame(*(_read_exactly(pipe, each) for each in sizes)))
            deadline = deadline or time.monotonic() + _BATCH_SECONDS
            size += sum(sizes)
            if time.monotonic() >= deadline or size >= _PIPE_BYTES:
                break
    return batch


def main() -> None:
    # A service manager signals every process, and the relay still has calls to send.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    configure_logs()
    # Receipts keep the real standard output. What a user's signal prints goes to standard error.
    receipts = os.dup(1)
    os.dup2(2, 1)
    with open(0, "rb", buffering=0) as pipe:
        if not (line := pipe.readline()):
            return
        greeting = json.loads(line)
        settings = Settings(**greeting["settings"])
        with closing(Outlet(settings)) as outlet:
            worker = Worker(settings, greeting["max_body_bytes"], outlet)
            while batch := _read_batch(pipe):
                receipt = {"done": len(batch), "counters": worker.process(batch)}
                # After a killed relay there is nobody to tell, but the pipe's calls still count.
                with suppress(BrokenPipeError):
                    os.write(receipts, json.dumps(receipt).encode() + b"\n")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
