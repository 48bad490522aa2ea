"""Times and counts as programs and spreadsheets write them. Each raises ValueError."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from governance.features.drift.timestamps import seconds

_EARLIEST, _LATEST = 0, 7_258_118_400  # 1970 to 2200
_MAX_COUNT = 10**12
_NUMBER = re.compile(r"\d+(?:\.\d*)?(?:e\+?\d\d?)?", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]0*)?")
_NUMERIC_DATE = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b,?(.*)")
_YEAR_FIRST = re.compile(r"(\d{4})[/.-](\d\d?)[/.-](\d\d?)(.*)")
_NAMED_DATE = re.compile(r"(\d\d?[ -][a-z]+[ -]\d\d(?:\d\d)?|[a-z]+ \d\d?,? \d{4})\b,?(.*)", re.I)
_NAMED_FORMATS = [f"%d {m} {y}" for m in ("%b", "%B") for y in ("%Y", "%y")] + [
    "%b %d %Y",
    "%B %d %Y",
]
_CLOCK = re.compile(r"(\d\d?)((?::\d\d){1,2}(?:[.,]\d+)?) ?([ap]m)? ?(z|[+-][\d:]+)?", re.I)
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
        if date := _NUMERIC_DATE.fullmatch(text):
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
    plain = re.sub(r" ?(UTC|GMT)$", "", " ".join(text.upper().split()))
    try:
        parsed = datetime.fromisoformat(plain)
    except ValueError:
        if not (spelled := _spelled_out(plain, day_first)):
            raise ValueError(f"{text[:40]!r} isn't a time. {_USE_ISO}") from None
        parsed = spelled
    return _in_range(seconds(parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)), text)


def _spelled_out(text: str, day_first: bool | None) -> datetime | None:
    date, rest = None, ""
    if found := _YEAR_FIRST.fullmatch(text):
        date, rest = f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}", found[4]
    elif found := _NUMERIC_DATE.fullmatch(text):
        if day_first is None:
            raise ValueError(f"{text!r} could have the day or the month first. {_USE_ISO}")
        day, month = (found[1], found[3]) if day_first else (found[3], found[1])
        year = found[4] if len(found[4]) == 4 else f"20{found[4]}"
        date, rest = f"{year}-{month:0>2}-{day:0>2}", found[5]
    elif found := _NAMED_DATE.fullmatch(text):
        words, rest = found[1].replace("-", " ").replace(",", ""), found[2]
        for pattern in _NAMED_FORMATS:
            with suppress(ValueError):
                date = date or f"{datetime.strptime(words, pattern).replace(tzinfo=UTC):%Y-%m-%d}"
    if date and (clock := _CLOCK.fullmatch(rest.lstrip("T ") or "0:00")):
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "PM") if clock[3] else int(clock[1])
        with suppress(ValueError):
            return datetime.fromisoformat(f"{date}T{hour:02}{clock[2]}{clock[4] or ''}")
    return None


def _in_range(since_epoch: int, text: str) -> int:
    if not _EARLIEST <= since_epoch < _LATEST:
        raise ValueError(f"{text[:40]!r} must lie between 1970 and 2200")
    return since_epoch
