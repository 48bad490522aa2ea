"""Checks a reply under an enforcing guard, and yields the bytes that the agent gets."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from typing import Any

from sidecar.capture.compression import TooLargeError, decompress
from sidecar.capture.proxy.enforcer import Enforcer, GuardedRequest
from sidecar.errors import describe_fault, release_frames
from sidecar.parsing import MAX_CALL_VALUES, parse_json
from sidecar.policy.notices import fault, notice
from sidecar.providers.rewriting import Proposed, UncheckableError
from sidecar.providers.sse import Json
from sidecar.transcript import Step, ToolCall

MAX_TOOL_CALLS = 1000

_KEEP_ALIVE_SECONDS = 10
_TURN_BYTES = 4 << 10
"""How much of a stream is read before the loop turns to other agents' calls."""
_OF_ERRORS = ("type", "event_type", "error", "code", "message")

log = logging.getLogger(__name__)


class ReplyGuard:
    """Fails closed: on any error, whatever hasn't been sent yet is withheld."""

    def __init__(self, enforcer: Enforcer, guarded: GuardedRequest, encoding: str | None) -> None:
        self._enforcer, self._guarded = enforcer, guarded
        self._encoding = None if encoding == "identity" else encoding
        self._rewriter = guarded.provider.rewriter()
        self._framing = guarded.provider.framing
        self._size = 0
        self._withheld: list[tuple[ToolCall, str]] = []

    async def body(self, chunks: AsyncIterator[bytes]) -> bytes:
        try:
            data = await self._whole(chunks)
            body, calls = await self._in_thread(lambda: self._parse(data))
            if calls is None:
                return data
            read = self._guarded.provider.read_reply
            keep, said = await self._decide(calls, lambda: read(body))
            if said:
                body = self._rewriter.rewrite_body(body, keep, said)
                data = json.dumps(body).encode()
            await self._remember(lambda: read(body))
        except _CutError:
            raise
        except Exception as error:
            return json.dumps(self._rewriter.notice_body(self._notice_of(error))).encode()
        return data

    def _parse(self, data: bytes) -> tuple[Any, list[Proposed] | None]:
        """The body and its tool calls, or None for them where it is only an error."""
        body = parse_json(data, MAX_CALL_VALUES)
        is_error = isinstance(body, dict) and list(body) == ["error"]
        return body, None if is_error else self._rewriter.calls_in_body(body)

    async def stream(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
        rewriter, write, held = self._rewriter, self._framing.write, list[Json]()
        unsent: list[bytes] = []
        try:
            async for events in self._events(chunks):
                for event in events:
                    if held or not rewriter.may_pass(event):
                        held.append(event)
                    else:
                        rewriter.passed.append(event)
                        unsent.append(write(event))
                if unsent:
                    yield b"".join(unsent)
                    unsent.clear()
            release = asyncio.ensure_future(self._release(held))
            try:
                while not (await asyncio.wait([release], timeout=_KEEP_ALIVE_SECONDS))[0]:
                    yield self._framing.keep_alive
            finally:
                release.cancel()
            rest = b"".join(map(write, release.result()))
        except _CutError:
            raise
        except Exception as error:
            rest = b"".join([*unsent, *map(write, rewriter.notice_events(self._notice_of(error)))])
        yield rest

    async def _release(self, held: list[Json]) -> list[Json]:
        if not held:
            return []
        for event in held:
            if event.get("error") or event.get("type") == "error":
                return [{k: event[k] for k in _OF_ERRORS if k in event}]
        rewriter = self._rewriter
        calls = await self._in_thread(lambda: rewriter.calls_in_events(held))
        events = rewriter.rewrite_events(
            *await self._decide(calls, lambda: self._read_events(held))
        )
        await self._remember(lambda: self._read_events(events))
        return events

    def _read_events(self, later: list[Json]) -> Step:
        return self._guarded.provider.read_stream(self._rewriter.passed + later)

    async def _decide(
        self, calls: list[Proposed], reply: Callable[[], Step]
    ) -> tuple[list[bool], str]:
        if not calls:
            return [], ""
        if len(calls) > MAX_TOOL_CALLS:
            raise TooLargeError(f"over the limit of {MAX_TOOL_CALLS:,} tool calls in one reply")
        verdicts = await self._enforcer.decide(self._guarded, calls, await self._in_thread(reply))
        against = [(call, v) for call, v in zip(calls, verdicts, strict=True) if not v.allowed]
        self._withheld = [(call, notice(v)) for call, v in against if call and call.id]
        self._enforcer.counters["guard_withheld_calls"] += len(against)
        said = "\n".join(dict.fromkeys(notice(verdict) for _, verdict in against))
        return [verdict.allowed for verdict in verdicts], said

    async def _remember(self, reply: Callable[[], Step]) -> None:
        if self._guarded.provider.add_tool_results:
            results = [self._rewriter.result_for(*each) for each in self._withheld]
            await self._enforcer.in_thread(
                self._guarded,
                lambda: self._enforcer.remember(self._guarded, reply(), results),
            )

    async def _events(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[Iterable[Json]]:
        """Those that came together, so that they leave in one write."""
        reader = self._framing.reader(strict=True)
        async for chunk in self._decoded(chunks):
            for at in range(0, len(chunk), _TURN_BYTES):
                if at:
                    await asyncio.sleep(0)
                yield reader.read(chunk[at : at + _TURN_BYTES])
        yield reader.end()

    async def _decoded(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        if self._encoding:
            yield await self._whole(chunks)
        else:
            async for chunk in self._bounded(chunks):
                yield chunk

    async def _whole(self, chunks: AsyncIterator[bytes]) -> bytes:
        data = b"".join([chunk async for chunk in self._bounded(chunks)])
        if not self._encoding:
            return data
        self._size = self._enforcer.max_bytes  # Until it is known.
        whole: bytes = await self._in_thread(
            lambda: decompress(data, self._encoding, self._enforcer.max_bytes)
        )
        self._size = len(whole)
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
                raise TooLargeError(f"over {self._enforcer.max_bytes:,} bytes")
            yield chunk

    async def _in_thread(self, work: Callable[[], Any]) -> Any:
        return await self._enforcer.in_thread(self._guarded, work, self._size)

    def _notice_of(self, error: Exception) -> str:
        cause = "the request or the reply isn't in the API's format"
        if isinstance(error, TooLargeError):
            cause = f"the call is {error}"
        elif isinstance(error, UncheckableError):
            cause = str(error)
        api = self._guarded.provider.name
        log.warning("The guard withheld a reply of %s: %s (%s)", api, cause, describe_fault(error))
        self._enforcer.counters["guard_unchecked_replies"] += 1
        release_frames(error)
        return notice(fault(cause))


class _CutError(OSError):
    """The upstream broke off. The agent sees the cut, and nothing that was held."""
