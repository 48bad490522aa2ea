"""Spans and log records from JSON: OTLP's own, Tempo's batches, and flat lists of spans."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sidecar.capture.files.base import as_time
from sidecar.capture.otlp.wire import STATUS_ERROR, Attributes, LogRecord, Record, Span
from sidecar.parsing import as_count, as_dict, as_dicts, as_name

_SPAN_GROUPS = ("resourceSpans", "resource_spans", "batches")
_LOG_GROUPS = ("resourceLogs", "resource_logs")
_SCOPED_SPANS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_WRAPPERS = ("trace", "result", "data", "spans", "traces")
_HEX = frozenset("0123456789abcdef")


def decode_request(document: object) -> Iterator[Record]:
    """The records of an export request. Raises ValueError on another shape."""
    if not isinstance(document, dict):
        raise ValueError("an OTLP request is a JSON object")
    for group in _listed(document, *_SPAN_GROUPS):
        resource = _resource(group)
        for scoped in _listed(group, *_SCOPED_SPANS):
            scope = _scope(scoped)
            yield from (_span(span, resource, scope) for span in _listed(scoped, "spans"))
    for group in _listed(document, *_LOG_GROUPS):
        resource = _resource(group)
        for scoped in _listed(group, "scopeLogs", "scope_logs"):
            for record in _listed(scoped, "logRecords", "log_records"):
                yield _log_record(record, resource, _scope(scoped))


def decode_saved(document: object) -> Iterator[Record]:
    """The records of a request, a flat span, or a list or wrapper of those."""
    fields = as_dict(document)
    if isinstance(document, list):
        for item in document:
            yield from decode_saved(item)
    elif any(key in fields for key in (*_SPAN_GROUPS, *_LOG_GROUPS)):
        yield from decode_request(fields)
    elif _first(as_dict(fields.get("context")) | fields, "spanId", "span_id"):
        yield _span(fields, _resource(fields), _scope(fields))
    elif wrapped := _first(fields, *_WRAPPERS):
        yield from decode_saved(wrapped)
    elif document != {}:
        raise ValueError("neither an OTLP request nor a span")


def _span(span: dict[str, Any], resource: Attributes, scope: str) -> Span:
    ids = as_dict(span.get("context")) or span
    status = as_dict(span.get("status"))
    code = _first(status, "code", "status_code") or span.get("status_code")
    has_failed = code == STATUS_ERROR or str(code).upper().endswith(("ERROR", "2"))
    message = _first(status, "message", "description") or span.get("status_message")
    events = as_dicts(_first(span, "events", "span_events"))
    return Span(
        trace_id=_id(_first(ids, "traceId", "trace_id")),
        span_id=_id(_first(ids, "spanId", "span_id")),
        parent_id=_id(_first(span, "parentSpanId", "parent_span_id", "parent_id")),
        start=_time(_first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time")),
        end=_time(_first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
        attributes=_attributes(span.get("attributes")),
        resource=resource,
        scope=scope,
        name=as_name(span.get("name")) or "",
        error=(as_name(message) or "") if has_failed else None,
        events=[
            (str(_first(event, "name", "event_name")), _attributes(event.get("attributes")))
            for event in events
        ],
        dropped_attributes=as_count(
            _integer(_first(span, "droppedAttributesCount", "dropped_attributes_count"))
        )
        or 0,
    )


def _log_record(record: dict[str, Any], resource: Attributes, scope: str) -> LogRecord:
    return LogRecord(
        trace_id=_id(_first(record, "traceId", "trace_id")),
        span_id=_id(_first(record, "spanId", "span_id")),
        name=as_name(_first(record, "eventName", "event_name")) or "",
        time=_time(_first(record, "timeUnixNano", "time_unix_nano"))
        or _time(_first(record, "observedTimeUnixNano", "observed_time_unix_nano")),
        body=_value(record.get("body")),
        attributes=_attributes(record.get("attributes")),
        resource=resource,
        scope=scope,
    )


def _first(fields: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if value := fields.get(key):
            return value
    return None


def _listed(fields: dict[str, Any], *keys: str) -> list[dict[str, Any]]:
    items = _first(fields, *keys) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"{keys[0]} must be a list of objects")
    return items


def _resource(group: dict[str, Any]) -> Attributes:
    resource = as_dict(_first(group, "resource", "resource_attributes"))
    return _attributes(resource.get("attributes", resource))


def _scope(scoped: dict[str, Any]) -> str:
    scope = _first(scoped, "scope", "instrumentationLibrary", "instrumentation_scope")
    return as_name(as_dict(scope).get("name")) or ""


def _id(value: object) -> str:
    """Lower-case hex. The standard says hex, but stock protobuf printers write base64."""
    text = as_name(value) or ""
    plain = text.lower().removeprefix("0x").replace("-", "")
    if _HEX.issuperset(plain):
        return plain
    if len(text) in (12, 24) and text.endswith("="):
        with suppress(ValueError):
            return base64.urlsafe_b64decode(text).hex()
    return ""


def _integer(value: object) -> int | None:
    try:
        return int(value) if isinstance(value, str | int | float) else None
    except (ValueError, OverflowError):
        return None


def _time(value: object) -> int:
    if (number := _integer(value)) and 10**17 < number < 2**64:
        return number
    time = as_time(value)
    return round(time.timestamp() * 1e6) * 1000 if time else 0


def _attributes(pairs: object) -> Attributes:
    if isinstance(pairs, dict):
        return pairs
    return {str(pair.get("key")): _value(pair.get("value")) for pair in as_dicts(pairs)}


def _value(value: object) -> Any:
    if not isinstance(value, dict):
        return value
    for key, held in value.items():
        match key:
            case "stringValue" | "string_value" | "boolValue" | "bool_value" if held is not None:
                return held
            case "intValue" | "int_value" if held is not None:
                return _integer(held)
            case "doubleValue" | "double_value" if held is not None:
                return held
            case "arrayValue" | "array_value" if held is not None:
                return [_value(item) for item in as_dicts(as_dict(held).get("values"))]
            case "kvlistValue" | "kvlist_value" if held is not None:
                return _attributes(as_dict(held).get("values"))
            case "bytesValue" | "bytes_value" if held is not None:
                return "[blob]"
    return None
