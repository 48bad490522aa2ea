"""RE2 patterns, which take time linear in the text whatever the text is."""

from functools import cached_property
from typing import Any

import re2


class Pattern:
    """Any of several alternatives, compiled on first use. `^` and `$` match at each line."""

    def __init__(self, *alternatives: str) -> None:
        self.source = any_of(*alternatives)

    @cached_property
    def _compiled(self) -> Any:
        return re2.compile(f"(?m){self.source}".encode(), _options())

    @cached_property
    def _detector(self) -> Any:
        """A set of one says whether there is a match without working out where, in less time."""
        detector = re2.Set.SearchSet(_options())
        detector.Add(f"(?m){self.source}".encode())
        detector.Compile()
        return detector

    def found(self, text: str) -> bool:
        return self._detector.Match(text.encode("utf-8", "replace")) is not None

    def split(self, text: str) -> tuple[str, str, str] | None:
        """The text before the first match, the match, and the text after it."""
        data = _encoded(text)
        if not self.found(text) or (match := self._compiled.search(data)) is None:
            return None
        start, end = match.span()
        return _decoded(data[:start]), _decoded(data[start:end]), _decoded(data[end:])

    def matches(self, text: str) -> list[str]:
        """Every match. Finding each one may rescan the text, so give this a bounded text."""
        return [_decoded(match.group()) for match in self._compiled.finditer(_encoded(text))]

    def replace(self, text: str, replacement: str) -> str:
        """Replace every match. As for `matches`, give this a bounded text."""
        return _decoded(self._compiled.sub(replacement.encode(), _encoded(text)))


class Phrases(Pattern):
    """Alternatives that begin and end at the edge of a word."""

    def __init__(self, *alternatives: str) -> None:
        super().__init__(rf"\b{any_of(*alternatives)}\b")


def any_of(*alternatives: str) -> str:
    return f"(?:{'|'.join(alternatives)})"


def one_of(words: str) -> str:
    """Any of these words. An underscore stands for a space."""
    return any_of(*(word.replace("_", " ") for word in words.split()))


def gap(most: int) -> str:
    """Up to so many words, each with its space."""
    return rf"(?:\S+ ){{0,{most}}}"


def _options() -> Any:
    options = re2.Options()
    # The phrases are ASCII, and matching bytes as they come makes for far smaller automata.
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    options.log_errors = False
    return options


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _decoded(data: bytes) -> str:
    return data.decode(errors="replace")
