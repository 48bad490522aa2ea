"""One model call: paced, budgeted, retried, and read into a step or a fault."""

import asyncio
import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import aiohttp
from tenacity import AsyncRetrying, RetryCallState, retry_if_result

from offline_eval.models import endpoints
from offline_eval.models.budget import Budget, RateLimiter, StopRunError, Usage
from offline_eval.spec import ModelSpec, Spec
from offline_eval.task import UNFINISHED, Status
from offline_eval.user_code import call_function, find_function
from sidecar.capture.files.base import as_time
from sidecar.http_client import is_transient_status, proxy_for
from sidecar.parsing import as_count, as_dict, parse_json, well_formed
from sidecar.providers import chat
from sidecar.providers.base import Provider
from sidecar.providers.errors import error_finish
from sidecar.providers.sse import Json
from sidecar.providers.writing import DEFAULT_MAX_TOKENS, Prompt
from sidecar.retrying import backoff
from sidecar.text import one_line
from sidecar.transcript import Role, Step
from sidecar.vocabulary import Finish

MAX_RETRY_AFTER_SECONDS = 900
_MAX_THROTTLES = 20
_MAX_ROUTE_CHANGES = 3
_REQUEST_FAULTS = (200, 400, 401, 403, 404, 405, 422, 500, 501)
"""What a server may answer to an API or a field that it doesn't know."""
_BACKOFF = backoff(0.25, 30)
_FAULTS = {
    Finish.OVERFLOW: Status.OVERFLOW,
    Finish.FILTERED: Status.FILTERED,
    Finish.ERROR: Status.TRANSPORT_ERROR,
}
_SETUP_FAULTS = {
    401: "Set api_key_env to the name of a variable that holds the key.",
    402: "Check the account's credit.",
    404: "Check the model's endpoint and name.",
    405: "Check the model's endpoint.",
}


@dataclass(slots=True)
class Reply:
    step: Step = field(default_factory=lambda: Step(Role.ASSISTANT, finish=Finish.ERROR))
    fault: Status | None = None
    error: str | None = None
    seconds: float = 0
    estimated_tokens: int | None = None
    """The request's length, for an endpoint that reports none."""
    own: tuple[str, list[Json]] | None = None
    """For `Prompt.own`."""
    status: int | None = None
    """Where the endpoint answered, but with no usable reply."""
    stops_run: str | None = None
    """Why no call can succeed."""
    retry_after: float | None = None
    is_throttled: bool = False
    may_be_billed: bool = True


def check_model(spec: Spec, model: ModelSpec, *place: str, needs_key: bool = True) -> None:
    fault = spec.document.fault
    if model.callable:
        find_function(model.callable, spec.document, *place, "callable")
    elif not (model.endpoint and model.name):
        example = '{endpoint: "http://127.0.0.1:8080/v1", name: my-model}'
        raise fault(f"needs an endpoint and a name, as in {example}, or a callable.", *place)
    key = endpoints.api_key(model)
    if needs_key and model.api_key_env and not (key and key.isascii() and key.isprintable()):
        raise fault("that variable holds no key. Export it first.", *place, "api_key_env")
    if spec.budget.cost and not model.price:
        cause = "needs each model's price: {input: 3, output: 15}, per million tokens."
        raise fault(cause, "budget", "cost")


class Models:
    """Every call of a run goes through here: the agent's, a judge's and a simulated user's."""

    def __init__(self, spec: Spec, budget: Budget) -> None:
        self._spec = spec
        self._budget = budget
        self._limiters: dict[str | None, RateLimiter] = defaultdict(
            lambda: RateLimiter(spec.limits)
        )
        self._routes: dict[tuple[str, str | None], endpoints.Route] = {}
        self._function = cache(lambda name: find_function(name, spec.document, "model"))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=spec.limits.timeout_seconds, sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def ask(self, model: ModelSpec, prompt: Prompt) -> Reply:
        """Raises StopRunError where the budget is spent or no call can succeed."""
        if self._budget.counts_tokens and not _output_limit(model):
            model = model.model_copy(update={"max_tokens": DEFAULT_MAX_TOKENS})
        key = (model.model_dump_json(), prompt.recorded_api)
        route = self._routes.setdefault(key, endpoints.Route.to(model, prompt.recorded_api))
        for _ in range(_MAX_ROUTE_CHANGES + 1):
            model, request = route.model, endpoints.request_for(route.model, prompt)
            reply = await self._with_retries(model, request, prompt.seed, route.is_tentative)
            if reply.fault is None and route.model is model:
                route.is_tentative = False
            if reply.fault not in UNFINISHED or reply.status not in _REQUEST_FAULTS:
                break
            # Another trial may have changed the route in the meantime.
            if route.model is model and not route.follow(reply.error or "", request):
                break
        if reply.stops_run:
            raise StopRunError(reply.stops_run)
        return reply

    async def _with_retries(
        self, model: ModelSpec, request: Json, seed: int, is_tentative: bool
    ) -> Reply:
        limiter = self._limiters[model.endpoint]
        throttles = 0

        async def attempt() -> Reply:
            nonlocal throttles
            reply = await self._attempt(model, request, seed, limiter)
            throttles += reply.is_throttled
            return reply

        def is_exhausted(state: RetryCallState) -> bool:
            failures = state.attempt_number - throttles
            return failures > self._spec.limits.retries or throttles > _MAX_THROTTLES

        def honour_retry_after(state: RetryCallState) -> None:
            if (seconds := _last_reply(state).retry_after or 0) > MAX_RETRY_AFTER_SECONDS:
                raise StopRunError(f"The endpoint asks for a wait of {seconds:,.0f} s.")
            limiter.hold(seconds)

        def is_transient(reply: Reply) -> bool:
            is_other_api = is_tentative and reply.status in _REQUEST_FAULTS
            return reply.fault is Status.TRANSPORT_ERROR and not (is_other_api or reply.stops_run)

        return await AsyncRetrying(
            retry=retry_if_result(is_transient),
            stop=is_exhausted,
            wait=lambda state: _BACKOFF(state) if _last_reply(state).retry_after is None else 0,
            before_sleep=honour_retry_after,
            retry_error_callback=_last_reply,
        )(attempt)

    async def _attempt(
        self, model: ModelSpec, request: Json, seed: int, limiter: RateLimiter
    ) -> Reply:
        body = json.dumps(request, ensure_ascii=False).encode(errors="replace")
        likely = len(body) // 4
        # Ordinary text stays well above two bytes a token. The rest is for the chat template.
        most = Usage.of(1, len(body) // 2 + 100, _output_limit(model), model.price)
        await self._budget.reserve(most)
        used = Usage()
        try:
            await limiter.wait(likely)
            used, started = most, time.perf_counter()
            if model.callable:
                reply = await self._call(model.callable, {"seed": seed} | request)
            else:
                reply = await self._post(model, body)
            reply.seconds, step = time.perf_counter() - started, reply.step
            reply.estimated_tokens = likely
            written = step.output_tokens or len(f"{step.text}{step.tool_calls}") // 4
            used = Usage.of(1, step.context_tokens or likely, written, model.price)
            used = used if reply.may_be_billed else Usage(calls=1)
            return reply
        finally:
            self._budget.release(most, used)

    async def _call(self, reference: str, request: Json) -> Reply:
        function = self._function(reference)
        try:
            async with asyncio.timeout(self._spec.limits.timeout_seconds):
                answer = await call_function(function, request)
            answer = answer.model_dump() if hasattr(answer, "model_dump") else answer
            if isinstance(answer, str):
                answer = {"content": well_formed(answer)}
            if not isinstance(answer, dict):
                raise TypeError("return text, a chat message or a chat completion")
            if not answer.keys() & {"choices", "error"}:
                answer = {"choices": [{"message": answer, "finish_reason": "stop"}]}
            return _read(chat.CHAT, answer)
        except Exception as error:
            message = one_line(f"{reference} raised {type(error).__name__}: {error}", 300)
            return _failure(error_finish({"message": str(error)}), Status.REJECTED, message)

    async def _post(self, model: ModelSpec, body: bytes) -> Reply:
        url = endpoints.url_for(model)
        try:
            async with self._session.post(
                url,
                data=body,
                headers=endpoints.headers_for(model),
                allow_redirects=False,
                proxy=_proxy_for(url),
            ) as response:
                data = await response.read()
        except (aiohttp.ClientError, TimeoutError, OSError) as error:
            reply = _failure(Finish.ERROR, Status.TRANSPORT_ERROR, str(error) or "timed out")
            reply.may_be_billed = not isinstance(error, aiohttp.ClientConnectorError)
            return reply
        # Errors quote keys. A very short one is a local server's dummy, and would match anything.
        if len(key := endpoints.api_key(model)) >= 8:
            data = data.replace(key.encode(), b"[key]")
        if response.status != 200:
            return _http_failure(url, response.status, response.headers, data)
        try:
            return _read(endpoints.provider_of(model), parse_json(data))
        except ValueError as error:
            reply = _failure(Finish.ERROR, Status.TRANSPORT_ERROR, f"unreadable reply: {error}")
            reply.status = response.status
            return reply


def _last_reply(state: RetryCallState) -> Reply:
    assert state.outcome
    reply: Reply = state.outcome.result()
    return reply


def _output_limit(model: ModelSpec) -> int:
    """The most that a call can write. `parameters` overrides the other fields."""
    fields = {"max_tokens": model.max_tokens} | model.parameters
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    limits = (as_count(fields.get(name)) or 0 for name in names)
    return max(limits) * (as_count(fields.get("n")) or 1)


_proxy_for = cache(proxy_for)


def _read(provider: Provider, answer: Any) -> Reply:
    assert provider.writer
    step, answer = provider.read_reply(answer), as_dict(answer)
    fault = _FAULTS.get(step.finish or Finish.STOP)
    own = provider.writer.api, provider.writer.own_parts(answer)
    return Reply(step, fault, _message(answer) if answer.get("error") else None, own=own)


def _message(answer: Any) -> str:
    error = as_dict(answer).get("error") or answer
    return one_line(str(as_dict(error).get("message") or error), 300)


def _failure(finish: Finish, otherwise: Status, message: str) -> Reply:
    fault = otherwise if finish is Finish.ERROR else _FAULTS[finish]
    return Reply(Step(Role.ASSISTANT, finish=finish), fault, message, may_be_billed=False)


def _http_failure(url: str, status: int, headers: Mapping[str, str], data: bytes) -> Reply:
    try:
        answer = parse_json(data)
    except ValueError:
        answer = {"message": data[:1000].decode(errors="replace")}
    message = f"HTTP {status}: {_message(answer)}"
    finish = Finish.OVERFLOW if status == 413 else error_finish(answer)
    reply = _failure(
        Finish.ERROR if status == 429 else finish,
        Status.TRANSPORT_ERROR if is_transient_status(status) else Status.REJECTED,
        message,
    )
    reply.status, reply.retry_after = status, _retry_after(headers)
    if status in _SETUP_FAULTS or b"insufficient_quota" in data:
        reply.stops_run = f"{url} answers {message}. {_SETUP_FAULTS.get(status, '')}".strip()
    reply.is_throttled = status == 429 and reply.retry_after is not None
    return reply


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            if math.isfinite(amount := float(headers.get(name, ""))):
                return max(0, amount * unit)
        except ValueError:
            if date := as_time(headers.get(name)):
                return max(0, date.timestamp() - time.time())
    return None
