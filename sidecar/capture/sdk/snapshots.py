"""Copies of the agent's values that it can't change afterwards: quick to take, read later."""

import dataclasses
import json
import marshal
import math
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from sidecar.capture.compression import TooLargeError
from sidecar.capture.sdk.observations import MAX_CALL_BYTES
from sidecar.parsing import parse_json, well_formed

_MAX_DEPTH = 64
_MAX_SHARED = 5000
"""Beyond so many, walking them takes longer than marshalling them."""
_ITEM_BYTES = 32
_SCALARS = (str, int, float, bool, type(None))


@dataclasses.dataclass(slots=True)
class _SharedCopy:
    """New lists and dictionaries around the same strings, which can't change and are most of it."""

    value: Any
    size: int

    def __len__(self) -> int:
        return self.size


Snapshot = str | _SharedCopy | bytes
"""Text is its own snapshot. The bytes are marshalled, and never leave the process so."""


def take(value: Any) -> Snapshot:
    if type(value) is str:
        return value
    if type(value) in (list, dict) and (shared_copy := _share(value)) is not None:
        return shared_copy
    try:
        return marshal.dumps(value)
    except ValueError:
        return marshal.dumps(_plain(value, set()))


def _share(value: list[Any] | dict[Any, Any]) -> _SharedCopy | None:
    """None for a value that is too long, is circular, or holds anything but JSON's types."""
    size, count = 0, len(value)
    if count >= _MAX_SHARED:
        return None
    copies: list[Any] = [value.copy()]
    for copy in copies:
        for place, item in copy.items() if type(copy) is dict else enumerate(copy):
            kind = type(item)
            if kind is str:
                size += len(item)
            elif (kind is dict or kind is list) and (count := count + len(item)) < _MAX_SHARED:
                copy[place] = inner = item.copy()
                copies.append(inner)
            elif kind not in _SCALARS:
                return None
    return _SharedCopy(copies[0], size + count * _ITEM_BYTES)


def read(snapshot: Snapshot) -> Any:
    """The value as JSON would carry it."""
    if len(snapshot) > MAX_CALL_BYTES:
        raise TooLargeError(f"a value is over {MAX_CALL_BYTES:,} bytes")
    if isinstance(snapshot, str):
        return well_formed(snapshot)
    value = snapshot.value if isinstance(snapshot, _SharedCopy) else marshal.loads(snapshot)
    try:
        return parse_json(json.dumps(value, default=_not_json))
    except (ValueError, TypeError, RecursionError):
        return parse_json(json.dumps(_plain(value, set()), default=_not_json))


def describe_error(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        return type(error).__name__


def _not_json(value: object) -> object:
    if isinstance(value, bytes):
        return f"[{len(value)} bytes]"
    return list(value) if isinstance(value, set | frozenset) else str(value)


def _plain(value: Any, around: set[int]) -> Any:
    """Built-in values only. Iterators and files are named, never read."""
    if type(value) in _SCALARS or type(value) is bytes:
        return value
    if id(value) in around or len(around) >= _MAX_DEPTH:
        return "[…]"
    around.add(id(value))
    try:
        return _convert(value, around)
    except Exception:
        return f"[{type(value).__name__}]"
    finally:
        around.discard(id(value))


def _convert(value: Any, around: set[int]) -> Any:
    # A framework makes these from what the model wrote, and rules are written for that.
    if isinstance(value, Enum):
        return _plain(value.value, around)
    if isinstance(value, Decimal) and math.isfinite(value):
        return float(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item, around) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, around) for item in value]
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(type(value), "model_fields"):
        # A Pydantic model. Its `model_dump` would use up a field that holds an iterator.
        return {name: _plain(item, around) for name, item in value if item is not None}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        shown = (field.name for field in dataclasses.fields(value) if field.repr)
        return {name: _plain(getattr(value, name), around) for name in shown}
    return str.__str__(str(value))
