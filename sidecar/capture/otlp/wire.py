"""Spans and log records in a plain form, and their decoding from OTLP protobuf."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from sidecar.capture.otlp.wire_cost import check_protobuf

Attributes = dict[str, Any]

STATUS_ERROR = 2
FRAME = struct.Struct("!??32sI")
"""Heads a request on its way to the worker: is it logs, is it JSON, its encoding, its length."""


class OtlpSignal(StrEnum):
    TRACES = "traces"
    LOGS = "logs"


@dataclass(slots=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    start: int
    end: int
    """Nanoseconds since 1970, like `start`."""
    attributes: Attributes
    resource: Attributes
    scope: str = ""
    """The name of the instrumentor."""
    error: str | None = None
    """The status message of a span that failed, which may be empty."""
    events: list[tuple[str, Attributes]] = field(default_factory=list)
    dropped_attributes: int = 0
    name: str = ""


@dataclass(slots=True)
class LogRecord:
    trace_id: str
    span_id: str
    name: str
    time: int
    body: Any
    attributes: Attributes
    resource: Attributes
    scope: str = ""


Record = Span | LogRecord


def decode_protobuf(data: bytes, signal: OtlpSignal) -> Iterable[Record]:
    """Raises ValueError. Messages are walked directly: `MessageToDict` takes thrice as long."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    check_protobuf(data, (TracesData if signal is OtlpSignal.TRACES else LogsData).DESCRIPTOR)
    try:
        if signal is OtlpSignal.TRACES:
            return _spans(TracesData.FromString(data))
        return _log_records(LogsData.FromString(data))
    except DecodeError:
        raise ValueError(f"not OTLP {signal} in protobuf, or cut short") from None


def _spans(message: Any) -> Iterable[Span]:
    for group in message.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scoped in group.scope_spans:
            scope = scoped.scope.name
            for span in scoped.spans:
                status = span.status
                yield Span(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    _attributes(span.attributes),
                    resource,
                    scope,
                    status.message if status.code == STATUS_ERROR else None,
                    [(event.name, _attributes(event.attributes)) for event in span.events],
                    span.dropped_attributes_count,
                    span.name,
                )


def _log_records(message: Any) -> Iterable[LogRecord]:
    for group in message.resource_logs:
        resource = _attributes(group.resource.attributes)
        for scoped in group.scope_logs:
            for record in scoped.log_records:
                yield LogRecord(
                    record.trace_id.hex(),
                    record.span_id.hex(),
                    record.event_name,
                    record.time_unix_nano or record.observed_time_unix_nano,
                    _value(record.body),
                    _attributes(record.attributes),
                    resource,
                    scoped.scope.name,
                )


def _attributes(pairs: Any) -> Attributes:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return "[blob]"
    return kind and getattr(value, kind)
