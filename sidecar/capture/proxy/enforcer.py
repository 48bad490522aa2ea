"""Decides the tool calls of one reply, against the history that its request shows."""

import asyncio
import json
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import unquote

from cachetools import LRUCache

from sidecar.capture.compression import decompress
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.guard_threads import GuardThreads
from sidecar.errors import release_frames
from sidecar.grouping import Call
from sidecar.grouping.stored_history import Resolved, StoredHistories
from sidecar.parsing import MAX_CALL_VALUES, as_dict, check_cost, parse_json, well_formed
from sidecar.policy import History, RuleAction, Verdict
from sidecar.policy.approval_client import POLL_SECONDS, ApprovalClient, Hold
from sidecar.policy.current import CurrentPolicy
from sidecar.policy.notices import fault, mark_withheld
from sidecar.providers.base import Provider, Reference, Request, reply_steps
from sidecar.providers.bedrock import invokes_no_chat
from sidecar.providers.message_cache import MessageCache
from sidecar.providers.rewriting import NOTICE_MARK, Proposed
from sidecar.providers.sse import Json
from sidecar.signals import SignalSettings
from sidecar.task import Origin, normalised
from sidecar.transcript import Role, Step, ToolCall
from sidecar.vocabulary import Via

Result = TypeVar("Result")

_STORED_BYTES = 64 << 20
_REMEMBERED_REPLIES = 10_000
_LARGE_BYTES = 128 << 10
_READ_AHEAD_SECONDS = 0.05
"""By then a request has gone out, and reading it delays nothing."""
_HARMLESS_POSTS = (
    *("/embeddings", "/moderations", "/count_tokens", "/input_tokens", "/responses/compact"),
    *("/audio/speech", "/audio/transcriptions", "/audio/translations", "/images/generations"),
    *("/images/edits", "/files", "/rerank", "/traces/ingest", "/count-tokens:rawPredict"),
    *(
        ":countTokens",
        ":embedContent",
        ":batchEmbedContents",
        "/count-tokens",
        "/guardrail-checks/invoke",
    ),
)


def is_harmless(method: str, path: str) -> bool:
    """Whether the answer to a request that isn't a known model call can hold no tool call."""
    path = unquote(path).rstrip("/")
    if method == "GET":
        return "models" in path.split("/")[-2:]
    if invokes_no_chat(path) or (path.startswith("/guardrail/") and path.endswith("/apply")):
        return True
    return method in ("HEAD", "OPTIONS", "DELETE") or path.endswith(_HARMLESS_POSTS)


@dataclass(slots=True, weakref_slot=True)
class GuardedRequest:
    """A request that is under way."""

    provider: Provider
    capture: Capture
    body: bytes
    request: Request | None = None
    resolved: Resolved | None = None

    @property
    def agent(self) -> str:
        return well_formed(self.capture.agent)


class Enforcer:
    def __init__(self, approvals: ApprovalClient, max_bytes: int, counters: Counter[str]) -> None:
        self.max_bytes = max_bytes
        self.counters = counters
        self.approvals = approvals
        self._policy = CurrentPolicy(approvals.settings.policy or "")
        self._signals = SignalSettings.load()
        self._stored = StoredHistories(_STORED_BYTES)
        self._messages = MessageCache()
        self._missing_results: LRUCache[str, list[Json]] = LRUCache(_REMEMBERED_REPLIES)
        """The result for each withheld call, by the stored reply or conversation that has it."""
        self._lock = threading.Lock()
        self._threads = GuardThreads()
        self._reading_ahead: set[asyncio.Task[None]] = set()

    def close(self) -> None:
        self._threads.close()

    async def in_thread(
        self, guarded: GuardedRequest, work: Callable[[], Result], reply_bytes: int | None = None
    ) -> Result:
        """`reply_bytes` is given for work on the reply alone. A compressed body may be any size."""
        if reply_bytes is None:
            is_large = len(guarded.body) > _LARGE_BYTES or bool(guarded.capture.request_encoding)
        else:
            is_large = reply_bytes > _LARGE_BYTES
        return await self._threads.run(guarded.agent if is_large else None, work)

    async def choose_format(self, guarded: GuardedRequest) -> None:
        """Raises ValueError where the request is in none of its path's formats."""
        if guarded.provider.format_of:
            await self.in_thread(guarded, lambda: self._request(guarded))

    def read_ahead(self, guarded: GuardedRequest) -> None:
        """Read a large request while the model works on it."""
        if len(guarded.body) > _LARGE_BYTES:
            loop = asyncio.get_running_loop()
            loop.call_later(_READ_AHEAD_SECONDS, self._read_if_running, weakref.ref(guarded))

    def _read_if_running(self, reference: Callable[[], GuardedRequest | None]) -> None:
        if (guarded := reference()) and not guarded.capture.ended_at:
            reading = asyncio.create_task(self._read_quietly(guarded))
            self._reading_ahead.add(reading)
            reading.add_done_callback(self._reading_ahead.discard)

    async def _read_quietly(self, guarded: GuardedRequest) -> None:
        try:
            await self.in_thread(guarded, lambda: self._request(guarded))
        except Exception as error:  # It shows when the request is read again, for the decision.
            release_frames(error)

    async def repaired_body(self, guarded: GuardedRequest) -> bytes | None:
        """Uncompressed, where a provider would refuse the request because of a withheld call."""
        provider = guarded.provider
        may_lack_results = provider.add_tool_results and self._missing_results
        may_hold_notice = provider.repair_request and (
            guarded.capture.request_encoding or NOTICE_MARK.encode() in guarded.body
        )
        if not (may_lack_results or may_hold_notice):
            return None
        return await self.in_thread(guarded, lambda: self._repaired(guarded, bool(may_hold_notice)))

    async def decide(
        self, guarded: GuardedRequest, calls: list[Proposed], reply: Step
    ) -> list[Verdict]:
        while self.approvals.is_awaited:
            await asyncio.sleep(POLL_SECONDS)
        if halt := await asyncio.to_thread(self.approvals.halt_of, guarded.agent):
            return [halt] * len(calls)
        verdicts = await self.in_thread(guarded, lambda: self._check(guarded, calls, reply))
        waits = (
            self._wait(v, call, guarded.agent) for v, call in zip(verdicts, calls, strict=True)
        )
        return list(await asyncio.gather(*waits))

    def remember(self, guarded: GuardedRequest, reply: Step, results: list[Json]) -> None:
        """Keep what the provider has stored, for the request that follows this reply."""
        with suppress(ValueError):
            request, resolved = self._read(guarded)
            with self._lock:
                if not self._is_unseen(guarded):
                    self._stored.store(self._as_call(guarded, request, reply), resolved)
                if results and (name := request.thread or getattr(reply, "id", None)):
                    self._missing_results[name] = results

    def _repaired(self, guarded: GuardedRequest, may_hold_notice: bool) -> bytes | None:
        provider = guarded.provider
        with suppress(ValueError, TypeError):
            request = self._request(guarded)
            with self._lock:
                # A conversation keeps the results, while each branch from a reply needs its own.
                results = self._missing_results.pop(request.thread or "", None)
                results = results or self._missing_results.get(request.follows or "")
            if not (results or may_hold_notice):
                return None
            fields = given = as_dict(parse_json(self._body(guarded)))
            if provider.repair_request:
                fields = provider.repair_request(fields)
            if results and provider.add_tool_results:
                fields = provider.add_tool_results(fields, results)
            if fields != given:
                return json.dumps(fields).encode()
        return None

    def _body(self, guarded: GuardedRequest) -> bytes:
        body = decompress(guarded.body, guarded.capture.request_encoding, self.max_bytes)
        check_cost(body, MAX_CALL_VALUES)
        return body

    def _request(self, guarded: GuardedRequest) -> Request:
        if guarded.request is None:
            read = self._messages.read(guarded.provider, self._body(guarded))
            guarded.provider, guarded.request = read.provider, read.request
        return guarded.request

    async def _wait(self, verdict: Verdict, call: Proposed, agent: str) -> Verdict:
        if verdict.action is not RuleAction.HOLD or call is None:
            return verdict
        self.counters["guard_held_calls"] += 1
        hold = Hold(self.approvals, verdict, call, agent)
        while (answer := await asyncio.to_thread(hold.poll)) is None:
            await asyncio.sleep(POLL_SECONDS)
        return answer

    def _check(self, guarded: GuardedRequest, calls: list[Proposed], reply: Step) -> list[Verdict]:
        _, resolved = self._read(guarded)
        # Results of the provider's own tools come with the reply, and are as untrusted as any.
        steps = normalised(resolved.steps + reply_steps(reply)[:-1], self._signals.finishing_tools)
        mark_withheld(steps, in_results=False)
        history = History.unseen() if self._is_unseen(guarded) else History(steps, self._signals)
        policy, now = self._policy.get(), datetime.now(UTC)
        verdicts, alongside = [], list[ToolCall]()
        for call in calls:
            verdict = fault("its arguments aren't a whole JSON object")
            if call:
                verdict = policy.check(
                    call, history, now=now, alongside=alongside, agent=guarded.agent
                )
                if verdict.action is not RuleAction.DENY:
                    alongside.append(call)
            verdicts.append(verdict)
        return verdicts

    def _read(self, guarded: GuardedRequest) -> tuple[Request, Resolved]:
        request = self._request(guarded)
        if not guarded.resolved:
            with self._lock:
                guarded.resolved = self._stored.resolve(self._as_call(guarded, request))
            guarded.resolved.has_gap |= request.uses_cache
        return request, guarded.resolved

    def _is_unseen(self, guarded: GuardedRequest) -> bool:
        """Others can add to a stored conversation, and a reference may name any item."""
        request, resolved = guarded.request, guarded.resolved
        if request is None or resolved is None or resolved.has_gap or request.thread:
            return True
        return any(isinstance(step, Reference) for step in request.steps)

    def _as_call(
        self, guarded: GuardedRequest, request: Request, reply: Step | None = None
    ) -> Call:
        origin = Origin(Via.PROXY, subject=guarded.capture.labels.get("subject"))
        return Call(request, reply or Step(Role.ASSISTANT), origin, datetime.now(UTC))
