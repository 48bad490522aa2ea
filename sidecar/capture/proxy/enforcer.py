"""Decides the tool calls of one reply, against the history that its request shows."""

import asyncio
import json
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import unquote

from sidecar.capture.compression import decompress
from sidecar.capture.live import Call
from sidecar.capture.live.chains import Chains, Resolved
from sidecar.capture.providers.base import Provider, Reference, Request, reply_steps
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.withholding.base import Proposed
from sidecar.parsing import as_dict, parse_json, well_formed
from sidecar.policy import Action, History, Verdict
from sidecar.policy.current import CurrentPolicy
from sidecar.policy.desk import POLL_SECONDS, Desk, Hold
from sidecar.policy.notices import fault, mark_withheld, notice
from sidecar.recording import DEFAULT_AGENT
from sidecar.signals import SignalSettings
from sidecar.task import Origin, normalised
from sidecar.transcript import Role, Step, ToolCall
from sidecar.vocabulary import Via

Result = TypeVar("Result")

_STORED_BYTES = 64 << 20
_OWED_REPLIES = 10_000
_LARGE_BYTES = 128 << 10
_HARMLESS_POSTS = (
    *("/embeddings", "/moderations", "/count_tokens", "/input_tokens", "/responses/compact"),
    *("/audio/speech", "/audio/transcriptions", "/audio/translations", "/images/generations"),
    *("/images/edits", "/files", "/rerank", "/traces/ingest", "/count-tokens:rawPredict"),
    *(":countTokens", ":embedContent", ":batchEmbedContents"),
)


def is_harmless(method: str, path: str) -> bool:
    """Whether the answer to a request that isn't a known model call can hold no tool call."""
    path = unquote(path).rstrip("/")
    if method == "GET":
        return "models" in path.split("/")[-2:]
    return method in ("HEAD", "OPTIONS", "DELETE") or path.endswith(_HARMLESS_POSTS)


@dataclass(slots=True)
class Asked:
    """A request that is under way."""

    provider: Provider
    capture: Capture
    body: bytes
    request: Request | None = None
    resolved: Resolved | None = None

    @property
    def agent(self) -> str:
        return well_formed(self.capture.labels.get("agent") or DEFAULT_AGENT)


class Enforcer:
    def __init__(self, desk: Desk, max_bytes: int, counters: Counter[str]) -> None:
        self.max_bytes = max_bytes
        self.counters = counters
        self.desk = desk
        self._policy = CurrentPolicy(desk.settings.policy or "")
        self._signals = SignalSettings.load()
        self._chains = Chains(_STORED_BYTES)
        self._owed: OrderedDict[str, list[dict[str, str]]] = OrderedDict()
        self._lock = threading.Lock()
        # Large histories queue among themselves, so that they delay no small one.
        self._threads = [ThreadPoolExecutor(count, "guard") for count in (4, 1)]

    def close(self) -> None:
        for threads in self._threads:
            threads.shutdown(wait=False, cancel_futures=True)

    async def aside(self, size: int, work: Callable[[], Result]) -> Result:
        threads = self._threads[size > _LARGE_BYTES]
        return await asyncio.get_running_loop().run_in_executor(threads, work)

    async def body_for_upstream(self, asked: Asked) -> bytes:
        """A provider that stored a withheld call refuses to go on until it has a result."""
        if asked.provider.name != "responses" or not self._owed or asked.capture.request_encoding:
            return asked.body
        return await self.aside(len(asked.body), lambda: self._with_owed_results(asked.body))

    async def decide(self, asked: Asked, calls: list[Proposed], reply: Step) -> list[Verdict]:
        while self.desk.is_awaited:
            await asyncio.sleep(POLL_SECONDS)
        if halt := await asyncio.to_thread(self.desk.halt_of, asked.agent):
            return [halt] * len(calls)
        verdicts = await self.aside(len(asked.body), lambda: self._check(asked, calls, reply))
        waits = (self._wait(v, call, asked.agent) for v, call in zip(verdicts, calls, strict=True))
        return list(await asyncio.gather(*waits))

    def remember(self, asked: Asked, reply: Step, withheld: Sequence[tuple[str, Verdict]]) -> None:
        """Keep what the provider has stored, for the request that follows this reply."""
        with suppress(ValueError):
            request, resolved = self._read(asked)
            with self._lock:
                if not self._is_unseen(asked):
                    self._chains.store(self._as_call(asked, request, reply), resolved)
                if withheld and (name := request.thread or getattr(reply, "id", None)):
                    self._owed[name] = [
                        {"type": "function_call_output", "call_id": each, "output": notice(verdict)}
                        for each, verdict in withheld
                    ]
                    if len(self._owed) > _OWED_REPLIES:
                        self._owed.popitem(last=False)

    def _with_owed_results(self, body: bytes) -> bytes:
        with suppress(ValueError, TypeError), self._lock:
            fields = as_dict(parse_json(body))
            thread, given = fields.get("conversation"), fields.get("input") or []
            # A conversation keeps the results, while each branch from a reply needs its own.
            owed = self._owed.pop(str(as_dict(thread).get("id", thread)), None)
            if owed := owed or self._owed.get(str(fields.get("previous_response_id"))):
                items: Any = (
                    [{"role": "user", "content": given}] if isinstance(given, str) else given
                )
                return json.dumps(fields | {"input": owed + items}).encode()
        return body

    async def _wait(self, verdict: Verdict, call: Proposed, agent: str) -> Verdict:
        if verdict.action is not Action.HOLD or call is None:
            return verdict
        self.counters["guard_held_calls"] += 1
        hold = Hold(self.desk, verdict, call, agent)
        while (answer := await asyncio.to_thread(hold.poll)) is None:
            await asyncio.sleep(POLL_SECONDS)
        return answer

    def _check(self, asked: Asked, calls: list[Proposed], reply: Step) -> list[Verdict]:
        _, resolved = self._read(asked)
        # Results of the provider's own tools come with the reply, and are as untrusted as any.
        steps = normalised(resolved.steps + reply_steps(reply)[:-1], self._signals.finishing_tools)
        mark_withheld(steps, in_results=False)
        history = History.unseen() if self._is_unseen(asked) else History(steps, self._signals)
        policy, now = self._policy.get(), datetime.now(UTC)
        verdicts, alongside = [], list[ToolCall]()
        for call in calls:
            verdict = fault("its arguments aren't a whole JSON object")
            if call:
                verdict = policy.check(
                    call, history, now=now, alongside=alongside, agent=asked.agent
                )
                if verdict.action is not Action.DENY:
                    alongside.append(call)
            verdicts.append(verdict)
        return verdicts

    def _read(self, asked: Asked) -> tuple[Request, Resolved]:
        if not (asked.request and asked.resolved):
            body = parse_json(
                decompress(asked.body, asked.capture.request_encoding, self.max_bytes)
            )
            request = asked.request = asked.provider.read_request(body)
            with self._lock:
                asked.resolved = self._chains.resolve(self._as_call(asked, request))
            asked.resolved.has_gap |= bool(body.get("cachedContent") or body.get("cached_content"))
        return asked.request, asked.resolved

    def _is_unseen(self, asked: Asked) -> bool:
        """Others can add to a stored conversation, and a reference may name any item."""
        request, resolved = asked.request, asked.resolved
        if request is None or resolved is None or resolved.has_gap or request.thread:
            return True
        return any(isinstance(step, Reference) for step in request.steps)

    def _as_call(self, asked: Asked, request: Request, reply: Step | None = None) -> Call:
        origin = Origin(Via.PROXY, subject=asked.capture.labels.get("subject"))
        return Call(request, reply or Step(Role.ASSISTANT), origin, datetime.now(UTC))
