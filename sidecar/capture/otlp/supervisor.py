"""Hands requests to the worker process, within a limit in bytes, and waits for its answers."""

import asyncio
from collections import Counter
from typing import Any

from sidecar.capture.otlp.responses import OtlpResponse, unavailable
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.wire import FRAME, OtlpSignal
from sidecar.process.supervisor import Supervisor, settings_for_worker
from sidecar.settings import Settings

Waiting = tuple[int, asyncio.Future[OtlpResponse]]
"""A request's size, and where its response goes."""


class OtlpSupervisor(Supervisor[Waiting]):
    """The worker starts with the first request, unless `start` was called before."""

    name = "OTLP worker"
    module = "sidecar.capture.otlp.worker"

    def __init__(self, settings: Settings, otlp: OtlpSettings, counters: Counter[str]) -> None:
        config = {"settings": settings_for_worker(settings), "otlp": otlp.model_dump(mode="json")}
        super().__init__(config, counters)
        self.otlp = otlp
        self._held_bytes = 0

    def reserve(self, size: int, own: int = 0) -> bool:
        """Reserve more bytes for a request that has `own`. A lone request always fits."""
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
        self, signal: OtlpSignal, body: bytes, is_json: bool, encoding: str
    ) -> OtlpResponse:
        if not body:
            return OtlpResponse()
        if self.is_closing or not self.reserve(len(body)):
            return self.shed()
        self.start()
        answer: asyncio.Future[OtlpResponse] = asyncio.get_running_loop().create_future()
        name = encoding.encode(errors="replace")
        header = FRAME.pack(signal is OtlpSignal.LOGS, is_json, name, len(body))
        self.send([header, body], (len(body), answer))
        return await asyncio.shield(answer)

    def on_result(self, job: Waiting, result: list[Any]) -> None:
        self._respond(job, OtlpResponse(*result))

    def on_exit(self) -> None:
        """Exporters send a request again after a 503."""
        for job in self.take_all():
            self._respond(job, self.shed())

    async def close(self) -> None:
        """Let the worker record what has stopped. Running tasks stay staged for the next start."""
        await super().close()
        self.on_exit()

    def _respond(self, job: Waiting, response: OtlpResponse) -> None:
        self.release(job[0])
        job[1].set_result(response)
