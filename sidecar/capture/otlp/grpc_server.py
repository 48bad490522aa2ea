"""OTLP over gRPC. Messages stay bytes here, and go the same way as those over HTTP."""

import hmac
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sidecar.capture.otlp.responses import OtlpResponse
from sidecar.capture.otlp.supervisor import OtlpSupervisor
from sidecar.capture.otlp.wire import OtlpSignal
from sidecar.errors import InputError

_SERVICES = {
    "trace.v1.TraceService": OtlpSignal.TRACES,
    "logs.v1.LogsService": OtlpSignal.LOGS,
    "metrics.v1.MetricsService": None,
}
_SHUTDOWN_SECONDS = 10


@asynccontextmanager
async def serving_grpc(
    supervisor: OtlpSupervisor, host: str, port: int, token: str | None
) -> AsyncIterator[int]:
    # Workers are started by exec, so gRPC's preparations for a fork would only stall and log.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    import grpc

    codes = {code.value[0]: code for code in grpc.StatusCode}

    def service(name: str, signal: OtlpSignal | None) -> Any:
        async def export(body: bytes, context: Any) -> bytes:
            if token and not _has_token(dict(context.invocation_metadata()), token):
                answer = OtlpResponse(401, "send the sidecar's token as the header x-sidecar-token")
            else:
                answer = (
                    await supervisor.submit(signal, body, False, "") if signal else OtlpResponse()
                )
            if answer.status != 200:
                await context.abort(codes[answer.rpc_code], answer.message)
            return answer.as_protobuf()

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        return grpc.method_handlers_generic_handler(
            f"opentelemetry.proto.collector.{name}", methods
        )

    server = grpc.aio.server(
        handlers=[service(name, signal) for name, signal in _SERVICES.items()],
        options=[
            ("grpc.max_receive_message_length", supervisor.otlp.max_body_bytes),
            ("grpc.so_reuseport", 0),  # Or two sidecars would share a port silently.
        ],
    )
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        bound = server.add_insecure_port(address)
    except RuntimeError:
        raise InputError(
            f"can't listen on {address}. Choose another port with --grpc-port."
        ) from None
    await server.start()
    try:
        yield bound
    finally:
        await server.stop(_SHUTDOWN_SECONDS)


def _has_token(metadata: dict[str, str], token: str) -> bool:
    scheme, _, credentials = metadata.get("authorization", "").partition(" ")
    offered = metadata.get("x-sidecar-token") or (credentials if scheme.lower() == "bearer" else "")
    return hmac.compare_digest(offered.strip().encode(errors="replace"), token.encode())
