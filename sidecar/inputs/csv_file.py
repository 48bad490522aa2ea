"""Finds the header and the rows of a CSV file, as programs and spreadsheets save it."""

import csv
import io
import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from sidecar.errors import InputError
from sidecar.inputs.text import read_text

Columns = Mapping[str, Sequence[str]]
"""Each column, with the other names that it may have."""

log = logging.getLogger(__name__)

_HEADER_WITHIN = 50
_NAMED_LINES = 5
_DELIMITERS = ",;\t|"
_RULE = " -+:="
_TOTALS = ("total", "totals", "grand_total", "subtotal", "sum", "average", "mean")
_NOTE = re.compile(r"[^\W\d_]\S* |\(\d+ rows?\)")
_INVISIBLE = re.compile(r"\x1b\[[\d;]{0,20}m|[\0\u200b\u200e\u200f\u2060]")


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header_line: int
    names: list[str]
    """The header's cells, in lower case and with underscores."""
    columns: dict[str, int]
    """The place of each wanted column that the file has."""
    _text: str
    _skipped: list[int] = field(default_factory=list)

    def skip_remark(self, line: int, row: Sequence[str], fault: str) -> None:
        """For a row that isn't data: pass over a comment, a note or a total, or else raise."""
        if not _is_remark(row):
            raise InputError(fault, self.path, line) from None
        self._skipped.append(line)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line and raw cells, but no empty row, rule or second header.

        At the end, warnings name the lines that were skipped, and data that looks like a comment.
        """
        like_comments = []
        for line, row in self._rows():
            yield line, row
            if is_like_comment(row) and self._skipped[-1:] != [line]:
                like_comments.append(line)
        self._warn("skipped as a comment, a note or a total", self._skipped)
        self._warn("counted as data, though it starts with '# '", like_comments)

    def _warn(self, what: str, lines: list[int]) -> None:
        named = ", ".join(map(str, lines[:_NAMED_LINES]))
        if len(lines) > _NAMED_LINES:
            named += f" and {len(lines) - _NAMED_LINES:,} more"
        if lines:
            log.warning("%s: %s: line %s", self.path, what, named)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        width, marker = len(self.names), max(self.columns.values())
        for line, row in self._records():
            if not "".join(row).strip().strip(_RULE) or (len(row) == 1 and row[0][:3] == "```"):
                continue
            # With every column, it may be the row of a task named `# 1`: the caller decides.
            if is_like_comment(row) and (len(row) <= marker or "".join(row[width:]).strip()):
                self._skipped.append(line)
                continue
            if len(row) != width:
                if "".join(row[width:]).strip():
                    cause = f"has {len(row)} fields, and the header {width}."
                    mend = f"Quote any value that holds {self.delimiter!r}."
                    raise InputError(f"{cause} {mend}", self.path, line)
                row += [""] * (width - len(row))
            is_alike = not row[marker][:1].isdigit() and _name(row[marker]) == self.names[marker]
            if not (is_alike and [*map(_name, row[:width])] == self.names):
                yield line, row

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        source = io.StringIO(self._text)
        for _ in range(self.header_line):
            source.readline()
        reader = csv.reader(source, delimiter=self.delimiter, skipinitialspace=True)
        line, start = self.header_line + 1, source.tell()
        try:
            for row in reader:
                following, end = self.header_line + reader.line_num + 1, source.tell()
                if following > line + 1:
                    # A stray quote makes one value of many rows, and only a strict reader says so.
                    next(
                        csv.reader(io.StringIO(self._text[start:end]), reader.dialect, strict=True)
                    )
                yield line, row
                line, start = following, end
        except csv.Error as error:
            cause = f"isn't valid CSV: {error}. Is a quote left open here?"
            raise InputError(cause, self.path, line) from None


def read_table(path: Path, required: Columns, optional: Columns, max_bytes: int) -> Table:
    """`-` is standard input."""
    text = read_text(path, max_bytes, is_piped=str(path) == "-")
    line, delimiter, names = _header(text, required, path)
    columns = {}
    for column, others in {**required, **optional}.items():
        if name := next((name for name in (column, *others) if name in names), None):
            if names.count(name) > 1:
                raise InputError(f"has two columns named {name}. Keep one.", path, line)
            columns[column] = names.index(name)
        elif column in required:
            found = ", ".join(filter(None, names))[:200]
            raise InputError(f"has no column named {column}. Its columns: {found}", path, line)
    return Table(path, delimiter, line, names, columns, text)


def clean(cell: str) -> str:
    """A cell as it looks on the screen."""
    cell = " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)).split())
    # How spreadsheets keep a value as text.
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")


def folded(cell: str) -> str:
    """Equal for wide and narrow letters too. For matching: it turns № into No."""
    return clean(unicodedata.normalize("NFKC", cell))


def is_like_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("# ")


def _is_remark(row: Sequence[str]) -> bool:
    cells = [cell for cell in map(clean, row) if cell]
    if not cells or cells[0].startswith("#") or _name(cells[0]) in _TOTALS:
        return True
    has_other_delimiter = any("".join(row).count(mark) > 1 for mark in _DELIMITERS)
    return len(cells) == 1 and bool(_NOTE.match(cells[0])) and not has_other_delimiter


@lru_cache(maxsize=4096)
def _name(cell: str) -> str:
    """`Context Bucket`, `contextBucket` and `time (UTC)` are the columns that they look like."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"[(\[].*", "", folded(cell)))
    return "_".join(re.findall(r"[^\W_]+", name.lower()))


def _header(text: str, required: Columns, path: Path) -> tuple[int, str, list[str]]:
    """The line that looks most like the header, its delimiter and its names."""
    if not text or text.isspace():
        raise InputError("is empty", path)
    best, most = None, 0
    for number, line in enumerate(text[:100_000].split("\n")[:_HEADER_WITHIN], 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [*map(_name, cells)]
            found = sum(bool({column, *required[column]} & {*names}) for column in required)
            if found > most:
                best, most = (number, delimiter, names), found
    if not best:
        raise InputError(f"has no header with the columns {', '.join(required)}.", path, 1)
    return best
