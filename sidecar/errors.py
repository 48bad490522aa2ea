"""Errors that a user can mend. Commands print them without a traceback and exit with 2."""

import traceback
from pathlib import Path

from pydantic import ValidationError

_MAX_FAULTS = 1000


class InputError(Exception):
    """Bad input, with the file and the place in it where those are known."""

    def __init__(self, cause: str, path: Path | str | None = None, line: int | None = None) -> None:
        super().__init__(cause, path, line)
        self.cause = cause
        self.path = path
        self.line = line

    def __str__(self) -> str:
        if self.path is None:
            return self.cause
        place = self.path if self.line is None else f"{self.path}, line {self.line}"
        return f"{place}: {self.cause}"


def describe_invalid(error: ValidationError) -> str:
    """Name each invalid field and its fault. Values are left out: they may be secrets."""
    if error.error_count() > _MAX_FAULTS:
        return f"{error.error_count():,} values are invalid"
    faults = []
    for fault in error.errors(include_input=False, include_url=False):
        field = ".".join(str(part) for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "too_short" and fault["ctx"]["field_type"] == "Value":
            message = f"use {fault['ctx']['min_length']} characters or more"  # A secret.
        faults.append(f"{field}: {message}" if field else message)
    return "; ".join(faults)


def describe_fault(error: BaseException) -> str:
    """The class and the place only: the message could quote unredacted text."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}"
