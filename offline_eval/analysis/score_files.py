"""Reads anyone's `task,arm,score` file, as programs and spreadsheets save it."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from sidecar.errors import InputError
from sidecar.inputs.csv_file import folded, is_like_comment, read_table
from sidecar.text import one_line

MAX_BYTES = 256 << 20
MAX_SCORE = 1e12
_COLUMNS = {"task": ("task_id",), "arm": (), "score": ()}
_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"))
_TRUTHS = {"true": 1, "false": 0, "pass": 1, "fail": 0, "yes": 1, "no": 0}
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
    return folded(name).casefold().rstrip(".")


def read_scores(path: Path) -> ScoreFile:
    scores = ScoreFile(path)
    table = read_table(path, _COLUMNS, {}, MAX_BYTES)
    for line, row in table.rows():
        task, arm, text = (folded(row[place]) for place in table.columns.values())
        if not (scores.arms or task or arm or any(map(str.isdigit, text))):
            continue  # Units under the header.
        try:
            if not (task and arm):
                raise ValueError(f"the {'arm' if task else 'task'} is empty. Fill it in.")
            score = None if text.lower() in _MISSING else _score(text, table.delimiter)
        except ValueError as error:
            if arm and not is_like_comment(row):
                raise InputError(str(error), path, line) from None
            table.skip_remark(line, row, str(error))
            continue
        if score is None:
            scores.missing += 1
            continue
        scores.arms.setdefault(arm_key(arm), {}).setdefault(task, []).append(score)
    if not scores.arms:
        raise InputError("has no row with a score", path)
    return scores


def _score(text: str, delimiter: str) -> float:
    word = text.lower().replace("−", "-").replace(" ", "")
    if word in _TRUTHS:
        return _TRUTHS[word]
    number, named = word.removesuffix("%"), f"the score {one_line(text, 40)!r}"
    if not _NUMBER.fullmatch(number):
        raise ValueError(f"{named} isn't a number. Write it as 0.5, or leave it empty.")
    if delimiter != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", number):
        raise ValueError(f"{named} may hold thousands or decimals. Use a point, or no mark.")
    score = float(number.replace(",", ".")) / (1 if number == word else 100)
    if not math.isfinite(score) or abs(score) > MAX_SCORE:
        raise ValueError(f"{named} is larger than the limit of {MAX_SCORE:g}.")
    return score
