"""Reads and writes server-sent events."""

import json
from collections.abc import Iterator
from typing import Any

from sidecar.parsing import StreamCost, TooLargeError

Json = dict[str, Any]

DONE: Json = {"[DONE]": True}
"""Stands for OpenAI's closing `data: [DONE]`, which isn't JSON."""

_BOM = b"\xef\xbb\xbf"


class EventReader:
    """Reads events from chunks that may be cut anywhere. An event's name becomes its `type`.

    A line that is no field, or data that is no JSON object, is skipped: it is a keep-alive or the
    end of a cut stream. A `strict` reader raises ValueError instead.
    """

    def __init__(self, *, strict: bool = False) -> None:
        self._strict = strict
        self._unfinished_line: list[bytes] = []
        self._data: list[bytes] = []
        self._name = ""
        self._after_return = False
        self._cost = StreamCost()

    def read(self, chunk: bytes) -> Iterator[Json]:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        self._cost.add_lines(max(chunk.count(b"\n"), chunk.count(b"\r")))
        lines = chunk.splitlines()
        rest = [lines.pop()] if lines and not chunk.endswith((b"\n", b"\r")) else []
        if lines and self._unfinished_line:
            lines[0], self._unfinished_line = b"".join([*self._unfinished_line, lines[0]]), []
        self._unfinished_line += rest
        for line in lines:
            if line.startswith(b"data:"):  # Nearly every line, so it is spared a call.
                self._data.append(line[5:])
            elif line:
                self._add_field(line)
            elif (event := self._finish_event()) is not None:
                yield event

    def end(self) -> Iterator[Json]:
        """A final event counts even without its blank line."""
        return self.read(b"\n\n\n")

    def _add_field(self, line: bytes) -> None:
        field, _, value = line.removeprefix(_BOM).partition(b":")
        if field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._name = value.strip().decode(errors="replace")
        elif self._strict and field.strip() not in (b"", b"id", b"retry"):
            raise ValueError("the stream holds a line that is no event")

    def _finish_event(self) -> Json | None:
        data, name, self._data, self._name = b"\n".join(self._data).strip(), self._name, [], ""
        if data in (b"", b"[DONE]"):
            return DONE if data else None
        try:
            if not isinstance(event := self._cost.parse(data), dict):
                raise ValueError("an event's data must be a JSON object")
        except ValueError as error:
            if self._strict or isinstance(error, TooLargeError):
                raise
            return None
        return {"type": name} | event if name not in ("", "message") else event


def read_events(stream: bytes) -> Iterator[Json]:
    """The events of a whole stream."""
    reader = EventReader()
    yield from reader.read(stream)
    yield from reader.end()


def write_event(event: Json, *, is_named: bool, name_key: str = "type") -> bytes:
    """`is_named` adds an `event:` line with the event's `name_key`."""
    if event is DONE:
        return b"data: [DONE]\n\n"
    kind = event.get(name_key)
    has_name = is_named and isinstance(kind, str) and kind.isprintable()
    return (f"event: {kind}\n" * has_name + f"data: {json.dumps(event)}\n\n").encode()
