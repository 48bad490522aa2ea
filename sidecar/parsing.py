"""Tolerant reading of JSON that other programs wrote."""

import json
from typing import Any

from pydantic_core import from_json

MAX_NESTING = 200
"""The depth at which pydantic-core's parser stops, and so ours too."""


def parse_json(data: bytes | str) -> Any:
    """Parse JSON into text that RE2 and UTF-8 accept, or raise ValueError."""
    try:
        return from_json(data)
    except (ValueError, TypeError):
        # Lone surrogates, stray bytes and raw control characters need the slower parser.
        text = data.decode(errors="replace") if isinstance(data, bytes) else data
        try:
            return _well_formed_value(json.loads(text, strict=False), 0)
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
    if isinstance(value, list):
        return [_well_formed_value(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {well_formed(k): _well_formed_value(v, depth + 1) for k, v in value.items()}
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
