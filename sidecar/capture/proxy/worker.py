"""The worker process: captured calls in, events to the spool, and a report on each batch out."""

import logging
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from typing import Any

from sidecar.capture.compression import TooLargeError
from sidecar.capture.live import LiveRecorder
from sidecar.capture.proxy.capture import ASSESSED, HEADER, UNSTORED, Capture
from sidecar.capture.proxy.reading import read_call
from sidecar.delivery.publisher import Publisher
from sidecar.process.worker import Pipes, collect_garbage_rarely, log_fault, run_worker
from sidecar.providers.message_cache import MessageCache
from sidecar.recording import Item, Recorder
from sidecar.settings import Settings

_BATCH_BYTES = 1 << 18

log = logging.getLogger("sidecar.worker")


class ProxyWorker:
    def __init__(self, settings: Settings, max_body_bytes: int, publisher: Publisher) -> None:
        self._live = LiveRecorder(Recorder.load(settings))
        self._max_body_bytes = max_body_bytes
        self._messages = MessageCache()
        self._publisher = publisher

    def process(self, captures: list[Capture]) -> tuple[list[str], Counter[str]]:
        """The counter that each call falls under, and any other counts."""
        items: list[Item] = []
        results = [self._assess(capture, items) for capture in captures]
        try:
            self._publisher.emit(items)
        except (sqlite3.Error, OSError) as error:
            log.warning("The spool took none of %d records: %s", len(items), error)
            return [UNSTORED] * len(captures), Counter(dropped_spool_error=len(items))
        return results, Counter()

    def _assess(self, capture: Capture, items: list[Item]) -> str:
        """Add the call's events to `items`, and return the counter that it falls under."""
        try:
            try:
                call = read_call(capture, self._max_body_bytes, self._messages)
            except TooLargeError:
                return "unassessed_too_large"
            except ValueError:
                return "unassessed_unparsed"
            items += self._live.observe(call).items
        except Exception as error:
            log_fault(error)
            return "unassessed_fault"
        return ASSESSED


def _read_batch(pipes: Pipes) -> list[Capture]:
    """Wait for one call, and take those behind it, to share a commit. Empty at the end."""
    batch: list[Capture] = []
    size = 0
    with suppress(EOFError):
        while not batch or (size < _BATCH_BYTES and pipes.is_readable(0)):
            sizes = HEADER.unpack(pipes.read(HEADER.size))
            batch.append(Capture.from_frame(*map(pipes.read, sizes)))
            size += sum(sizes)
    return batch


def _work(pipes: Pipes, config: dict[str, Any]) -> None:
    settings = Settings(**config["settings"])
    with closing(Publisher(settings)) as publisher:
        worker = ProxyWorker(settings, config["max_body_bytes"], publisher)
        collect_garbage_rarely()
        while batch := _read_batch(pipes):
            pipes.report(*worker.process(batch))


if __name__ == "__main__":
    run_worker(_work)
