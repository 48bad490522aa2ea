"""Reads a CSV of counts."""

from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from governance.features.drift import csv_values
from sidecar.errors import InputError
from sidecar.inputs.csv_file import clean, folded, is_like_comment, read_table

MAX_BYTES = 1 << 30
_REQUIRED = {"time": ("timestamp", "datetime", "date", "minute"), "tasks": (), "hits": ()}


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
    optional = dict.fromkeys(Labels._fields, ()) | {"context_bucket": ("context",)}
    table = read_table(path, _REQUIRED, optional, MAX_BYTES)
    columns = table.columns
    # Together they mark a simulation's independent runs. Alone, either could mean anything.
    if not {"scenario", "run"} <= columns.keys():
        columns = {name: place for name, place in columns.items() if name not in Labels._fields[:2]}
    mark = "," if table.delimiter == ";" else "."
    count = cache(lambda cell: csv_values.count(clean(cell), mark))
    required = itemgetter(*(columns[name] for name in _REQUIRED))
    named = [name for name in Labels._fields if name in columns]
    places = [columns[name] for name in named]
    times: dict[str, int] = {}
    labels: dict[tuple[str, ...], int] = {}
    lines, values = [], array("q")
    for line, row in table.rows():
        time, tasks, hits = required(row)
        is_first = not (values or is_like_comment(row))
        if is_first and not any(map(str.isdigit, time + tasks + hits)):
            continue  # Units under the header.
        if time not in times and not csv_values.could_be_time(clean(time)):
            table.skip_remark(line, row, f"time: {csv_values.not_a_time(clean(time))}")
            continue
        try:
            numbers = _numbers(count, tasks, hits)
        except ValueError as error:
            if (tasks or hits) and not is_like_comment(row):
                raise InputError(str(error), path, line) from None
            table.skip_remark(line, row, str(error))
            continue
        if time not in times:
            times[time] = len(times)
            lines.append(line)
        label = labels.setdefault(tuple([row[place] for place in places]), len(labels))
        values.extend((label, times[time], *numbers))
    if not values:
        raise InputError("has a header but no counts", path)
    label_of, time_of, tasks_of, hits_of = np.frombuffer(values, np.int64).reshape(-1, 4).T
    in_minutes = table.names[columns["time"]] == "minute"
    seconds = _seconds([clean(time) for time in times], lines, path, mark if in_minutes else None)
    return CountsFile(path, _labels(named, labels), label_of, seconds[time_of], tasks_of, hits_of)


def _labels(columns: list[str], rows: Iterable[tuple[str, ...]]) -> list[Labels]:
    """Names that differ only in case, spacing or a last period are one, spelled as it first was."""
    spellings: dict[tuple[str, str], str] = {}

    def spelling(column: str, cell: str) -> str | None:
        key = column, folded(cell).casefold().rstrip(".")
        return spellings.setdefault(key, clean(cell)) or None

    blank = dict.fromkeys(Labels._fields)
    return [
        Labels(**blank | {n: spelling(n, cell) for n, cell in zip(columns, row, strict=True)})
        for row in rows
    ]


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
