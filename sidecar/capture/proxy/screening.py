"""A reply on its way through an enforcing guard: the bytes that the agent gets instead."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any

from sidecar.capture.compression import TooLargeError, decompress
from sidecar.capture.proxy.enforcer import Asked, Enforcer
from sidecar.capture.proxy.withholding import WIRES
from sidecar.capture.proxy.withholding.base import (
    DONE,
    EventReader,
    Json,
    Proposed,
    UncheckableError,
)
from sidecar.parsing import parse_json
from sidecar.policy.notices import fault, notice
from sidecar.transcript import Step

_KEEP_ALIVE_SECONDS = 10

log = logging.getLogger(__name__)


class Screening:
    """Any fault of ours or of the reply's withholds all that hasn't passed yet."""

    def __init__(self, enforcer: Enforcer, asked: Asked, encoding: str | None) -> None:
        self._enforcer, self._asked = enforcer, asked
        self._encoding = None if encoding == "identity" else encoding
        self._wire = WIRES[asked.provider.name]()
        self._size = 0
        self._withheld: list[Any] = []

    async def body(self, chunks: AsyncIterator[bytes]) -> bytes:
        try:
            data = await self._whole(chunks)
            body = await self._aside(lambda: parse_json(data))
            if isinstance(body, dict) and list(body) == ["error"]:
                return data
            read = self._asked.provider.read_reply
            keep, said = await self._decide(self._wire.calls_in_body(body), lambda: read(body))
            if said:
                body = self._wire.body_with(body, keep, said)
                data = json.dumps(body).encode()
            await self._remember(lambda: read(body))
        except _CutError:
            raise
        except Exception as error:
            return json.dumps(self._wire.body_of(self._notice_of(error))).encode()
        return data

    async def stream(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
        wire, held = self._wire, list[Json]()
        try:
            async for event in self._events(chunks):
                if held or not wire.may_pass(event):
                    held.append(event)
                else:
                    wire.passed.append(event)
                    yield wire.encode(event)
            release = asyncio.ensure_future(self._release(held))
            try:
                while not (await asyncio.wait([release], timeout=_KEEP_ALIVE_SECONDS))[0]:
                    yield b"\n"  # Not a comment, which Google's client takes for an error.
            finally:
                release.cancel()
            rest = b"".join(map(wire.encode, release.result()))
        except _CutError:
            raise
        except Exception as error:
            rest = b"".join(map(wire.encode, wire.ending_of(self._notice_of(error))))
        yield rest

    async def _release(self, held: list[Json]) -> list[Json]:
        if not held:
            return []
        for event in held:
            if event.get("error") or event.get("type") == "error":
                return [{k: event[k] for k in ("type", "error", "code", "message") if k in event}]
        wire = self._wire
        calls = await self._aside(lambda: wire.calls_in_events(held))
        events = wire.events_with(*await self._decide(calls, lambda: self._read_events(held)))
        await self._remember(lambda: self._read_events(events))
        return events

    def _read_events(self, later: list[Json]) -> Step:
        events = (json.dumps(e).encode() for e in self._wire.passed + later if e is not DONE)
        return self._asked.provider.read_stream(events)

    async def _decide(
        self, calls: list[Proposed], reply: Callable[[], Step]
    ) -> tuple[list[bool], str]:
        if not calls:
            return [], ""
        verdicts = await self._enforcer.decide(self._asked, calls, await self._aside(reply))
        against = [(call, v) for call, v in zip(calls, verdicts, strict=True) if not v.allowed]
        self._withheld = [(call.id, verdict) for call, verdict in against if call and call.id]
        self._enforcer.counters["guard_withheld_calls"] += len(against)
        said = "\n".join(dict.fromkeys(notice(verdict) for _, verdict in against))
        return [verdict.allowed for verdict in verdicts], said

    async def _remember(self, reply: Callable[[], Step]) -> None:
        if self._asked.provider.name == "responses":
            await self._enforcer.aside(
                len(self._asked.body),
                lambda: self._enforcer.remember(self._asked, reply(), self._withheld),
            )

    async def _events(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[Json]:
        reader = EventReader()
        if self._encoding:
            for event in reader.read(await self._whole(chunks)):
                yield event
        else:
            async for chunk in self._bounded(chunks):
                for event in reader.read(chunk):
                    yield event
        for event in reader.read(b"\n\n\n"):
            yield event

    async def _whole(self, chunks: AsyncIterator[bytes]) -> bytes:
        data = b"".join([chunk async for chunk in self._bounded(chunks)])
        if not self._encoding:
            return data
        whole: bytes = await self._aside(
            lambda: decompress(data, self._encoding, self._enforcer.max_bytes)
        )
        return whole

    async def _bounded(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        while True:
            try:
                chunk = await anext(chunks, None)
            except Exception as error:
                raise _CutError from error
            if chunk is None:
                return
            self._size += len(chunk)
            if self._size > self._enforcer.max_bytes:
                raise TooLargeError
            yield chunk

    async def _aside(self, work: Callable[[], Any]) -> Any:
        return await self._enforcer.aside(self._size, work)

    def _notice_of(self, error: Exception) -> str:
        cause = "the request or the reply isn't in the API's format"
        if isinstance(error, TooLargeError):
            cause = f"the call is over {self._enforcer.max_bytes:,} bytes"
        elif isinstance(error, UncheckableError):
            cause = str(error)
        log.warning("The guard withheld a reply: %s (%s)", cause, type(error).__name__)
        self._enforcer.counters["guard_unchecked_replies"] += 1
        return notice(fault(cause))


class _CutError(OSError):
    """The upstream broke off. The agent sees the cut, and nothing that was held."""
