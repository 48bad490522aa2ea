"""Tolerant reading of JSON that other programs wrote, within limits on what it may cost."""

import json
import json.scanner
from contextvars import ContextVar
from typing import Any

from pydantic_core import from_json

MAX_NESTING = 200
"""The depth at which pydantic-core's parser stops, and so ours too."""
MAX_CALL_VALUES = 2_000_000
"""In one request or reply. A million tokens of real traffic hold under a tenth of it."""
MAX_VALUES = 6_000_000
"""In anything that is parsed at once, or kept together: a stream, a batch, a log's record."""
MAX_STREAM_LINES = 1_000_000

_NOT_MARKS = bytes(set(range(256)) - set(b",:[{"))
_SLICE = 1 << 17
_VALUES_AT_ONCE = 250_000
"""Parsing so many holds Python's lock for up to a tenth of a second."""

shares_interpreter = ContextVar("shares_interpreter", default=False)
"""Set in a thread that others mustn't wait for. It then parses the costliest JSON in Python, which
is slower, but lets go of the lock as it goes."""


class TooLargeError(ValueError):
    """Its message completes "the request is ..."."""


def count_values(data: bytes | str) -> int:
    """Count the characters that precede a value or a key, each of which takes up to 90 bytes.

    Those within strings count too, since tools' arguments and results are parsed in their turn.
    """
    encoded = data.encode(errors="replace") if isinstance(data, str) else data
    return len(encoded.translate(None, _NOT_MARKS))


def check_cost(data: bytes | str, max_values: int = MAX_VALUES) -> None:
    """Raise TooLargeError where `data` would parse into too much."""
    if _has_more_values(data, max_values):
        raise too_many_values(max_values)


def _has_more_values(data: bytes | str, limit: int) -> bool:
    at, room = 0, limit
    # A value takes two bytes or more, so the last `2 * room` bytes needn't be read.
    while len(data) - at > 2 * room:
        room -= count_values(data[at : at + _SLICE])
        at += _SLICE
        if room < 0:
            return True
    return False


def too_many_values(limit: int) -> TooLargeError:
    return TooLargeError(f"over the limit of {limit:,} JSON values and keys")


class StreamCost:
    """Holds the events of one stream to the limits together. Raises TooLargeError."""

    def __init__(self) -> None:
        self._lines = 0
        self._values = 0

    def add_lines(self, count: int) -> None:
        self._lines += count
        if self._lines > MAX_STREAM_LINES:
            raise TooLargeError(f"a stream of over {MAX_STREAM_LINES:,} lines")

    def parse(self, event: bytes) -> Any:
        self._values += count_values(event)
        if self._values > MAX_VALUES:
            raise too_many_values(MAX_VALUES)
        return parse_json(event, MAX_CALL_VALUES)


def parse_json(data: bytes | str, max_values: int = MAX_VALUES) -> Any:
    """Parse JSON into text that RE2 and UTF-8 accept, or raise ValueError."""
    if len(data) > max_values:
        check_cost(data, max_values)
    if shares_interpreter.get() and _has_more_values(data, _VALUES_AT_ONCE):
        return _parse_tolerantly(data, _PythonDecoder)
    try:
        return from_json(data)
    except (ValueError, TypeError):
        # Lone surrogates, stray bytes and raw control characters need the slower parser.
        return _parse_tolerantly(data, json.JSONDecoder)


class _PythonDecoder(json.JSONDecoder):
    def __init__(self, *, strict: bool) -> None:
        super().__init__(strict=strict)
        self.scan_once = json.scanner.py_make_scanner(self)  # type: ignore[attr-defined]


def _parse_tolerantly(data: bytes | str, decoder: type[json.JSONDecoder]) -> Any:
    text = data.decode(errors="replace") if isinstance(data, bytes) else data
    try:
        return _well_formed_value(json.loads(text, cls=decoder, strict=False), 0)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_NESTING} deep") from None


def well_formed(text: str) -> str:
    """Replace lone surrogates, on which RE2 and UTF-8 raise."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _well_formed_value(value: Any, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, list):  # In place, since a copy would double the memory.
        for place, item in enumerate(value):
            value[place] = _well_formed_value(item, depth + 1)
    if isinstance(value, dict):
        for key in list(value):
            value[well_formed(key)] = _well_formed_value(value.pop(key), depth + 1)
    return value


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_dicts(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_name(value: object) -> str | None:
    """A non-empty string, or a whole number written as one."""
    if isinstance(value, str):
        return value or None
    return str(value) if type(value) is int else None


def as_count(value: object) -> int | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**32 else None
