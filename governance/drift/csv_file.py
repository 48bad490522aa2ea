"""Reads a CSV of counts."""

import csv
import io
import re
import sys
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from governance.drift import csv_values
from sidecar.errors import InputError
from sidecar.parsing import decode_text

MAX_BYTES = 1 << 30
_HEADER_WITHIN = 50
_REQUIRED = ("time", "tasks", "hits")
_OTHER_NAMES = {"time": ("timestamp", "datetime", "date", "minute"), "context_bucket": ("context",)}
_FOOTERS = ("total", "totals", "grand total", "sum")


class Labels(NamedTuple):
    scenario: str | None
    run: str | None
    agent: str | None
    metric: str | None
    model: str | None
    category: str | None
    context_bucket: str | None


@dataclass(frozen=True)
class CountsFile:
    path: Path
    labels: list[Labels]
    label: NDArray[np.int64]
    """For each row, its place in `labels`."""
    time: NDArray[np.int64]
    tasks: NDArray[np.int64]
    hits: NDArray[np.int64]


def read_counts(path: Path) -> CountsFile:
    """`-` is standard input."""
    text = _text(path)
    delimiter, header_line, header = _header(text, path)
    columns = _columns(header, path, header_line)
    mark = "," if delimiter == ";" else "."
    count = cache(lambda cell: csv_values.count(cell.strip(), mark))
    required = itemgetter(*(columns[name] for name in _REQUIRED))
    named = [name for name in Labels._fields if name in columns]
    places = [columns[name] for name in named]
    times: dict[str, int] = {}
    labels: dict[tuple[str, ...], int] = {}
    lines, values = [], array("q")
    for line, row in _rows(text, delimiter, path):
        if line <= header_line:
            continue
        row += [""] * (len(header) - len(row))
        time, tasks, hits = required(row)
        try:
            if len(row) > len(header) and "".join(row[len(header) :]).strip():
                raise ValueError(f"has more values than the header. Quote any with {delimiter!r}")
            if time not in times and not time[:1].isdigit() and _is_no_data(row, header):
                continue
            numbers = _numbers(count, tasks, hits)
        except ValueError as error:
            is_units = line == header_line + 1 and not any(map(str.isdigit, time + tasks + hits))
            if is_units or _is_no_data(row, header):
                continue
            raise InputError(str(error), path, line) from None
        if time not in times:
            times[time] = len(times)
            lines.append(line)
        label = labels.setdefault(tuple([row[place] for place in places]), len(labels))
        values.extend((label, times[time], *numbers))
    if not values:
        raise InputError("has a header but no counts", path)
    label_of, time_of, tasks_of, hits_of = np.frombuffer(values, np.int64).reshape(-1, 4).T
    in_minutes = _plain(header[columns["time"]]) == "minute"
    seconds = _seconds([time.strip() for time in times], lines, path, mark if in_minutes else None)
    return CountsFile(path, _labels(named, labels), label_of, seconds[time_of], tasks_of, hits_of)


def _labels(columns: list[str], rows: Iterable[tuple[str, ...]]) -> list[Labels]:
    """Names that differ only in letter case or spacing are one name, spelled as it first was."""
    spellings: dict[tuple[str, str], str] = {}

    def spelling(column: str, cell: str) -> str | None:
        name = unicodedata.normalize("NFC", " ".join(cell.split()))
        return spellings.setdefault((column, name.casefold()), name) or None

    blank = dict.fromkeys(Labels._fields)
    return [
        Labels(**blank | {n: spelling(n, cell) for n, cell in zip(columns, row, strict=True)})
        for row in rows
    ]


def _text(path: Path) -> str:
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(min(path.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"is over {MAX_BYTES >> 30} GiB. Split it by agent.", path)
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise InputError("is a workbook or an archive. Save or unpack it as CSV.", path)
    return decode_text(data).rstrip("\x1a\0")


def _rows(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"isn't CSV: {error}. Is a quote open?", path, reader.line_num) from None


def _plain(name: str) -> str:
    """`Context Bucket`, `contextBucket` and `time (UTC)` are the columns that they look like."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[(\[].*", "", name))
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def _header(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The delimiter, and the line that looks most like the header, with its cells."""
    known = {*_REQUIRED, *_OTHER_NAMES["time"]}
    candidates = [
        (len(known & {*map(_plain, row)}), -line, delimiter, row)
        for delimiter in ",;\t|"
        for line, row in islice(_rows(text[:100_000], delimiter, path), _HEADER_WITHIN)
    ]
    found, line, delimiter, row = max(candidates, default=(0, 0, ",", []), key=itemgetter(0, 1))
    if not found:
        raise InputError("has no header with the columns time, tasks and hits.", path)
    return delimiter, -line, row


def _columns(header: list[str], path: Path, line: int) -> dict[str, int]:
    names = [_plain(name) for name in header]
    columns = {}
    for column in (*_REQUIRED, *Labels._fields):
        spellings = (name for name in (column, *_OTHER_NAMES.get(column, ())) if name in names)
        if name := next(spellings, None):
            if names.count(name) > 1:
                raise InputError(f"has two columns named {name}", path, line)
            columns[column] = names.index(name)
        elif column in _REQUIRED:
            found = ", ".join(filter(None, names))[:200]
            raise InputError(f"has no column named {column}. Its columns: {found}", path, line)
    # Together they mark a simulation's independent runs. Alone, either could mean anything.
    if not {"scenario", "run"} <= columns.keys():
        columns = {name: place for name, place in columns.items() if name not in Labels._fields[:2]}
    return columns


def _numbers(count: Callable[[str], int], tasks: str, hits: str) -> tuple[int, int]:
    column = "tasks"
    try:
        task_count = count(tasks)
        column = "hits"
        hit_count = count(hits) if task_count or hits.strip() else 0
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None
    if hit_count > task_count:
        raise ValueError(f"hits ({hit_count}) can't be more than tasks ({task_count})")
    return task_count, hit_count


def _is_no_data(row: list[str], header: list[str]) -> bool:
    """An empty row, a comment, a note, a total, or the header of an appended file."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if (
        not cells
        or cells[0].startswith(("#", "```"))
        or _plain(cells[0]).replace("_", " ") in _FOOTERS
    ):
        return True
    is_note = len(cells) == 1 and " " in cells[0] and cells[0][0].isalpha()
    return is_note or [*map(_plain, row)] == [*map(_plain, header)]


def _seconds(
    times: list[str], lines: list[int], path: Path, minutes_mark: str | None
) -> NDArray[np.int64]:
    parse = partial(csv_values.time, day_first=csv_values.is_day_first(times))
    if minutes_mark and ":" not in times[0]:
        parse = partial(csv_values.minute, decimal_mark=minutes_mark)
    parsed = []
    for text, line in zip(times, lines, strict=True):
        try:
            parsed.append(parse(text))
        except ValueError as error:
            raise InputError(f"time: {error}", path, line) from None
    return np.array(parsed, np.int64)
