"""Strict reading of a record's fields. Each fault is a ValueError that names its place."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from sidecar.capture.files.base import token_count, word
from sidecar.parsing import as_name

Fields = dict[str, Any]
T = TypeVar("T")


def read_each(items: object, noun: str, read: Callable[[Fields], Iterable[T]]) -> list[T]:
    """All that `read` finds in a list of objects. A fault names the item, as in `message 3`."""
    if not isinstance(items, list):
        raise ValueError(f"the {noun}s must be a list")
    found: list[T] = []
    for number, item in enumerate(items, 1):
        try:
            if not isinstance(item, dict):
                raise ValueError("must be an object")
            found += read(item)
        except ValueError as error:
            raise ValueError(f"{noun} {number}: {error}") from None
    return found


def object_at(fields: Fields, key: str) -> Fields:
    if not isinstance(value := fields.get(key), dict):
        raise ValueError(f"`{key}` must be an object" if key in fields else f"`{key}` is missing")
    return value


def name_at(fields: Fields, key: str) -> str:
    if not (name := as_name(fields.get(key))):
        raise ValueError(f"`{key}` must be a name" if key in fields else f"`{key}` is missing")
    return name


def choice_at(fields: Fields, key: str, choices: Mapping[str, T]) -> T:
    """What the word under `key` stands for, whatever its case."""
    written = word(fields.get(key))
    for name, meaning in choices.items():
        if name.lower() == written:
            return meaning
    raise ValueError(f"`{key}` must be one of {', '.join(choices)}")


def token_sum(*counts: object) -> int | None:
    """For logs that count cached tokens apart. They write zero where they have no count."""
    return token_count(sum(token_count(count) or 0 for count in counts)) or None
