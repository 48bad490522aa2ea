"""Exports of tracing tools are turned into spans, which are then grouped as OTLP's are."""

from typing import Any

from sidecar.capture.files.base import FormatReader, Found, Record, as_time, digest
from sidecar.capture.files.fields import Fields
from sidecar.capture.otlp.wire import Span
from sidecar.parsing import as_name


class SpanReader(FormatReader):
    """Holds every span until the end, since a trace may be spread over the files in any order."""

    def __init__(self) -> None:
        self._spans: list[tuple[str, Span]] = []
        self.task_ids: dict[str, str] = {}
        """By a span's id, the id of the task that it begins, where that isn't the usual one."""

    def keep(self, record: Record, span: Span) -> None:
        self._spans.append((str(record.path), span))

    def end(self) -> Found:
        if self._spans:
            from sidecar.capture.otlp.files import read_spans

            yield from read_spans(self._spans, self.task_ids)


def span_id(exported: object) -> str:
    """A tool's own id may be any text, where a span's is at most 32 hex digits."""
    text = as_name(exported) or ""
    plain = text.replace("-", "").lower().removeprefix("0x")
    is_hex = len(plain) <= 32 and plain.strip("0") and not plain.strip("0123456789abcdef")
    return plain if is_hex or not text else digest(text)


def nanoseconds(fields: Fields, key: str) -> int:
    if not (time := as_time(fields.get(key))):
        raise ValueError(f"`{key}` must be a time")
    return round(time.timestamp() * 1e6) * 1000


def stated(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value not in (None, "", [], {})}
