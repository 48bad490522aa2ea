"""Applies the patterns to text, tool arguments and whole transcripts."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar

import re2
from cachetools import LRUCache

from sidecar.events.assessment import MAX_LABEL_LENGTH
from sidecar.parsing import well_formed
from sidecar.redaction import patterns, placeholders
from sidecar.redaction.mapping import (
    DEFAULT,
    MapField,
    Mapper,
    MapText,
    map_agent,
    map_reported,
    map_step,
    map_tools,
)
from sidecar.redaction.pieces import Named, NamedValues, RedactedPiece
from sidecar.transcript import Role, Step, Transcript, share

T = TypeVar("T")

_MAX_NAMED_VALUES = 200
_MIN_SPREAD_LENGTH = 6
_REPEATED_CHARACTERS = 2 << 20


class Redactor:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._prompts_and_tools: LRUCache[str, tuple[RedactedPiece[Any], int]] = LRUCache(
            _REPEATED_CHARACTERS, getsizeof=itemgetter(1)
        )
        self._lock = threading.Lock()

    def subject(self, name: str) -> str:
        return placeholders.keyed_hex(self._key, f"subject:{name}", 24)

    def label(self, text: str, length: int = MAX_LABEL_LENGTH) -> str:
        """A short name that is fit for an event."""
        if len(text) < 12 and "@" not in text:
            return well_formed(text)
        return self._replace(self._keys_and_addresses, text, {})[:length]

    def text(self, text: str) -> str:
        return self._replace(self._everything, text, {})

    def transcript(self, transcript: Transcript) -> Transcript:
        """A copy that may be kept: redacted, with no reasoning and no inline media.

        Its prompt, its tools and the copies of shared steps may be part of other copies too.
        """
        with self._lock:
            return self._transcript(transcript)

    def _transcript(self, transcript: Transcript) -> Transcript:
        agents = {n: self._piece(setup, map_agent) for n, setup in transcript.agents.items()}
        steps = [
            (step.memo or {}).get(self) or self._step(step, is_history=at < transcript.start)
            for at, step in enumerate(transcript.steps)
        ]
        tools = self._repeated(transcript.tools, map_tools) if transcript.tools else None
        reported = self._piece(transcript.reported, map_reported) if transcript.reported else None
        named: Named = {}
        for piece in (*agents.values(), *steps, tools, reported):
            if piece and piece.named:
                named.update(islice(piece.named.items(), _MAX_NAMED_VALUES - len(named)))
        values = NamedValues(named)
        return replace(
            transcript,
            agents={number: piece.without(values) for number, piece in agents.items()},
            steps=[piece.without(values) for piece in steps],
            tools=tools.without(values) if tools else transcript.tools,
            reported=reported.without(values) if reported else None,
        )

    def _step(self, step: Step, *, is_history: bool) -> RedactedPiece[Step]:
        if step.memo is not None:
            piece = step.memo[self] = self._piece(step, _map_shared_step)
            return piece
        if is_history or step.role is Role.SYSTEM:
            return self._repeated(step, _map_shared_step)
        return self._piece(step, map_step)

    def _repeated(self, piece: T, map_piece: Mapper[T]) -> RedactedPiece[T]:
        """An agent sends the same prompt, tools and earlier turns with every call."""
        key = repr(piece)
        if (known := self._prompts_and_tools.get(key)) is None:
            known = self._piece(piece, map_piece), len(key)
            with suppress(ValueError):  # Larger than the whole cache.
                self._prompts_and_tools[key] = known
        return known[0]

    def _piece(self, piece: T, map_piece: Mapper[T]) -> RedactedPiece[T]:
        return RedactedPiece(
            piece, map_piece, partial(self._replace, self._everything), self._replace_field
        )

    @cached_property
    def _everything(self) -> Any:
        return patterns.everything()

    @cached_property
    def _keys_and_addresses(self) -> Any:
        return patterns.keys_and_addresses()

    def _replace(self, pattern: Any, text: str, named: Named) -> str:
        if len(text) < 6:
            return well_formed(text)
        text = well_formed(text)
        data = text.encode()
        pieces, done = [], 0
        for match in pattern.finditer(data):
            start, end = match.span(match.lastindex)
            kind = match.lastgroup.decode().rstrip("0123456789")
            is_decimal = kind == "card" and data[match.start() : start].endswith(b".")
            if not is_decimal:
                placeholder = self._placeholder(kind, data[start:end].decode(), named)
                pieces += [data[done:start], placeholder.encode()]
                done = end
        return b"".join([*pieces, data[done:]]).decode() if pieces else text

    def _placeholder(self, kind: str, value: str, named: Named) -> str:
        if kind == "media":
            return "[media]"
        if kind == "email":
            return placeholders.for_email(self._key, value)
        if kind in ("card", "iban", "number", "namednumber"):
            is_number = _NUMBER_CHECKS.get(kind, bool)(value)
            placeholder = placeholders.for_number(self._key, value) if is_number else value
        elif not _SECRET_CHECKS.get(kind, bool)(value):
            return self._replace(self._keys_and_addresses, value, named)
        else:
            placeholder = placeholders.for_secret(self._key, value)
        spreads = len(value) >= _MIN_SPREAD_LENGTH and not (value.isalpha() and value.islower())
        is_new = placeholder != value and len(named) < _MAX_NAMED_VALUES
        if kind.startswith("named") and spreads and is_new:
            named[value] = placeholder
        return placeholder

    def _replace_field(self, name: str, value: str, named: Named) -> str | None:
        """The placeholder for an argument whose name says that it is sensitive."""
        found = _SENSITIVE_FIELD.search(name.removesuffix(DEFAULT))
        if not found or not value:
            return None
        if found.group(1):
            return self._placeholder("namedsecret", value, named)
        is_short_code = name.lower() in ("cvv", "cvc")
        if _NUMBER_ONLY.fullmatch(value) and (len(value) >= 6 or is_short_code):
            return self._placeholder("namednumber", value, named)
        return None


def _map_shared_step(step: Step, text: MapText, field: MapField) -> Step:
    return share([map_step(step, text, field)])[0]


_SENSITIVE_FIELD = re2.compile(rf"(?i)(?:({patterns.SECRET_NAME})|{patterns.NUMBER_NAME})$")
_NUMBER_ONLY = re2.compile(r"(?:[A-Za-z]{1,4}[_-]?)?[\d +().-]+")
_NO_PASSWORD = re2.compile(
    r"(?i)\$.*|[a-z_.]{3,}[(\[].*|[a-z]*[_.][a-z_.]+|[a-z]+(?:ed|ing)|\W+|password|none|null|true"
    r"|false|optional|(?:in)?correct|(?:in)?valid|wrong|weak|strong|still|also|[a-z]+ly|[a-z_]+\)?:"
)
_CODE_REFERENCE = re2.compile(r"\$.*|[A-Za-z_.-]+|[\d.]{1,5}")


def _looks_like_a_secret(word: str) -> bool:
    """Tell `password: hunter22` from `token = next_token` and `password is required`."""
    is_long_jumble = len(word) >= 20 and word.isalpha() and not word[1:].islower()
    return is_long_jumble or not _CODE_REFERENCE.fullmatch(word)


def _could_be_a_password(word: str) -> bool:
    """A plain word can be one, unless it is code, a type or a remark about the password."""
    return not _NO_PASSWORD.fullmatch(word)


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


_SECRET_CHECKS = {"namedword": _looks_like_a_secret, "namedpassword": _could_be_a_password}
_NUMBER_CHECKS: dict[str, Callable[[str], bool]] = {
    "card": _passes_luhn,
    "iban": lambda value: sum(map(str.isdigit, value)) >= 10,
}
