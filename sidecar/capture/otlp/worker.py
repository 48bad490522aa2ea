"""The worker process: OTLP requests in, an answer for each out, and events to the spool."""

import gc
import json
import logging
import os
import select
import signal
import sqlite3
import sys
import time
from contextlib import suppress
from io import FileIO

from sidecar.capture.otlp.answers import Answer, unavailable
from sidecar.capture.otlp.engine import Engine, Export
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.wire import FRAME, Signal
from sidecar.errors import InputError
from sidecar.process.logs import configure_logs
from sidecar.settings import Settings

_TICK_SECONDS = 0.2
_SCRUB_SECONDS = 1
_BATCH_BYTES = 2 << 20

log = logging.getLogger("sidecar.otlp")


class Worker:
    def __init__(self, engine: Engine, requests: FileIO, receipts: int) -> None:
        self._engine = engine
        self._requests = requests
        self._receipts = receipts
        self._is_open = True
        self._scrub_at = 0.0

    def run(self) -> None:
        is_settled = False
        while self._is_open:
            was_settled, is_settled = is_settled, self._settle(is_recovering=not is_settled)
            if was_settled and not is_settled:
                log.warning("OTLP requests are turned away until tasks can be recorded again")
            if exports := self._read_batch():
                refusals = [unavailable("the sidecar can't write to its disk")] * len(exports)
                for answer in self._engine.stage(exports, time.time()) if is_settled else refusals:
                    self._report(answer)
            self._report(None)
        self._engine.close(time.time())
        self._report(None)

    def _settle(self, *, is_recovering: bool) -> bool:
        now = time.time()
        try:
            self._engine.settle(now, at_once=is_recovering)
            if not 0 < self._scrub_at - now <= _SCRUB_SECONDS:
                self._engine.delete_old_text(now)
                self._scrub_at = now + _SCRUB_SECONDS
        except (sqlite3.Error, OSError) as error:
            if not is_recovering:
                log.warning("Tasks can't be recorded: %s", error)
            return False
        return True

    def _read_batch(self) -> list[Export]:
        """The requests that are waiting, which then share a commit."""
        batch: list[Export] = []
        size = 0
        try:
            while size < _BATCH_BYTES and self._is_readable(0 if batch else _TICK_SECONDS):
                is_logs, is_json, name, length = FRAME.unpack(self._read(FRAME.size))
                kind = Signal.LOGS if is_logs else Signal.TRACES
                encoding = name.rstrip(b"\0").decode(errors="replace")
                batch.append(Export(kind, self._read(length), is_json, encoding))
                # What a compressed request unpacks to isn't known yet.
                size += length * (100 if encoding else 1)
        except EOFError:
            self._is_open = False
        return batch

    def _is_readable(self, seconds: float) -> bool:
        return bool(select.select([self._requests], [], [], seconds)[0])

    def _read(self, size: int) -> bytes:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            if not (count := self._requests.readinto(rest)):
                raise EOFError
            rest = rest[count:]
        return bytes(data)

    def _report(self, answer: Answer | None) -> None:
        counters = +self._engine.counters
        if answer or counters:
            self._engine.counters.clear()
            fields = answer and [answer.status, answer.message, answer.rejected]
            # After a killed receiver there is nobody to tell, but staged tasks still count.
            with suppress(ConnectionError):
                line = json.dumps({"answer": fields, "counters": counters})
                os.write(self._receipts, line.encode() + b"\n")


def main() -> None:
    # A service manager signals every process, and the receiver still has requests to send.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    configure_logs()
    # Receipts keep the real standard output. What a user's signal prints goes to standard error.
    receipts = os.dup(1)
    os.dup2(2, 1)
    with FileIO(0) as requests:
        if line := requests.readline():
            greeting = json.loads(line)
            engine = Engine(Settings(**greeting["settings"]), OtlpSettings(**greeting["otlp"]))
            # A batch is many small objects that die together.
            gc.freeze()
            gc.set_threshold(50_000)
            Worker(engine, requests, receipts).run()


if __name__ == "__main__":
    try:
        main()
    except (InputError, sqlite3.Error) as error:
        sys.exit(f"error: {error}")
