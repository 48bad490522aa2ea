"""Reads anyone's `task,arm,score` file, as programs and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from offline_eval.documents import plain_word, read_text
from sidecar.errors import InputError
from sidecar.text import one_line

MAX_BYTES = 256 << 20
MAX_SCORE = 1e12
_MAX_TITLE_LINES = 50
_COLUMNS = {"task": ("task", "task_id"), "arm": ("arm",), "score": ("score",)}
_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"))
_TRUTHS = {"true": 1, "false": 0, "pass": 1, "fail": 0, "yes": 1, "no": 0}
_INVISIBLE = re.compile(r"\x1b\[[\d;]{0,20}m|[\0\u200b\ufeff]")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")


@dataclass
class ScoreFile:
    path: Path
    arms: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """Scores by `arm_key`, and then by task."""
    missing: int = 0
    """Rows that have no score."""


def arm_key(name: str) -> str:
    """Equal for the ways that one arm's name gets typed."""
    return _cell(name).casefold().rstrip(".")


def read_scores(path: Path) -> ScoreFile:
    scores = ScoreFile(path)
    for line, (task, arm, text), delimiter in _rows(path):
        if not arm and plain_word(task).strip("_:") in (
            "total",
            "totals",
            "sum",
            "average",
            "mean",
        ):
            continue
        if not (task and arm):
            raise InputError(f"the {'arm' if task else 'task'} is empty. Fill it in.", path, line)
        if text.lower() in _MISSING:
            scores.missing += 1
            continue
        try:
            score = _score(text, delimiter)
        except ValueError as error:
            raise InputError(f"the score {one_line(text, 40)!r} {error}", path, line) from None
        scores.arms.setdefault(arm_key(arm), {}).setdefault(task, []).append(score)
    if not scores.arms:
        raise InputError("has no row with a score", path)
    return scores


def _rows(path: Path) -> Iterator[tuple[int, list[str], str]]:
    lines = list(io.StringIO(read_text(path, MAX_BYTES).rstrip("\x1a\0"), newline=None))
    start, delimiter, header = _header(lines, path)
    columns = [next(header.index(n) for n in names if n in header) for names in _COLUMNS.values()]
    for column in columns:
        if header.count(header[column]) > 1:
            raise InputError(f"two columns are named {header[column]}. Keep one.", path, start)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=delimiter != "\t")
    try:
        for raw in reader:
            line, row = start + reader.line_num, [_cell(cell) for cell in raw]
            filled = [cell for cell in row if cell]
            is_remark = len(filled) == 1 and filled[0].startswith(("#", "```"))
            if not filled or is_remark or _names(row) == header:
                continue
            if any(row[len(header) :]) or len(row) <= max(columns):
                cause = f"has {len(row)} field(s), and the header {len(header)}."
                raise InputError(f"{cause} Quote any value that holds {delimiter!r}.", path, line)
            yield line, [row[column] for column in columns], delimiter
    except csv.Error as error:
        raise InputError(f"isn't valid CSV: {error}", path, start + reader.line_num) from None


def _cell(cell: str) -> str:
    cell = " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", cell)).split())
    # How spreadsheets keep a value as text.
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")


def _names(row: list[str]) -> list[str]:
    return [plain_word(_cell(cell).lstrip("#")) for cell in row]


def _header(lines: list[str], path: Path) -> tuple[int, str, list[str]]:
    """Its line, the delimiter and the names. A title may stand above it."""
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for delimiter in ",;\t|":
            cells = csv.reader(
                [line[:100_000]], delimiter=delimiter, skipinitialspace=delimiter != "\t"
            )
            names = _names(next(cells, []))
            if all(set(known) & set(names) for known in _COLUMNS.values()):
                return number, delimiter, names
    raise InputError("needs a header row that names the columns task, arm and score", path, 1)


def _score(text: str, delimiter: str) -> float:
    word = text.lower().replace("−", "-").replace(" ", "")
    if word in _TRUTHS:
        return _TRUTHS[word]
    number = word.removesuffix("%")
    if not _NUMBER.fullmatch(number):
        raise ValueError("isn't a number. Write it as 0.5, or leave it empty.")
    if delimiter != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", number):
        raise ValueError("may hold thousands or decimals. Write it with a point, or no mark.")
    score = float(number.replace(",", ".")) / (1 if number == word else 100)
    if not math.isfinite(score) or abs(score) > MAX_SCORE:
        raise ValueError(f"is larger than the limit of {MAX_SCORE:g}.")
    return score
