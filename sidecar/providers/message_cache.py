"""Reads a long request without parsing the messages that an earlier request has brought.

A message is known by its bytes, wherever it stands, so a history may also be trimmed or edited.
"""

import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from cachetools import RRCache
from msgspec import Raw
from xxhash import xxh3_128_digest

from sidecar.parsing import as_dict, parse_json
from sidecar.providers.base import HistoryFormat, Provider, Request
from sidecar.providers.sse import Json
from sidecar.transcript import Step, share, step_bytes

CACHE_BYTES = 160 << 20
"""Room for thirty conversations of a million tokens."""
IDLE_SECONDS = 600

_SMALL_BYTES = 16 << 10
_MESSAGE_COUNTS = range(3, 50_000)
"""Fewer are no conversation yet, and more are quicker to parse in one go."""
_ENTRY_BYTES = 400

_read_outline = msgspec.json.Decoder(
    dict[str, list[Raw] | dict[str, Raw] | str | int | float | bool | None]
).decode
_read_list = msgspec.json.Decoder(list[Raw]).decode


class ReadRequest(NamedTuple):
    provider: Provider
    """The one whose format the request is in, where its path carries several."""
    request: Request
    fields: Json
    """The body, on whose messages nothing may rely."""


def read_whole(provider: Provider, body: bytes) -> ReadRequest:
    """Raises ValueError where the body isn't in the provider's format."""
    fields = as_dict(parse_json(body))
    provider = provider.format_of(fields) if provider.format_of else provider
    return ReadRequest(provider, provider.read_request(fields), fields)


@dataclass(slots=True)
class _Run:
    """Messages in a row that are read together, since they may make one step."""

    steps: list[Step] | None
    """None for the beginning of a run."""
    size: int = _ENTRY_BYTES
    used_at: float = 0


class MessageCache:
    """Gives what `read_whole` gives, with steps that requests share. Safe across threads."""

    def __init__(self, limit: int = CACHE_BYTES, small_bytes: int = _SMALL_BYTES) -> None:
        # Evicted at random: by age, conversations that take turns would evict each other whole.
        self._runs: RRCache[bytes, _Run] = RRCache(limit, getsizeof=lambda run: run.size)
        self._small_bytes = small_bytes
        self._seed = secrets.randbits(64)
        self._lock = threading.Lock()
        self._swept_at = time.monotonic()

    @property
    def size(self) -> int:
        return int(self._runs.currsize)

    def read(self, provider: Provider, body: bytes) -> ReadRequest:
        if (now := time.monotonic()) - self._swept_at > IDLE_SECONDS / 10:
            self._forget_idle(now)
        if provider.history and len(body) >= self._small_bytes:
            # Whatever is unusual is left to the tolerant parser, and so is saying what is wrong.
            with suppress(ValueError, RecursionError, msgspec.DecodeError):
                return self._read_new(provider, provider.history, body)
        return read_whole(provider, body)

    def _forget_idle(self, now: float) -> None:
        with self._lock:
            self._swept_at = now
            for key in [key for key, run in self._runs.items() if now - run.used_at > IDLE_SECONDS]:
                del self._runs[key]

    def _read_new(self, provider: Provider, history: HistoryFormat, body: bytes) -> ReadRequest:
        outline: Json = _read_outline(body)
        holder, messages = outline, outline.get(history.key)
        if history.wrapper and history.wrapper in outline:
            holder = as_dict(outline[history.wrapper])
            messages = _read_list(holder.get(history.key, b""))
        if not isinstance(messages, list) or len(messages) not in _MESSAGE_COUNTS:
            raise ValueError("no history")
        holder[history.key] = messages[:1] if provider.format_of else []
        fields = parse_json(msgspec.json.encode(outline))
        reader = _RunReader(provider, fields)
        request = reader.without_history()
        request.steps += self._steps(reader, messages)
        return ReadRequest(reader.provider, request, fields)

    def _steps(self, reader: "_RunReader", messages: list[Raw]) -> list[Step]:
        steps: list[Step] = []
        seed = (self._seed + id(reader.provider)) % 2**64
        first, key, now = 0, b"", time.monotonic()
        for index, message in enumerate(messages):
            digest = xxh3_128_digest(message, seed)
            key = xxh3_128_digest(key + digest, seed) if key else digest
            try:
                run = self._runs[key]
            except KeyError:
                run = reader.read(messages[first : index + 1])
                with self._lock, suppress(ValueError):  # Larger than the whole cache.
                    self._runs[key] = run
            run.used_at = now
            if run.steps is not None:
                steps += run.steps
                first, key = index + 1, b""
        if not first:
            raise ValueError("no whole run")
        return steps + reader.steps(messages[first:]) if first < len(messages) else steps


class _RunReader:
    """Has the provider read a few messages, as a request in which they follow the user's first."""

    def __init__(self, provider: Provider, fields: Json) -> None:
        self._format_of = provider.format_of
        self._fields = fields
        self.provider = provider.format_of(fields) if provider.format_of else provider
        assert self.provider.history
        self._history = self.provider.history

    def without_history(self) -> Request:
        wrapper = self._history.wrapper
        holder = self._fields.get(wrapper, self._fields) if wrapper else self._fields
        holder[self._history.key] = [self._history.sample]
        request = self.provider.read_request(self._fields)
        request.steps.pop()
        return request

    def read(self, messages: Sequence[Raw]) -> _Run:
        last = self._parsed(messages[-1:])
        if not self._history.ends_run(as_dict(last[0])):
            return _Run(None)
        steps = share(self._read(self._parsed(messages[:-1]) + last if messages[1:] else last))
        return _Run(steps, _ENTRY_BYTES + sum(map(step_bytes, steps)))

    def steps(self, messages: Sequence[Raw]) -> list[Step]:
        return self._read(self._parsed(messages))

    def _parsed(self, messages: Sequence[Raw]) -> list[Any]:
        # As deep as in the request, so that the limit on nesting falls alike.
        parsed: list[Any] = parse_json(b"[[%b]]" % b",".join(messages))[0]
        return parsed

    def _read(self, messages: list[Any]) -> list[Step]:
        key = self._history.key
        if self._format_of and self._format_of(self._fields | {key: messages}) is not self.provider:
            raise ValueError("the first message doesn't show the format")
        return self.provider.read_request({key: [self._history.sample, *messages]}).steps[1:]
