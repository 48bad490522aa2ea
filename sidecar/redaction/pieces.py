"""A step or a list of tools, redacted once however many transcripts it is part of."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Generic, TypeVar

import re2

from sidecar.redaction import patterns
from sidecar.redaction.mapping import Mapper

T = TypeVar("T")

_NONE = frozenset[tuple[str, str]]()
_FEW = 4
"""So many values are found sooner one by one than by a pattern."""

Named = dict[str, str]
"""Values known only from the words beside them, with their placeholders."""


@lru_cache(maxsize=256)
def _interned(pairs: frozenset[tuple[str, str]]) -> frozenset[tuple[str, str]]:
    """So that each step of a long history can tell by identity that nothing has changed."""
    return pairs


class NamedValues:
    """Those of a whole transcript. A password that is named once may stand bare anywhere else."""

    def __init__(self, named: Named) -> None:
        self._named = named
        self.pairs = _interned(frozenset(named.items())) if named else _NONE
        self._changes = {self.pairs: list[str]()}

    def changed_since(self, pairs: frozenset[tuple[str, str]]) -> list[str]:
        if pairs not in self._changes:
            self._changes[pairs] = [value for value, _ in pairs ^ self.pairs]
        return self._changes[pairs]

    def occur_in(self, texts: list[str]) -> bool:
        return bool(self._named and self._literals.search("\n".join(texts).encode()))

    def replace(self, text: str) -> str:
        data: bytes = self._literals.sub(
            lambda match: self._named[match.group().decode()].encode(), text.encode()
        )
        return data.decode()

    @cached_property
    def _literals(self) -> Any:
        longest_first = sorted(self._named, key=len, reverse=True)
        return patterns.compile_bytes("|".join(re2.escape(value) for value in longest_first))


class RedactedPiece(Generic[T]):
    __slots__ = ("_alone", "_latest", "_map", "_pairs", "_texts", "named")

    def __init__(
        self,
        piece: T,
        map_piece: Mapper[T],
        replace_text: Callable[[str, Named], str],
        replace_field: Callable[[str, str, Named], str | None],
    ) -> None:
        self.named: Named = {}
        self._texts: list[str] = []

        def text(given: str) -> str:
            self._texts.append(replaced := replace_text(given, self.named))
            return replaced

        def field(name: str, value: str) -> str | None:
            if replaced := replace_field(name, value, self.named):
                self._texts.append(replaced)
            return replaced

        self._map = map_piece
        self._alone = self._latest = map_piece(piece, text, field)
        self._pairs: frozenset[tuple[str, str]] = _NONE
        """The named values that `_latest` is without."""

    def without(self, values: NamedValues) -> T:
        if self._pairs is values.pairs:
            return self._latest
        changed = values.changed_since(self._pairs)
        if len(changed) > _FEW or any(value in text for value in changed for text in self._texts):
            self._latest = self._alone
            if values.occur_in(self._texts):
                self._latest = self._map(self._alone, values.replace, lambda name, value: None)
        self._pairs = values.pairs
        return self._latest
