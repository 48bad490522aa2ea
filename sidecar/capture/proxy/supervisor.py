"""Feeds the worker process from a queue that is bounded in bytes, and restarts it when it dies."""

import asyncio
import json
import logging
from collections import Counter, deque
from contextlib import suppress
from typing import Any

from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.process.supervisor import run_worker
from sidecar.settings import Settings

_RESTART_SECONDS = 1
_FLUSH_SECONDS = 30
_GATHER_SECONDS = 0.02
_WRITE_BYTES = 1 << 20

log = logging.getLogger(__name__)


class ProxySupervisor:
    def __init__(self, settings: Settings, proxy: ProxySettings, counters: Counter[str]) -> None:
        self.counters = counters
        self.queued_bytes = 0
        self._limit = proxy.queue_bytes
        self._unsent: deque[list[bytes]] = deque()
        self._unconfirmed: deque[int] = deque()
        self._has_work = asyncio.Event()
        self._is_closing = False
        secret = settings.hash_key and settings.hash_key.get_secret_value()
        self._greeting = json.dumps(
            {
                "settings": settings.model_dump(mode="json") | {"hash_key": secret},
                "max_body_bytes": proxy.max_body_bytes,
            }
        ).encode()
        self._running = asyncio.create_task(self._keep_running())

    def submit(self, capture: Capture) -> None:
        """Never waits: a call that doesn't fit is counted and dropped."""
        frame = capture.frame()
        size = sum(map(len, frame))
        if self.queued_bytes + size > self._limit:
            self.counters["unassessed_queue_full"] += 1
            return
        self.queued_bytes += size
        self._unsent.append(frame)
        self._has_work.set()

    async def close(self) -> None:
        """Let the worker finish what is queued."""
        self._is_closing = True
        self._has_work.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._running, _FLUSH_SECONDS)
        if left := len(self._unsent) + len(self._unconfirmed):
            self.counters["unassessed_at_shutdown"] += left

    async def _keep_running(self) -> None:
        while True:
            try:
                await run_worker("sidecar.capture.proxy.worker", self._send, self._take_receipt)
            except OSError as error:
                log.warning("The assessment worker can't start: %s", error)
            if self._unconfirmed:
                # Not sent again: one of them may be what killed it.
                self.counters["unassessed_worker_died"] += len(self._unconfirmed)
                self._confirm(len(self._unconfirmed))
            if self._is_closing and not self._unsent:
                return
            log.warning("The assessment worker stopped, and will be started again")
            self.counters["worker_restarts"] += 1
            await asyncio.sleep(_RESTART_SECONDS)

    def _take_receipt(self, receipt: dict[str, Any]) -> None:
        self.counters.update(receipt["counters"])
        self._confirm(receipt["done"])

    async def _send(self, pipe: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, RuntimeError):
            pipe.write(self._greeting + b"\n")
            while self._unsent or not self._is_closing:
                await self._has_work.wait()
                # The agent gets its reply first, and calls share a write and the worker's waking.
                await asyncio.sleep(_GATHER_SECONDS)
                self._has_work.clear()
                while self._unsent:
                    pipe.writelines(self._take_frames())
                    await pipe.drain()
            pipe.close()

    def _take_frames(self) -> list[bytes]:
        pieces, size = [], 0
        while self._unsent and size < _WRITE_BYTES:
            frame = self._unsent.popleft()
            self._unconfirmed.append(sum(map(len, frame)))
            size += self._unconfirmed[-1]
            pieces += frame
        return pieces

    def _confirm(self, frames: int) -> None:
        for _ in range(frames):
            self.queued_bytes -= self._unconfirmed.popleft()
