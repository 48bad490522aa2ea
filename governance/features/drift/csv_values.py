"""Times and counts as programs and spreadsheets write them. Each raises ValueError."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from dateutil import parser

from governance.features.drift.timestamps import seconds

_EARLIEST, _LATEST = 0, 7_258_118_400  # 1970 to 2200
_MAX_COUNT = 10**12
_NUMBER = re.compile(r"\d+(?:\.\d*)?(?:e\+?\d\d?)?", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0*)?")
_NUMERIC_DATE = re.compile(r"(?<!\S)(\d\d?)([/.-])(\d\d?)\2(?:\d{4}|\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"(?<!\S)\d{4}[/.-]\d\d?[/.-](\d\d?)")
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
_USE_ISO = "Write times in ISO 8601, such as 2026-03-01T14:05:00Z"


def count(text: str, decimal_mark: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 12:
        return int(text)
    plain = text.removeprefix("+")
    if grouped := _GROUPED.fullmatch(plain):
        if plain.partition(grouped[1])[2] == "000" and grouped[1] == decimal_mark:
            raise ValueError(f"{text!r} can be read in two ways. Write it without {grouped[1]!r}")
        plain = plain.replace(grouped[1], "")
    plain = plain.replace(",", ".")
    if not (_NUMBER.fullmatch(plain) and float(plain).is_integer()):
        raise ValueError(f"must be a whole number, 0 or more, not {text[:40]!r}")
    if float(plain) > _MAX_COUNT:
        raise ValueError(f"must be at most {_MAX_COUNT:,}")
    return int(float(plain))


def is_day_first(times: Iterable[str]) -> bool | None:
    """Which way a file writes dates such as 01/02/2026. None where it never shows."""
    for text in times:
        if date := _NUMERIC_DATE.search(text):
            if int(date[1]) > 12 or date[2] == ".":
                return True
            if int(date[3]) > 12:
                return False
    return None


def minute(text: str, decimal_mark: str) -> int:
    """A count of minutes from any start, placed after the first midnight of 1970."""
    return _in_range(60 * count(text, decimal_mark), text)


def time(text: str, day_first: bool | None) -> int:
    """Seconds since 1970. A time without a zone is UTC."""
    if _NUMBER.fullmatch(text) and not re.fullmatch(r"(19|20)\d{6}", text):
        number = float(text)
        if number < 1e8:
            raise ValueError(
                f"{text!r} isn't a date. {_USE_ISO}, or name the column `minute` if it counts them"
            )
        while number > 1e11:  # Milliseconds, microseconds or nanoseconds.
            number /= 1000
        return _in_range(int(number), text)
    if day_first is None and _NUMERIC_DATE.search(text):
        raise ValueError(f"{text!r} could have the day or the month first. {_USE_ISO}")
    if not (parsed := _written(text, bool(day_first))):
        raise ValueError(not_a_time(text))
    return _in_range(seconds(parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)), text)


def could_be_time(text: str) -> bool:
    """Whether a cell is meant as a time or a minute, whichever way the file writes its dates."""
    return bool(re.match(r"\+?\d", text) or (text[:1].isalpha() and _written(text, False)))


def not_a_time(text: str) -> str:
    return f"{text[:40]!r} isn't a time. {_USE_ISO}"


def _written(text: str, day_first: bool) -> datetime | None:
    # dateutil would read GMT+1 as POSIX does, an hour behind.
    text = re.sub(r" ?(UTC|GMT)(?=[+-]|$)", "", text.upper())
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    orders, day = (False, True), None
    if date := _NUMERIC_DATE.search(text):
        orders, day = (day_first, day_first), int(date[1 if day_first else 3])
    elif date := _YEAR_FIRST.search(text):
        orders, day = (False, False), int(date[1])
    try:
        # dateutil guesses what a text leaves open, so a clear date reads the same both times.
        one, other = (
            parser.parse(text, default=default, dayfirst=order, tzinfos=_zone)
            for default, order in zip(_DEFAULTS, orders, strict=True)
        )
        # It also swaps the day and the month where the given order doesn't fit.
        return one if one == other and day in (None, one.day) else None
    except (ValueError, ArithmeticError):
        return None


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise ValueError("a name such as CST stands for several zones")
    return timezone(timedelta(seconds=offset or 0))


def _in_range(since_epoch: int, text: str) -> int:
    if not _EARLIEST <= since_epoch < _LATEST:
        raise ValueError(f"{text[:40]!r} must lie between 1970 and 2200")
    return since_epoch
