"""The errors of operations, each with its HTTP status."""

from typing import ClassVar

from sidecar.errors import InputError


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
