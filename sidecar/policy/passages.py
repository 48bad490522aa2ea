"""Tells a tool result's fields from its prose. A field's own text can't pose as another field."""

import ast
import warnings
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from sidecar.parsing import parse_json
from sidecar.policy.values import leaves
from sidecar.signals.patterns import Pattern

_MAX_PARSED_LENGTH = 1 << 20
"""A longer result that isn't JSON is all prose."""
_MAX_YAML_DEPTH = 50
_SENTENCE_LENGTH = 300
_YAML_OPENING = Pattern(r"\A(?:---\n)?(?:- |[a-z_]\w*:\s)")
_SENTENCE_ENDS = (". ", "! ", "? ", "\n")
_TABLE_ROWS = 3
_WORD_BYTES = bytes(code if bytes([code]).isalnum() else 32 for code in range(256)).lower()


class ResultText:
    """One tool result, in lower case. Each part is worked out once, and only if it is needed."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def words(self) -> "array[int]":
        """The hashes of every passage's words. Only escapes make it necessary to parse for them."""
        text = "\n".join(self.passages).lower() if "\\" in self._text else self._text
        return array("q", map(hash, words_in(text)))

    @cached_property
    def passages(self) -> list[str]:
        """Each value of a structured result, or else its whole text."""
        return [text.strip().lower() for text in _values(self._text.strip())]

    @cached_property
    def fields(self) -> frozenset[str]:
        """Values that stand alone, in the structure or in a table inside it."""
        cells = (cell for passage in self.passages for cell in _cells(passage))
        return frozenset(self.passages).union(cells)

    def sentences_with(self, needle: str) -> Iterator[tuple[str, str]]:
        """What comes before and after each mention, within its sentence."""
        for passage in self.passages:
            for start in mentions(passage, needle):
                end = start + len(needle)
                before = passage[max(0, start - _SENTENCE_LENGTH) : start]
                after = passage[end : end + _SENTENCE_LENGTH]
                for mark in _SENTENCE_ENDS:
                    before, after = before.rpartition(mark)[2], after.partition(mark)[0]
                yield before, after


class WordIndex:
    """Which results hold a word. It is one flat array, so building it again costs only a copy."""

    def __init__(self) -> None:
        self._words = array("q")
        self._ends = array("q")

    def __len__(self) -> int:
        return len(self._ends)

    def extend(self, results: Iterable[ResultText]) -> None:
        for result in results:
            self._words += result.words
            self._ends.append(len(self._words))

    def with_rarest_word(self, text: str) -> list[int] | None:
        """The places of the results that hold it. None for a text without words."""
        import numpy as np  # Most commands load this module, and need no NumPy.

        words, rarest = np.frombuffer(self._words, np.int64), None
        for word in words_in(text):
            found = np.flatnonzero(words == hash(word))
            if not len(found):
                return []
            rarest = found if rarest is None or len(found) < len(rarest) else rarest
        if rarest is None:
            return None
        places: list[int] = np.searchsorted(self._ends, rarest, side="right").tolist()
        return places


def words_in(text: str) -> set[bytes]:
    """The runs of ASCII letters and digits, in lower case."""
    return set(text.encode(errors="replace").translate(_WORD_BYTES).split())


def mentions(text: str, needle: str, most: int = 20) -> Iterator[int]:
    """Where the needle stands whole: `ann@x.co` is in neither `joann@x.co` nor `ann@x.co.uk`."""
    start = text.find(needle)
    while start >= 0 and most:
        end = start + len(needle)
        before = text[max(0, start - 4) : start].removesuffix("www.")
        if not (_runs_on(before[::-1]) or _runs_on(text[end : end + 2])):
            most -= 1
            yield start
        start = text.find(needle, end)


def _runs_on(text: str) -> bool:
    return text[:1].isalnum() or (text[:1] in tuple(".-_@+") and text[1:2].isalnum())


def _values(text: str) -> list[str]:
    if text.startswith(("{", "[", '"')):
        try:
            return [value for _, value in leaves(_literal(text))]
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [text]
    if len(text) <= _MAX_PARSED_LENGTH and _YAML_OPENING.found(text[:200]):
        return _yaml_values(text)
    return [text]


def _literal(text: str) -> object:
    """JSON, or the `repr` of Python's own values, as many frameworks print a result."""
    try:
        return parse_json(text)
    except ValueError:
        if len(text) > _MAX_PARSED_LENGTH:
            raise
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)


def _yaml_values(text: str) -> list[str]:
    import yaml

    values, depth = [], 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_YAML_DEPTH:
                return [text]
            if isinstance(event, yaml.ScalarEvent):
                values.append(event.value)
    except (yaml.YAMLError, UnicodeError):
        return [text]
    return values


def _cells(passage: str) -> Iterator[str]:
    """The cells of the lines that have as many columns as the first."""
    if passage.count("\n") < _TABLE_ROWS - 1:
        return
    lines = passage.split("\n")
    separator, count = Counter({mark: lines[0].count(mark) for mark in ",\t|;"}).most_common(1)[0]
    is_heading = count and all(len(cell.split()) <= 3 for cell in lines[0].split(separator))
    rows = [line for line in lines if line.count(separator) >= count] if is_heading else []
    if len(rows) >= _TABLE_ROWS:
        for row in rows:
            yield from (cell.strip(' "') for cell in row.split(separator)[: count + 1])
