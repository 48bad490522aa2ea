"""The OTLP endpoints of the agent's port. They only move bytes: a worker process reads them."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from aiohttp import web

from sidecar.capture.otlp.grpc_server import serving_grpc
from sidecar.capture.otlp.responses import OtlpResponse, too_large
from sidecar.capture.otlp.settings import STAGING_FILE, OtlpSettings
from sidecar.capture.otlp.supervisor import OtlpSupervisor
from sidecar.capture.otlp.wire import OtlpSignal
from sidecar.settings import Settings

__all__ = ["OtlpSettings", "otlp_receiver"]

_SIGNALS = {"/v1/traces": OtlpSignal.TRACES, "/v1/logs": OtlpSignal.LOGS, "/v1/metrics": None}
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
        supervisor = OtlpSupervisor(settings, otlp, counters)
        stack.push_async_callback(supervisor.close)
        if (settings.spool_dir / STAGING_FILE).exists():
            supervisor.start()
        for path, signal in _SIGNALS.items():
            # Every method, so that none falls through to the model's upstream.
            app.router.add_route("*", path, partial(_handle, supervisor, signal))
        if otlp.grpc_port is None:
            yield None
        else:
            yield await stack.enter_async_context(
                serving_grpc(supervisor, host, otlp.grpc_port, token)
            )


async def _handle(
    supervisor: OtlpSupervisor, signal: OtlpSignal | None, request: web.Request
) -> web.Response:
    answer = await _receive(supervisor, signal, request)
    is_protobuf = request.content_type in _PROTOBUF
    return web.Response(
        status=answer.status,
        body=answer.as_protobuf() if is_protobuf else answer.as_json(signal),
        content_type=request.content_type if is_protobuf else _JSON,
        headers={503: {"Retry-After": "1"}, 405: {"Allow": "POST"}}.get(answer.status),
    )


async def _receive(
    supervisor: OtlpSupervisor, signal: OtlpSignal | None, request: web.Request
) -> OtlpResponse:
    if request.method != "POST":
        return OtlpResponse(405, "OTLP is sent with POST")
    if request.content_type not in (_JSON, *_PROTOBUF):
        return OtlpResponse(415, f"the Content-Type must be {_PROTOBUF[0]} or {_JSON}")
    if signal is None:
        return OtlpResponse()
    body = await _read_body(supervisor, request)
    if isinstance(body, OtlpResponse):
        return body
    encoding = request.headers.get("Content-Encoding", "")
    return await supervisor.submit(signal, body, request.content_type == _JSON, encoding)


async def _read_body(supervisor: OtlpSupervisor, request: web.Request) -> bytes | OtlpResponse:
    limit = supervisor.otlp.max_body_bytes
    chunks: list[bytes] = []
    size = 0
    try:
        if (request.content_length or 0) <= limit:
            async for chunk in request.content.iter_any():
                if size + len(chunk) > limit:
                    break
                if not supervisor.reserve(len(chunk), size):
                    return supervisor.shed()
                chunks.append(chunk)
                size += len(chunk)
            else:
                return b"".join(chunks)
    finally:
        supervisor.release(size)
    supervisor.counters["otlp_requests_refused"] += 1
    return too_large(f"the request is over {limit:,} bytes")
