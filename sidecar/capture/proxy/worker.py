"""The worker process: captured calls in, events to the spool, and a report on each batch out."""

import logging
import sqlite3
from collections import Counter
from contextlib import closing, suppress
from typing import Any

from sidecar.capture.assessors import Assessors
from sidecar.capture.compression import TooLargeError
from sidecar.capture.live import LiveRecorder, RecordedCall
from sidecar.capture.proxy.capture import ASSESSED, HEADER, UNSTORED, Capture
from sidecar.capture.proxy.reading import read_call
from sidecar.delivery.publisher import Publisher
from sidecar.process.worker import Pipes, collect_garbage_rarely, log_fault, run_worker
from sidecar.providers.message_cache import MessageCache
from sidecar.recording import Recorder
from sidecar.settings import Settings

_BATCH_BYTES = 1 << 18
_FAULT = "unassessed_fault"

log = logging.getLogger("sidecar.worker")


class ProxyWorker:
    def __init__(self, settings: Settings, max_body_bytes: int, publisher: Publisher) -> None:
        recorder = Recorder.load(settings)
        self.assessors = Assessors(recorder)
        self._live = LiveRecorder(recorder)
        self._max_body_bytes = max_body_bytes
        self._messages = MessageCache()
        self._publisher = publisher

    def process(self, captures: list[Capture]) -> tuple[list[str], Counter[str]]:
        """The counter that each call falls under, and any other counts."""
        calls = [self._observe(capture) for capture in captures]
        self.assessors.finish()
        calls = [_FAULT if isinstance(c, RecordedCall) and c.has_fault else c for c in calls]
        items = [item for call in calls if isinstance(call, RecordedCall) for item in call.items]
        try:
            self._publisher.emit(items)
        except (sqlite3.Error, OSError) as error:
            log.warning("The spool took none of %d records: %s", len(items), error)
            return [UNSTORED] * len(captures), Counter(dropped_spool_error=len(items))
        return [call if isinstance(call, str) else ASSESSED for call in calls], Counter()

    def _observe(self, capture: Capture) -> RecordedCall | str:
        """The call, or the counter for why it goes unassessed."""
        try:
            try:
                call = read_call(capture, self._max_body_bytes, self._messages)
            except TooLargeError:
                return "unassessed_too_large"
            except ValueError:
                return "unassessed_unparsed"
            return self._live.observe(call, self.assessors)
        except Exception as error:
            log_fault(error)
            return _FAULT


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
        worker.assessors.close()


if __name__ == "__main__":
    run_worker(_work)
