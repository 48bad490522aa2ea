"""Hands requests to the worker process, within a limit in bytes, and waits for its answers."""

import asyncio
import json
import logging
from collections import Counter, deque
from contextlib import suppress
from typing import Any

from sidecar.capture.otlp.responses import OtlpResponse, unavailable
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.wire import FRAME, Signal
from sidecar.process.supervisor import run_worker
from sidecar.settings import Settings

_RESTART_SECONDS = 1
_FLUSH_SECONDS = 30

log = logging.getLogger(__name__)


class OtlpSupervisor:
    """The worker starts with the first request, unless `start` was called before."""

    def __init__(self, settings: Settings, otlp: OtlpSettings, counters: Counter[str]) -> None:
        self.otlp = otlp
        self.counters = counters
        self._held_bytes = 0
        self._unsent: deque[tuple[bytes, bytes, asyncio.Future[OtlpResponse]]] = deque()
        self._unanswered: deque[tuple[int, asyncio.Future[OtlpResponse]]] = deque()
        self._has_work = asyncio.Event()
        self._is_closing = False
        self._running: asyncio.Task[None] | None = None
        secret = settings.hash_key and settings.hash_key.get_secret_value()
        greeting = {
            "settings": settings.model_dump(mode="json") | {"hash_key": secret},
            "otlp": otlp.model_dump(mode="json"),
        }
        self._greeting = json.dumps(greeting).encode() + b"\n"

    def start(self) -> None:
        self._running = self._running or asyncio.create_task(self._keep_running())

    def reserve(self, size: int, own: int = 0) -> bool:
        """Make room for more of a request that holds `own` bytes. One alone always fits."""
        if self._held_bytes > own and self._held_bytes + size > self.otlp.queue_bytes:
            return False
        self._held_bytes += size
        return True

    def release(self, size: int) -> None:
        self._held_bytes -= size

    def shed(self) -> OtlpResponse:
        self.counters["otlp_requests_shed"] += 1
        return unavailable("the sidecar is busy")

    async def submit(
        self, signal: Signal, body: bytes, is_json: bool, encoding: str
    ) -> OtlpResponse:
        if not body:
            return OtlpResponse()
        if self._is_closing or not self.reserve(len(body)):
            return self.shed()
        self.start()
        answer: asyncio.Future[OtlpResponse] = asyncio.get_running_loop().create_future()
        name = encoding.encode(errors="replace")
        header = FRAME.pack(signal is Signal.LOGS, is_json, name, len(body))
        self._unsent.append((header, body, answer))
        self._has_work.set()
        return await asyncio.shield(answer)

    async def close(self) -> None:
        """Let the worker record what has stopped. Running tasks stay staged for the next start."""
        self._is_closing = True
        self._has_work.set()
        if self._running:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._running, _FLUSH_SECONDS)
        self._turn_all_away()

    async def _keep_running(self) -> None:
        while not self._is_closing or self._unsent:
            try:
                await run_worker("sidecar.capture.otlp.worker", self._send, self._take_receipt)
            except OSError as error:
                log.warning("The OTLP worker can't start: %s", error)
            self._turn_all_away()
            if not self._is_closing:
                log.warning("The OTLP worker stopped, and will be started again")
                self.counters["worker_restarts"] += 1
                await asyncio.sleep(_RESTART_SECONDS)

    def _take_receipt(self, receipt: dict[str, Any]) -> None:
        self.counters.update(receipt["counters"])
        if receipt["answer"]:
            self._answer(OtlpResponse(*receipt["answer"]))

    async def _send(self, pipe: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, RuntimeError):
            pipe.write(self._greeting)
            while self._unsent or not self._is_closing:
                await self._has_work.wait()
                self._has_work.clear()
                while self._unsent:
                    pipe.writelines(self._take_frame())
                    await pipe.drain()
            pipe.close()

    def _take_frame(self) -> list[bytes]:
        header, body, answer = self._unsent.popleft()
        self._unanswered.append((len(body), answer))
        return [header, body]

    def _answer(self, answer: OtlpResponse) -> None:
        size, waiting = self._unanswered.popleft()
        self.release(size)
        waiting.set_result(answer)

    def _turn_all_away(self) -> None:
        while self._unsent:
            self._take_frame()
        while self._unanswered:
            self._answer(self.shed())
