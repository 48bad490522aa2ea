"""Counts a protobuf request's fields before parsing it: two bytes can take 200 in memory."""

from functools import cache
from typing import Any

from sidecar.parsing import MAX_NESTING, TooLargeError, check_cost

MAX_FIELDS = 4_000_000
"""A message counts as two, so an attribute counts as six."""

_Nested = dict[int, Any]
"""By the tag of each field that is a message, that message's own."""

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def check_protobuf(data: bytes, descriptor: Any) -> None:
    """Raises TooLargeError. Data that isn't protobuf is left for the parser to refuse."""
    check_cost(data)  # Its strings hold JSON.
    try:
        _count_fields(data, _nested_messages(descriptor))
    except IndexError:
        return


def _count_fields(data: bytes, nested: _Nested) -> None:
    size = end = len(data)
    at, room = 0, MAX_FIELDS
    outer: list[tuple[int, _Nested]] = []
    # No field counts for more than its bytes, so the last `room` bytes needn't be read.
    while size - at > room >= 0:
        if at >= end:
            end, nested = outer.pop()
            continue
        tag, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
        room -= 1
        if (kind := tag & 7) not in (_VARINT, _DELIMITED):
            at += _FIXED_BYTES.get(kind, 0)
            continue
        number, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
        if tag in nested:
            room -= 1
            if number:
                outer.append((end, nested))
                end, nested = at + number, nested[tag]
                if len(outer) > MAX_NESTING:
                    return
        elif kind == _DELIMITED:
            at += number
    if room < 0:
        raise TooLargeError(f"over {MAX_FIELDS:,} protobuf fields")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            break
    return value, at + place + 1


@cache
def _nested_messages(root: Any) -> _Nested:
    found: dict[str, _Nested] = {}

    def visit(message: Any) -> _Nested:
        if message.full_name not in found:  # A value can hold values.
            nested = found[message.full_name] = {}
            for field in message.fields:
                if field.message_type:
                    nested[field.number << 3 | _DELIMITED] = visit(field.message_type)
        return found[message.full_name]

    return visit(root)
