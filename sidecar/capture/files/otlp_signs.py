"""Tells saved OTLP from other logs, without loading what reads it."""

import re2

from sidecar.capture.files.formats import FORMATS
from sidecar.inputs.text import decode_text
from sidecar.parsing import well_formed

_PROTOBUF_ENDINGS = (".pb", ".binpb", ".protobuf", ".otlp")
_HEAD_BYTES = 1 << 16
# Protobuf starts with a newline and a length, which can be the code of a bracket.
_JSON_START = re2.compile(r'[\s\x{feff}]*(?:\[\s*)*(?:\{\s*["}]|\]\s*$)')
_REQUEST = re2.compile(
    r'"(?:resource_?(?i:spans|logs))"\s*:\s*\[|"batches"\s*:\s*\[\s*\{\s*"(?:resource|scope|instr)'
)
_SPAN_ID = re2.compile(r'"span_?(?i:id)"\s*:')
_SPAN_FIELD = re2.compile(r'"(?:attributes|parent_?(?i:span_?id)|startTimeUnixNano)"\s*:')
_EXPORT = re2.compile("|".join(each.sign for each in FORMATS if each.sign))
_MESSAGES = re2.compile(r'"(?:messages|role)"\s*:')


def is_otlp(head: bytes, name: str) -> bool:
    """Whether a file holds OTLP, by its name and its first decompressed bytes."""
    if (text := json_opening(head)) is None:
        return name.lower().removesuffix(".gz").endswith(_PROTOBUF_ENDINGS)
    field = _SPAN_ID.search(text) and _SPAN_FIELD.search(text)
    sign = _REQUEST.search(text) or (None if _EXPORT.search(text) else field)
    # A log of messages may name the span that it was written in.
    return sign is not None and not _MESSAGES.search(text[: sign.start()])


def json_opening(data: bytes) -> str | None:
    """The start of a file as text, or None where it isn't JSON."""
    text = well_formed(decode_text(data[:_HEAD_BYTES]))
    return text if _JSON_START.match(text) else None
