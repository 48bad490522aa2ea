"""Reads and writes AWS's binary event streams.

A message is its length, its headers' length, a CRC-32 of those two, the headers, the payload and
a CRC-32 of all that. An event is read as `{its type: its payload}`.
"""

import json
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator
from zlib import crc32

from sidecar.parsing import StreamCost, TooLargeError, as_dict
from sidecar.providers.framing import Framing
from sidecar.providers.sse import DONE, Json

_PRELUDE = struct.Struct(">III")
_CRC_BYTES = 4
_STRING = 7
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""By the header's type. Bytes and strings state their own length."""
_CONTENT_TYPE = "vnd.amazon.eventstream"


class MessageReader:
    """Stops at a damaged message, since the next one can't be found."""

    def __init__(self, *, strict: bool = False) -> None:
        self._strict = strict
        self._unread = bytearray()
        self._is_damaged = False
        self._cost = StreamCost()

    def read(self, chunk: bytes) -> Iterator[Json]:
        self._unread += chunk
        try:
            while not self._is_damaged and (message := self._next_message()):
                yield self._event(*message)
        except ValueError as error:
            self._is_damaged = True
            if self._strict or isinstance(error, TooLargeError):
                raise

    def end(self) -> Iterator[Json]:
        if self._strict and self._unread:
            raise ValueError("the stream ends inside a message")
        yield from ()

    def _next_message(self) -> tuple[dict[str, str], bytes] | None:
        if len(self._unread) < _PRELUDE.size:
            return None
        size, headers_size, checksum = _PRELUDE.unpack_from(self._unread)
        payload_at = _PRELUDE.size + headers_size
        if checksum != crc32(self._unread[:8]) or size < payload_at + _CRC_BYTES:
            raise ValueError("a message's lengths are damaged")
        if len(self._unread) < size:
            return None
        # Two lines, as an event of text has, and more for headers far beyond AWS's hundred bytes.
        self._cost.add_lines(2 + headers_size // 128 * 16)
        message = bytes(self._unread[: size - _CRC_BYTES])
        if int.from_bytes(self._unread[size - _CRC_BYTES : size]) != crc32(message):
            raise ValueError("a message is damaged")
        del self._unread[:size]
        return _read_headers(message[_PRELUDE.size : payload_at]), message[payload_at:]

    def _event(self, headers: dict[str, str], payload: bytes) -> Json:
        fields = as_dict(self._cost.parse(payload or b"{}"))
        if headers.get(":message-type") == "event":
            return {headers.get(":event-type", ""): fields}
        kind = headers.get(":exception-type") or headers.get(":error-code")
        said = fields.get("message") or fields.get("Message") or headers.get(":error-message")
        return {"type": "exception", "error": {"type": kind, "message": said}}


class ChunkReader(MessageReader):
    """InvokeModel wraps each of the model's own events in a `chunk`, as base64."""

    def _event(self, headers: dict[str, str], payload: bytes) -> Json:
        event = super()._event(headers, payload)
        if "chunk" not in event:
            return event if "error" in event else {}
        data = b64decode(str(event["chunk"].get("bytes")))
        return DONE if data.strip() == b"[DONE]" else as_dict(self._cost.parse(data))


def _read_headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        name_end = at + 1 + data[at]
        if name_end >= len(data):
            raise ValueError("a message's headers are cut")
        name, kind, at = data[at + 1 : name_end], data[name_end], name_end + 1
        if (size := _VALUE_BYTES.get(kind)) is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        if kind == _STRING:
            headers[name.decode()] = data[at : at + size].decode()
        at += size
    return headers


def _message(message_type: str, name: str, payload: object) -> bytes:
    named = {f":{message_type}-type": name, ":content-type": "application/json"}
    headers = b""
    for key, value in (named | {":message-type": message_type}).items():
        headers += bytes([len(key)]) + key.encode()
        headers += struct.pack(">BH", _STRING, len(value.encode())) + value.encode()
    data = json.dumps(payload).encode()
    sizes = struct.pack(">II", _PRELUDE.size + len(headers) + len(data) + _CRC_BYTES, len(headers))
    message = sizes + crc32(sizes).to_bytes(_CRC_BYTES) + headers + data
    return message + crc32(message).to_bytes(_CRC_BYTES)


def _write_event(event: Json) -> bytes:
    if event.get("type") == "exception":
        error = event["error"]
        return _message("exception", str(error["type"]), {"message": error["message"]})
    return b"".join(_message("event", name, payload) for name, payload in event.items())


def _write_chunk(event: Json) -> bytes:
    if event is DONE or not event:
        return b""
    if event.get("type") == "exception":
        return _write_event(event)
    return _write_event({"chunk": {"bytes": b64encode(json.dumps(event).encode()).decode()}})


_KEEP_ALIVE = _message("event", "keepAlive", {})
"""AWS's clients pass over an event of a type that they don't know."""

EVENTS = Framing(_CONTENT_TYPE, MessageReader, _write_event, _KEEP_ALIVE)
CHUNKS = Framing(_CONTENT_TYPE, ChunkReader, _write_chunk, _KEEP_ALIVE)
