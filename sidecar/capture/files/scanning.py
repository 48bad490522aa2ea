"""Cuts a stream of text into JSON records, and goes on after a broken one.

One scanner reads JSON Lines, a single document, documents laid end to end, and an array of
records. The parsing is the standard decoder's, run over a sliding window. The streaming parsers
ijson and json-stream can't go on after a fault, and stop at values that real logs hold: the first
at NaN and long integers, the second at half a surrogate pair.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sidecar.capture.files import opening
from sidecar.inputs.text import UNDECODED, WRONG_ENCODING
from sidecar.parsing import (
    MAX_NESTING,
    MAX_VALUES,
    TooLargeError,
    as_dict,
    count_values,
    parse_json,
    too_many_values,
)

_DECODER = json.JSONDecoder(strict=False)
_LOOKAHEAD = 1 << 18
# Between records: blanks, commas, comment lines and Markdown's fences.
_BETWEEN = r"[\s,\ufeff\x00\x1a\x1e]+|(?:#|//|```)[^\n]*\n|```"
_GAP = re.compile(rf"(?:{_BETWEEN})*+")
_OUTER_GAP = re.compile(rf"(?:{_BETWEEN}|\[\s*+\])*+")
"""Outside a list of records, also lists without any."""
_FIRST_KEY = re.compile(r'(?:\[\s{0,200})?\{\s{0,200}("[^"\\]{0,80}")')
_MESSAGE_KEYS = ('"role"', '"content"')
_SAMPLES = re.compile(r'"samples"\s{0,20}:\s{0,20}\[')


@dataclass(slots=True)
class Scanned:
    line: int | None
    value: Any = None
    fault: str | None = None
    in_array: bool = False
    header: dict[str, Any] = field(default_factory=dict)


class Scanner:
    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._text = ""
        self._at = 0
        self._line = 1
        self._indent: int | None = 0
        """The blanks before the position on its line, or None where other text precedes it."""
        self._in_array = False
        self._header: dict[str, Any] = {}
        self._last_opening: str | None = None
        self._read_fault: str | None = None

    def __iter__(self) -> Iterator[Scanned]:
        if self._skip_gap():
            self._enter_samples()
        cut_short = False
        while self._skip_gap():
            char = self._text[self._at]
            if char == "]" and self._in_array:
                self._leave_array()
            elif char == "[" and not self._in_array and self._opens_records():
                self._in_array = True
                self._move_to(self._at + 1)
            else:
                scanned = self._record()
                cut_short = scanned.fault is not None
                yield scanned
        if self._read_fault:
            yield Scanned(self._line, fault=self._read_fault)
        elif self._in_array and not cut_short:
            yield Scanned(self._line, fault="the file ends before its list of records is closed")

    def _read_more(self, wanted: int = _LOOKAHEAD) -> bool:
        """Stops early at the limit on values, since the decoder builds all that it is shown."""
        pieces, size = [self._text[self._at :]], 0
        is_counted = len(pieces[0]) + wanted > MAX_VALUES
        values = count_values(pieces[0]) if is_counted else 0
        if values > MAX_VALUES:
            raise too_many_values(MAX_VALUES)
        try:
            while size < wanted and (chunk := next(self._chunks, None)) is not None:
                pieces.append(chunk)
                size += len(chunk)
                if is_counted and (values := values + count_values(chunk)) > MAX_VALUES:
                    break
        except opening.READ_FAULTS as error:
            self._read_fault = opening.describe_read_fault(error)
        if size:
            self._text, self._at = "".join(pieces), 0
        return size > 0

    def _move_to(self, position: int) -> None:
        passed = self._text[self._at : position]
        if breaks := passed.count("\n"):
            self._line += breaks
            self._indent, passed = 0, passed[passed.rfind("\n") + 1 :]
        if self._indent is not None:
            self._indent = None if passed.strip() else self._indent + len(passed)
        self._at = position

    def _skip_gap(self) -> bool:
        """Move to the next text that matters, if there is any."""
        while True:
            gap = (_GAP if self._in_array else _OUTER_GAP).match(self._text, self._at)
            self._move_to(gap.end() if gap else self._at)
            if len(self._text) - self._at >= _LOOKAHEAD or not self._read_more():
                return self._at < len(self._text)

    def _enter_samples(self) -> None:
        """An evaluation log is one object that may be gigabytes long: its samples are records."""
        for found in islice(_SAMPLES.finditer(self._text, self._at), 5):
            try:
                header = as_dict(parse_json(self._text[self._at : found.end()] + "]}"))
            except ValueError:
                continue  # A nested key of the same name.
            is_empty = self._text[found.end() : found.end() + 200].lstrip().startswith("]")
            if "eval" in header and not is_empty:
                self._header, self._in_array = header, True
                self._move_to(found.end())
            return

    def _leave_array(self) -> None:
        self._in_array = False
        self._move_to(self._at + 1)
        if self._header:
            self._header = {}
            self._text, self._at = '{"":0' + self._text[self._at :], 0
            self._record()  # The fields after the samples are totals.

    def _opens_records(self) -> bool:
        """Whether the array here holds records. A bare list of messages is itself one."""
        key = _FIRST_KEY.match(self._text, self._at)
        if key and key[1].lower() in _MESSAGE_KEYS:
            return False
        head = self._text[self._at + 1 : self._at + _LOOKAHEAD].lstrip()
        try:
            first = _DECODER.raw_decode(head)[0]
        except RecursionError:
            return False
        except ValueError:
            return head.startswith(("{", "[", "]"))
        return isinstance(first, list) or (isinstance(first, dict) and "role" not in first)

    def _record(self) -> Scanned:
        scanned = Scanned(self._line, in_array=self._in_array, header=self._header)
        try:
            scanned.value, end = self._parse()
        except json.JSONDecodeError as error:
            self._note_syntax_fault(scanned, error)
        except RecursionError:
            scanned.fault = f"nested more than {MAX_NESTING} deep"
        except TooLargeError as error:
            scanned.fault = f"the record is {error}"
        except ValueError as error:
            scanned.fault = str(error)
        else:
            if self._in_array and (key := _FIRST_KEY.match(self._text, self._at)):
                self._last_opening = key[0]
            if not self._text.isascii() and (stray := UNDECODED.search(self._text, self._at, end)):
                scanned.line = self._line + self._text.count("\n", self._at, stray.start())
                scanned.value, scanned.fault = None, WRONG_ENCODING
            self._move_to(end)
            return scanned
        self._skip_broken()
        return scanned

    def _parse(self) -> tuple[Any, int]:
        if not self._in_array and (end := self._text.find("\n", self._at)) > 0:
            try:
                return parse_json(self._text[self._at : end]), end
            except ValueError:
                pass  # Not a whole record on one line.
        while True:
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
                return parse_json(self._text[self._at : end]), end
            except json.JSONDecodeError as error:
                if not _ran_out(error):
                    raise
                held = len(self._text) - self._at
                if held > opening.MAX_RECORD_BYTES:
                    limit = opening.MAX_RECORD_BYTES >> 20
                    raise ValueError(f"the record is larger than {limit} MB") from None
                if not self._read_more(min(3 * held, opening.MAX_RECORD_BYTES + 1 - held)):
                    raise

    def _note_syntax_fault(self, scanned: Scanned, error: json.JSONDecodeError) -> None:
        following = self._next_record_pattern().search(self._text, self._at + 1)
        stop = following.end() if following else len(self._text)
        if error.pos >= stop or (error.msg.startswith("Unterminated") and not following):
            scanned.fault = "not valid JSON: the record is cut short"
        else:
            scanned.line = self._line + self._text.count("\n", self._at, error.pos)
            scanned.fault = f"not valid JSON: {error.msg.removesuffix(' at').lower()}"

    def _next_record_pattern(self) -> re.Pattern[str]:
        """The next record begins a line as far left as this one, or opens like its neighbour."""
        pattern = rf'\n[ \t]{{0,{min(self._indent or 0, 200)}}}(?=[^\s}}\]",])'
        if self._in_array and self._indent is None:
            key = _FIRST_KEY.match(self._text, self._at)
            if start := self._last_opening or (key and key[0]):
                pattern += rf"|,\s{{0,200}}(?={re.escape(start)})"
        return re.compile(pattern)

    def _skip_broken(self) -> None:
        pattern = self._next_record_pattern()
        self._move_to(self._at + 1)
        while not (found := pattern.search(self._text, self._at)):
            self._move_to(max(self._at, len(self._text) - 1000))
            if not self._read_more():
                self._move_to(len(self._text))
                return
        self._move_to(found.end())


def _ran_out(error: json.JSONDecodeError) -> bool:
    """Whether more text might mend the fault. A cut literal or escape fails at its start."""
    return error.msg.startswith("Unterminated") or error.pos > len(error.doc) - 16
