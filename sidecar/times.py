"""Times and lengths of time as people type them, and as the store keeps them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator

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


def to_milliseconds(time: datetime) -> datetime:
    """UTC at the store's precision, so that a record reads back as it was written."""
    return time.astimezone(UTC).replace(microsecond=time.microsecond // 1000 * 1000)


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Moment = Annotated[datetime, BeforeValidator(parse_moment)]
