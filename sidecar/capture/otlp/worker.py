"""The worker process: OTLP requests in, an answer for each out, and events to the spool."""

import logging
import sqlite3
import time
from typing import Any

from sidecar.capture.otlp.engine import Engine, Export
from sidecar.capture.otlp.responses import OtlpResponse, unavailable
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.wire import FRAME, OtlpSignal
from sidecar.process.worker import Pipes, collect_garbage_rarely, run_worker
from sidecar.settings import Settings
from sidecar.times import SteadyClock

_TICK_SECONDS = 0.2
_SCRUB_SECONDS = 1
_BATCH_BYTES = 2 << 20

log = logging.getLogger("sidecar.otlp")


class OtlpWorker:
    def __init__(self, engine: Engine, pipes: Pipes, clock: SteadyClock) -> None:
        self._engine = engine
        self._clock = clock
        self._pipes = pipes
        self._is_open = True
        self._scrub_at = 0.0

    def run(self) -> None:
        is_healthy = False
        while self._is_open:
            was_healthy, is_healthy = is_healthy, self._finalize(is_recovering=not is_healthy)
            if was_healthy and not is_healthy:
                log.warning("OTLP requests are rejected until tasks can be recorded again")
            if exports := self._read_batch():
                self._engine.counters["otlp_requests_shed"] += len(exports) * (not is_healthy)
                refusals = [unavailable("the sidecar can't write to its disk")] * len(exports)
                now = self._clock.now()
                ahead = time.time() - now
                for answer in self._engine.stage(exports, now, ahead) if is_healthy else refusals:
                    self._report(answer)
            self._report(None)
        self._engine.close(self._clock.now())
        self._report(None)

    def _finalize(self, *, is_recovering: bool) -> bool:
        now = self._clock.now()
        try:
            self._engine.finalize(now, at_once=is_recovering)
            if not 0 < self._scrub_at - now <= _SCRUB_SECONDS:
                self._engine.delete_old_text(now)
                self._scrub_at = now + _SCRUB_SECONDS
        except (sqlite3.Error, OSError) as error:
            if not is_recovering:
                log.warning("Tasks can't be recorded: %s", error)
            self._engine.repair_after(error)
            return False
        return True

    def _read_batch(self) -> list[Export]:
        """The requests that are waiting, which then share a commit."""
        batch: list[Export] = []
        size = 0
        try:
            while size < _BATCH_BYTES and self._pipes.is_readable(0 if batch else _TICK_SECONDS):
                is_logs, is_json, name, length = FRAME.unpack(self._pipes.read(FRAME.size))
                kind = OtlpSignal.LOGS if is_logs else OtlpSignal.TRACES
                encoding = name.rstrip(b"\0").decode(errors="replace")
                batch.append(Export(kind, self._pipes.read(length), is_json, encoding))
                # What a compressed request unpacks to isn't known yet.
                size += length * (100 if encoding else 1)
        except EOFError:
            self._is_open = False
        return batch

    def _report(self, answer: OtlpResponse | None) -> None:
        counters = +self._engine.counters
        if answer or counters:
            self._engine.counters.clear()
            results = [[answer.status, answer.message, answer.rejected]] if answer else []
            self._pipes.report(results, counters)


def _work(pipes: Pipes, config: dict[str, Any]) -> None:
    settings = Settings(**config["settings"])
    engine = Engine(settings, OtlpSettings(**config["otlp"]))
    collect_garbage_rarely()
    OtlpWorker(engine, pipes, SteadyClock(settings.abandon_after_seconds)).run()


if __name__ == "__main__":
    run_worker(_work)
