"""The OTLP endpoints of the agent's port. They only move bytes: a worker process reads them."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from aiohttp import web

from sidecar.capture.otlp.answers import Answer, too_large
from sidecar.capture.otlp.grpc_server import serving_grpc
from sidecar.capture.otlp.intake import Intake
from sidecar.capture.otlp.settings import STAGING_FILE, OtlpSettings
from sidecar.capture.otlp.wire import Signal
from sidecar.settings import Settings

__all__ = ["OtlpSettings", "otlp_receiver"]

_SIGNALS = {"/v1/traces": Signal.TRACES, "/v1/logs": Signal.LOGS, "/v1/metrics": None}
_JSON = "application/json"
_PROTOBUF = ("application/x-protobuf", "application/protobuf")


@asynccontextmanager
async def otlp_receiver(
    app: web.Application,
    settings: Settings,
    otlp: OtlpSettings,
    counters: Counter[str],
    *,
    host: str,
    token: str | None,
) -> AsyncIterator[int | None]:
    """Add the routes to an app that isn't serving yet, and yield the gRPC port if there is one."""
    async with AsyncExitStack() as stack:
        intake = Intake(settings, otlp, counters)
        stack.push_async_callback(intake.close)
        if (settings.spool_dir / STAGING_FILE).exists():
            intake.start()
        for path, signal in _SIGNALS.items():
            # Every method, so that none falls through to the model's upstream.
            app.router.add_route("*", path, partial(_handle, intake, signal))
        if otlp.grpc_port is None:
            yield None
        else:
            yield await stack.enter_async_context(serving_grpc(intake, host, otlp.grpc_port, token))


async def _handle(intake: Intake, signal: Signal | None, request: web.Request) -> web.Response:
    answer = await _receive(intake, signal, request)
    is_protobuf = request.content_type in _PROTOBUF
    return web.Response(
        status=answer.status,
        body=answer.as_protobuf() if is_protobuf else answer.as_json(signal),
        content_type=request.content_type if is_protobuf else _JSON,
        headers={503: {"Retry-After": "1"}, 405: {"Allow": "POST"}}.get(answer.status),
    )


async def _receive(intake: Intake, signal: Signal | None, request: web.Request) -> Answer:
    if request.method != "POST":
        return Answer(405, "OTLP is sent with POST")
    if request.content_type not in (_JSON, *_PROTOBUF):
        return Answer(415, f"the Content-Type must be {_PROTOBUF[0]} or {_JSON}")
    if signal is None:
        return Answer()
    body = await _read_body(intake, request)
    if isinstance(body, Answer):
        return body
    encoding = request.headers.get("Content-Encoding", "")
    return await intake.submit(signal, body, request.content_type == _JSON, encoding)


async def _read_body(intake: Intake, request: web.Request) -> bytes | Answer:
    limit = intake.otlp.max_body_bytes
    chunks: list[bytes] = []
    size = 0
    try:
        if (request.content_length or 0) <= limit:
            async for chunk in request.content.iter_any():
                if size + len(chunk) > limit:
                    break
                if not intake.reserve(len(chunk), size):
                    return intake.shed()
                chunks.append(chunk)
                size += len(chunk)
            else:
                return b"".join(chunks)
    finally:
        intake.release(size)
    intake.counters["otlp_requests_refused"] += 1
    return too_large(f"the request is over {limit:,} bytes")
