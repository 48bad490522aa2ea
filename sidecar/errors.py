"""Errors that a user can mend. Commands print them without a traceback and exit with 2."""

import errno
import os
import traceback
from pathlib import Path

from pydantic import ValidationError

_MAX_FAULTS = 1000
NO_ROOM = "Free disk space, or choose another folder with SIDECAR_DATA_DIR."
NOT_WRITABLE = "Make it writable for this user, or choose another folder with SIDECAR_DATA_DIR."
_DISK_REMEDIES = {
    **dict.fromkeys(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), NO_ROOM),
    **dict.fromkeys(("disk is full", "disk I/O error", "not enough space"), NO_ROOM),
    **dict.fromkeys(map(os.strerror, (errno.EROFS, errno.EACCES, errno.EPERM)), NOT_WRITABLE),
    **dict.fromkeys(("readonly database", "unable to open database"), NOT_WRITABLE),
}
"""By the words of the system, SQLite and ClickHouse."""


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


def disk_cause(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error)


def disk_words(cause: str) -> str:
    """The words of a long message that name a full or unwritable disk, or else all of it."""
    return next((words for words in _DISK_REMEDIES if words in cause), cause)


def disk_remedy(cause: str) -> str | None:
    return _DISK_REMEDIES.get(disk_words(cause))


def describe_disk_fault(error: BaseException, data_dir: Path) -> str:
    """The cause, with the file where it is known, and the remedy unless the file isn't ours."""
    cause, path = disk_cause(error), getattr(error, "filename", None)
    said = f"{path}: {cause}" if path else cause
    is_ours = not path or Path(str(path)).resolve().is_relative_to(data_dir.resolve())
    return f"{said}. {fix}" if is_ours and (fix := disk_remedy(cause)) and fix not in said else said


def describe_fault(error: BaseException) -> str:
    """The class and the place only: the message could quote unredacted text."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}"


def release_frames(error: BaseException) -> None:
    """A future's error is in a cycle with its frames, whose bodies would wait for the collector."""
    traceback.clear_frames(error.__traceback__)
    error.__traceback__ = None
