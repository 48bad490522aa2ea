"""Times and lengths of time as people type them, and as the store keeps them."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator

_JUMP_SECONDS = 5
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_duration(value: object) -> timedelta:
    """Read `90s`, `15m`, `6h`, `7d` or `2w`."""
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])", str(value).strip().lower())
    if not match:
        raise ValueError(f"{value!r} isn't a length of time such as 90s, 15m, 6h or 7d")
    return timedelta(**{_UNITS[match[2]]: float(match[1])})


def parse_moment(value: object) -> datetime:
    """Read ISO 8601, which is UTC unless it says otherwise, or an age such as `7d`."""
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    except ValueError:
        try:
            moment = datetime.now(UTC) - parse_duration(value)
        except (ValueError, OverflowError):
            raise ValueError(
                f"{value!r} isn't a time such as 2026-03-01T14:00Z, or an age such as 7d"
            ) from None
    if not 1900 < moment.year < 2299:
        raise ValueError(f"{value!r} must lie between 1901 and 2298")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def to_milliseconds(moment: datetime) -> datetime:
    """UTC at the store's precision, so that a record reads back as it was written."""
    return moment.astimezone(UTC).replace(microsecond=moment.microsecond // 1000 * 1000)


class SteadyClock:
    """The time, but a jump ahead is believed only once it has lasted for `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._offset = time.time() - time.monotonic()
        self._ahead_since: float | None = None

    def now(self) -> float:
        wall, elapsed = time.time(), time.monotonic()
        if wall - elapsed > self._offset + _JUMP_SECONDS:
            self._ahead_since = self._ahead_since or elapsed
            if elapsed - self._ahead_since < self._patience:
                return elapsed + self._offset
        self._offset, self._ahead_since = wall - elapsed, None
        return wall


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Moment = Annotated[datetime, BeforeValidator(parse_moment)]
