"""What the receiver answers, and how OTLP spells that.

The two tiny messages are written out here, so that the relay's process needn't load protobuf.
"""

import json
from dataclasses import dataclass

from sidecar.capture.otlp.wire import OtlpSignal

_RPC_CODES = {200: 0, 400: 3, 401: 16, 405: 12, 413: 8, 415: 3, 503: 14}


@dataclass(frozen=True, slots=True)
class OtlpResponse:
    status: int = 200
    message: str = ""
    rejected: int = 0
    """Records that were left out of a request that was otherwise taken."""

    @property
    def rpc_code(self) -> int:
        return _RPC_CODES[self.status]

    def as_protobuf(self) -> bytes:
        if self.status != 200:
            return _number_and_text(self.rpc_code, self.message)
        if not self.rejected:
            return b""
        partial_success = _number_and_text(self.rejected, self.message)
        return b"\x0a" + _varint(len(partial_success)) + partial_success

    def as_json(self, signal: OtlpSignal | None) -> bytes:
        if self.status != 200:
            return json.dumps({"code": self.rpc_code, "message": self.message}).encode()
        if not self.rejected:
            return b"{}"
        name = "rejectedLogRecords" if signal is OtlpSignal.LOGS else "rejectedSpans"
        partial_success = {name: str(self.rejected), "errorMessage": self.message}
        return json.dumps({"partialSuccess": partial_success}).encode()


def unavailable(cause: str) -> OtlpResponse:
    return OtlpResponse(503, f"{cause}: send the request again")


def too_large(cause: str) -> OtlpResponse:
    return OtlpResponse(413, f"{cause}: send smaller batches (OTEL_BSP_MAX_EXPORT_BATCH_SIZE)")


def _number_and_text(number: int, text: str) -> bytes:
    data = text.encode(errors="replace")
    return b"\x08" + _varint(number) + b"\x12" + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
