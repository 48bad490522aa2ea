"""The errors of operations, each with its HTTP status."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from sidecar.errors import InputError

Found = TypeVar("Found")


class NotFoundError(InputError):
    status: ClassVar[int] = 404


class ConflictError(InputError):
    status: ClassVar[int] = 409


class ForbiddenError(InputError):
    status: ClassVar[int] = 403


class ReadOnlyError(ForbiddenError):
    """A change was sent to a process that isn't the active writer."""


class BadCursorError(InputError):
    def __init__(self) -> None:
        super().__init__("cursor: give the `next_cursor` of the page before")


def only_match(found: Sequence[Found], noun: str, prefix: str) -> Found:
    """The one item whose id starts with `prefix`, given all that do."""
    if not found:
        raise NotFoundError(f"no {noun} has an id that starts with {prefix}")
    if len(found) > 1:
        raise InputError(f"several {noun}s have ids that start with {prefix}: give more of it")
    return found[0]
