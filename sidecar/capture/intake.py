"""The routes under `/sidecar/v1/` on the agent's port: the SDK's observations, and reports.

An agent can say only what happened. Assessment, redaction and ids of events are made here.
"""

import asyncio
import logging
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from hashlib import blake2b

from aiohttp import web
from cachetools import FIFOCache
from pydantic import ValidationError

from sidecar.capture.compression import TooLargeError, decompress
from sidecar.capture.sdk.event_builder import EventBuilder
from sidecar.capture.sdk.observations import (
    MAX_BATCH_BYTES,
    MAX_BATCH_LINES,
    MAX_REPORT_BYTES,
    PATH,
    Report,
    ReportFields,
    parse_observation,
)
from sidecar.delivery.publisher import Publisher
from sidecar.errors import InputError, describe_invalid
from sidecar.inputs.text import decode_text
from sidecar.parsing import MAX_CALL_VALUES, check_cost
from sidecar.process.serving import error_response
from sidecar.recording import Item, Recorder
from sidecar.settings import Settings

MAX_WAITING_BYTES = 256 << 20
"""How much of all requests together is held before the intake answers 503."""

_REQUEST_BYTES = 64 << 10
"""What a request counts for beside its body, which also bounds their number."""
_READ_SECONDS = 60
_REMEMBERED_BATCHES = 10_000
_MAX_FAULT_LENGTH = 300

log = logging.getLogger(__name__)


class _HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(slots=True)
class _Receipt:
    accepted: int = 0
    rejected: list[dict[str, object]] = field(default_factory=list)
    counters: Counter[str] = field(default_factory=Counter)


@asynccontextmanager
async def intake_routes(
    app: web.Application, settings: Settings, counters: Counter[str]
) -> AsyncIterator[None]:
    """Add the routes. Enter this before the app's catch-all route is added, and before it runs."""
    writer = _Writer(settings)
    thread = ThreadPoolExecutor(1, thread_name_prefix="sidecar-intake")
    intake = _Intake(writer, thread, counters)
    app.router.add_post(PATH, intake.observations)
    app.router.add_post("/sidecar/v1/tasks/{task_id:.+}/report", intake.report)
    # So that a mistyped path of ours is never relayed to a provider.
    app.router.add_route("*", "/sidecar/{rest:.*}", _no_such_route)
    try:
        yield
    finally:
        await asyncio.to_thread(thread.shutdown)
        await asyncio.to_thread(writer.close)


class _Intake:
    """The part on the event loop, which only reads bytes and answers."""

    def __init__(
        self, writer: "_Writer", thread: ThreadPoolExecutor, counters: Counter[str]
    ) -> None:
        self._writer = writer
        self._thread = thread
        self._counters = counters
        self._held_bytes = 0

    async def observations(self, request: web.Request) -> web.Response:
        write = partial(self._writer.batch, request.headers.get("Content-Encoding"))
        return await self._take(request, MAX_BATCH_BYTES, write)

    async def report(self, request: web.Request) -> web.Response:
        write = partial(self._writer.report, request.match_info["task_id"], datetime.now(UTC))
        return await self._take(request, MAX_REPORT_BYTES, write)

    async def _take(
        self, request: web.Request, limit: int, write: Callable[[bytes], _Receipt]
    ) -> web.Response:
        try:
            async with self._buffered_body(request, limit) as chunks:
                receipt = await asyncio.get_running_loop().run_in_executor(
                    self._thread, lambda: write(b"".join(chunks))
                )
        except _HttpError as refusal:
            self._counters["sdk_requests_refused"] += 1
            return error_response(refusal.status, str(refusal))
        self._counters.update(+receipt.counters)
        return web.json_response({"accepted": receipt.accepted, "rejected": receipt.rejected})

    @asynccontextmanager
    async def _buffered_body(self, request: web.Request, limit: int) -> AsyncIterator[list[bytes]]:
        """Read the body, and count it against the limit on all bodies until it is dealt with."""
        chunks: list[bytes] = []
        size = 0
        self._held_bytes += _REQUEST_BYTES
        try:
            try:
                async with asyncio.timeout(_READ_SECONDS):
                    while True:
                        if max(size, request.content_length or 0) > limit:
                            raise _HttpError(413, f"the body is over {limit:,} bytes")
                        if self._held_bytes > MAX_WAITING_BYTES:
                            raise _HttpError(503, "the sidecar is busy: try again")
                        if not (chunk := await request.content.readany()):
                            break
                        chunks.append(chunk)
                        size += len(chunk)
                        self._held_bytes += len(chunk)
            except TimeoutError:
                raise _HttpError(408, f"the body took over {_READ_SECONDS} seconds") from None
            yield chunks
        finally:
            self._held_bytes -= size + _REQUEST_BYTES


class _Writer:
    """The part on the intake's one thread. It opens nothing until an agent sends something."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._builder: EventBuilder | None = None
        self._publisher: Publisher | None = None
        self._stored: FIFOCache[bytes, int] = FIFOCache(_REMEMBERED_BATCHES)

    def batch(self, encoding: str | None, body: bytes) -> _Receipt:
        # A sender that missed our answer sends the same bytes again.
        digest = blake2b(body, digest_size=16).digest()
        if digest in self._stored:
            return _Receipt(self._stored[digest])
        receipt = _Receipt()
        items: list[Item] = []
        for number, line in _lines(body, encoding):
            try:
                observation = parse_observation(line)
            except ValidationError as error:
                receipt.rejected.append({"line": number, "error": _fault(error)})
                receipt.counters["dropped_sdk_invalid"] += 1
            else:
                items += self._opened()[0].record(observation, receipt.counters)
                receipt.accepted += 1
        if not receipt.accepted:
            first = receipt.rejected[0] if receipt.rejected else {"line": 1, "error": "it is empty"}
            raise _HttpError(400, f"line {first['line']}: {first['error']}")
        self._emit(items)
        self._stored[digest] = receipt.accepted
        return receipt

    def report(self, task_id: str, time: datetime, body: bytes) -> _Receipt:
        try:
            fields = ReportFields.model_validate_json(decode_text(body))
            report = Report(task_id=task_id, time=time, fields=fields)
        except ValidationError as error:
            raise _HttpError(400, _fault(error)) from None
        receipt = _Receipt(accepted=1)
        self._emit(self._opened()[0].record(report, receipt.counters))
        return receipt

    def close(self) -> None:
        if self._publisher:
            self._publisher.close()

    def _opened(self) -> tuple[EventBuilder, Publisher]:
        try:
            self._builder = self._builder or EventBuilder(Recorder.load(self._settings))
            self._publisher = self._publisher or Publisher(self._settings)
        except InputError as error:
            raise _unavailable(error) from None
        return self._builder, self._publisher

    def _emit(self, items: list[Item]) -> None:
        try:
            self._opened()[1].emit(items)
        except (sqlite3.Error, OSError) as error:
            raise _unavailable(error) from None


def _lines(body: bytes, encoding: str | None) -> list[tuple[int, bytes]]:
    try:
        body = decompress(body, encoding, MAX_BATCH_BYTES)
        check_cost(body, MAX_CALL_VALUES)
    except ValueError as error:
        raise _HttpError(413 if isinstance(error, TooLargeError) else 400, str(error)) from None
    lines = body.removeprefix(b"\xef\xbb\xbf").rstrip().split(b"\n", MAX_BATCH_LINES)
    if len(lines) > MAX_BATCH_LINES:
        raise _HttpError(413, f"the body has over {MAX_BATCH_LINES:,} lines")
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def _fault(error: ValidationError) -> str:
    return describe_invalid(error)[:_MAX_FAULT_LENGTH]


def _unavailable(error: Exception) -> _HttpError:
    log.warning("The intake can't write to the spool: %s", error)
    return _HttpError(503, "the sidecar can't write to its spool: see its log")


async def _no_such_route(request: web.Request) -> web.Response:
    return error_response(404, f"POST to {PATH} or /sidecar/v1/tasks/ID/report")
