"""Relays bytes both ways as they arrive, and keeps a copy of each model call for the worker."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from hashlib import blake2b

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from sidecar.capture.proxy import aws_signing, routing
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.enforcer import Enforcer, GuardedRequest, is_harmless
from sidecar.capture.proxy.reply_guard import ReplyGuard
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.capture.proxy.supervisor import ProxySupervisor
from sidecar.capture.proxy.websocket import relay_websocket, wants_websocket
from sidecar.delivery.recent_counts import count_for
from sidecar.policy import GuardSettings
from sidecar.policy.approval_client import ApprovalClient
from sidecar.process.serving import error_response
from sidecar.providers import provider_for
from sidecar.recording import DEFAULT_AGENT

_CREDENTIALS = ("Authorization", "x-api-key", "api-key", "x-goog-api-key")
_ADDED_BY_AIOHTTP = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_CONNECT_SECONDS = 30
_UPSTREAM_FAULTS = (aiohttp.ClientError, OSError)
_MAX_SIGNED_BYTES = 128 << 20

_Body = bytes | AsyncIterator[bytes] | None


class Relayed(web.StreamResponse):
    """A response that has only the headers that the upstream sent."""

    def __init__(self, upstream: aiohttp.ClientResponse) -> None:
        headers = routing.end_to_end(upstream.headers)
        super().__init__(status=upstream.status, reason=upstream.reason, headers=headers)
        self.unsent = [name for name in ("Server", "Date", "Content-Type") if name not in headers]


class RelayedWhole(Relayed, web.Response):
    """One that had all arrived with its headers, and so leaves with them in one write."""


async def drop_default_headers(request: web.Request, response: web.StreamResponse) -> None:
    if isinstance(response, Relayed):
        for name in response.unsent:
            response.headers.popall(name, None)


class _Copy:
    """Collects chunks up to a limit, and lets go of them all beyond it."""

    def __init__(self, limit: int) -> None:
        self.chunks: list[bytes] = []
        self._room = limit

    @property
    def overflowed(self) -> bool:
        return self._room < 0

    def add(self, chunk: bytes) -> bytes:
        self._room -= len(chunk)
        if self.overflowed:
            self.chunks.clear()
        else:
            self.chunks.append(chunk)
        return chunk


class Relay:
    def __init__(
        self,
        settings: ProxySettings,
        supervisor: ProxySupervisor,
        approvals: ApprovalClient | None = None,
    ) -> None:
        approvals = approvals or ApprovalClient(GuardSettings.load())
        # Under a policy, an agent's own word that a call is recorded doesn't take it from view.
        self._trusts_sdk = not approvals.settings.policy
        self._enforcer = None
        if approvals.settings.enforces:
            self._enforcer = Enforcer(approvals, settings.max_body_bytes, supervisor.counters)
        self._settings = settings
        self._supervisor = supervisor
        self._proxies = routing.company_proxies(settings)
        self._aws = aws_signing.AwsSigner()
        self._salt = secrets.token_bytes(16)
        self._session = aiohttp.ClientSession(
            # Below the five seconds after which many servers close an idle connection.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=_ADDED_BY_AIOHTTP,
            max_line_size=65_536,
            max_field_size=65_536,
        )

    async def close(self) -> None:
        await self._session.close()
        if self._enforcer:
            self._enforcer.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        try:
            route = routing.route(request.raw_path, self._settings)
        except routing.NoRouteError as error:
            if request.method == "POST":
                agent = request.headers.get("x-sidecar-agent") or error.agent or DEFAULT_AGENT
                count_for(self._supervisor.counters, "refused_no_upstream", agent)
            return error_response(404, str(error))
        is_model_call = request.method == "POST" and provider_for(route.path) is not None
        capture = self._describe(request, route)
        is_left = self._trusts_sdk and capture.labels.get("recorded") == "1"
        limit = self._settings.max_body_bytes if is_model_call and not is_left else 0
        sent, received = _Copy(limit), _Copy(limit)
        is_checkable = is_model_call or is_harmless(request.method, route.path)
        if not is_checkable and request.method == "POST":
            self._count("unknown_api_requests", capture)
        if self._enforcer and (wants_websocket(request) or not is_checkable):
            return self._refuse(403, "can't check what this request would return")
        try:
            if self._enforcer and is_model_call:
                return await self._enforce(self._enforcer, request, route, capture, sent, received)
            return await self._relay(request, route, capture, sent, received)
        finally:
            # Also when the agent hangs up, which cancels this handler and closes the upstream.
            if is_model_call:
                self._count("relayed_calls", capture)
            else:
                self._supervisor.counters["relayed_other"] += 1
            if is_model_call and is_left:
                self._supervisor.counters["left_to_sdk"] += 1
            elif is_model_call and (sent.overflowed or received.overflowed):
                self._supervisor.lose("unassessed_too_large", capture.agent, time.time())
            elif is_model_call:
                capture.ended_at = time.time()
                capture.request, capture.reply = sent.chunks, received.chunks
                self._supervisor.submit(capture)

    async def _relay(
        self, request: web.Request, route: routing.Route, capture: Capture, sent: _Copy, got: _Copy
    ) -> web.StreamResponse:
        headers = routing.for_upstream(request.headers)
        body = await self._body(request, sent)
        try:
            if wants_websocket(request):
                self._count("unassessed_websocket", capture)
                url, proxy = URL(route.url, encoded=True), self._proxies.get(route.upstream)
                return await relay_websocket(request, self._session, url, headers, proxy)
            upstream = await self._send(request.method, route, capture, headers, body)
        except _UPSTREAM_FAULTS as error:
            return self._no_answer(capture, route, error)
        async with upstream:
            if upstream.content.is_eof() and upstream.content_length and request.method != "HEAD":
                whole = RelayedWhole(upstream)
                _note_reply(capture, whole)
                whole.body, capture.is_complete = got.add(upstream.content.read_nowait()), True
                return whole
            chunks = _every_chunk(upstream.content)
            return await _pass_on(request, Relayed(upstream), chunks, capture, got)

    async def _enforce(
        self,
        enforcer: Enforcer,
        request: web.Request,
        route: routing.Route,
        capture: Capture,
        sent: _Copy,
        got: _Copy,
    ) -> web.StreamResponse:
        """The worker gets the reply as the agent did, so that the next request continues it."""
        headers = routing.for_upstream(request.headers)
        body, provider = await self._body(request, sent) or b"", provider_for(route.path)
        if not isinstance(body, bytes) or provider is None:
            return self._refuse(413, f"can't check a request over {enforcer.max_bytes:,} bytes")
        guarded = GuardedRequest(provider, capture, body)
        try:
            await enforcer.choose_format(guarded)
        except ValueError:
            capture.status = 403
            return self._refuse(403, "can't check a call without `messages`. Use Converse.")
        headers["Accept-Encoding"] = "identity"
        headers.popall("Content-Length", None)
        if repaired := await enforcer.repaired_body(guarded):
            headers.popall("Content-Encoding", None)
        enforcer.read_ahead(guarded)
        try:
            upstream = await self._send("POST", route, capture, headers, repaired or body)
        except _UPSTREAM_FAULTS as error:
            return self._no_answer(capture, route, error)
        async with upstream:
            response, chunks = Relayed(upstream), _every_chunk(upstream.content)
            if upstream.status >= 400:
                return await _pass_on(request, response, chunks, capture, got)
            if upstream.status >= 300:
                capture.status = 403
                return self._refuse(403, "can't check the answer behind a redirect")
            reply_guard = ReplyGuard(
                enforcer, guarded, response.headers.pop("Content-Encoding", None)
            )
            for name in ("Content-Length", "Content-Encoding", "ETag"):
                response.headers.popall(name, None)
            if provider.framing.content_type in upstream.headers.get("Content-Type", "").lower():
                async with aclosing(reply_guard.stream(chunks)) as checked:
                    return await _pass_on(request, response, checked, capture, got)
            try:
                whole = got.add(await reply_guard.body(chunks))
            except _UPSTREAM_FAULTS as error:
                return self._no_answer(capture, route, error)
            capture.status, capture.is_complete = upstream.status, True
            response.headers["Content-Type"] = "application/json"
            return web.Response(status=upstream.status, headers=response.headers, body=whole)

    async def _send(
        self,
        method: str,
        route: routing.Route,
        capture: Capture,
        headers: CIMultiDict[str],
        body: _Body,
    ) -> aiohttp.ClientResponse:
        if headers.get("Authorization", "").startswith(aws_signing.SCHEME):
            body = await self._sign_for_aws(method, route, capture, headers, body)
        url, proxy = URL(route.url, encoded=True), self._proxies.get(route.upstream)
        return await self._session.request(
            method, url, headers=headers, data=body, allow_redirects=False, proxy=proxy
        )

    async def _sign_for_aws(
        self,
        method: str,
        route: routing.Route,
        capture: Capture,
        headers: CIMultiDict[str],
        body: _Body,
    ) -> _Body:
        """Returns the body, which a signature needs whole."""
        is_model_call = provider_for(route.path) is not None
        if not aws_signing.wants_signature(headers, route.path, is_model_call=is_model_call):
            return body
        if isinstance(body, AsyncIterator):
            whole = _Copy(_MAX_SIGNED_BYTES)
            async for chunk in body:
                whole.add(chunk)
                if whole.overflowed:
                    raise web.HTTPRequestEntityTooLarge(_MAX_SIGNED_BYTES, _MAX_SIGNED_BYTES + 1)
            body = b"".join(whole.chunks)
        if not await self._aws.sign(method, route.url, headers, body or b""):
            self._count("relayed_unsigned", capture)
        return body

    def _no_answer(self, capture: Capture, route: routing.Route, error: Exception) -> web.Response:
        capture.status = 502
        proxy = self._proxies.get(route.upstream)
        place = f"{URL(route.upstream).host}" + (f" by the proxy {proxy.host}" if proxy else "")
        # Only the error's class: its text can quote a URL with a key in it.
        cause = type(error).__name__
        if isinstance(error, aiohttp.ClientHttpProxyError):
            cause = f"the proxy answered {error.status}"
        return error_response(502, f"the sidecar got no answer from {place}: {cause}")

    def _count(self, name: str, capture: Capture) -> None:
        count_for(self._supervisor.counters, name, capture.agent)

    def _refuse(self, status: int, cause: str) -> web.Response:
        self._supervisor.counters["guard_refused_requests"] += 1
        return error_response(status, f"the sidecar's guard is enforcing a policy, and {cause}")

    async def _body(self, request: web.Request, sent: _Copy) -> _Body:
        """The whole body where it is small enough to assess, and otherwise a stream."""
        if not request.body_exists:
            return None
        read: list[bytes] = []
        while not sent.overflowed:
            if not (chunk := await request.content.readany()):
                sent.chunks = [b"".join(read)]
                return sent.chunks[0]
            read.append(sent.add(chunk))

        async def stream() -> AsyncIterator[bytes]:
            while read:
                yield read.pop(0)
            async for chunk in request.content.iter_any():
                yield chunk

        return stream()

    def _describe(self, request: web.Request, route: routing.Route) -> Capture:
        headers = request.headers
        labels = {
            name.lower().removeprefix(routing.OUR_HEADERS): headers.getall(name)[-1]
            for name in headers
            if name[0] in "xX" and name.lower().startswith(routing.OUR_HEADERS)
        }
        caller = [request.remote, *map(headers.get, _CREDENTIALS)]
        is_retry = headers.get("x-stainless-retry-count", "0") != "0"
        if caller[1] and caller[1].startswith(aws_signing.SCHEME):
            caller[1] = aws_signing.signer_of(caller[1])
            is_retry |= aws_signing.is_retry(headers.get("amz-sdk-request", ""))
        return Capture(
            path=route.path,
            labels=({"agent": route.agent} if route.agent else {}) | labels,
            client=blake2b(ascii(caller).encode(), key=self._salt, digest_size=8).hexdigest(),
            is_retry=is_retry,
            traceparent=headers.get("traceparent"),
            request_encoding=headers.get("Content-Encoding"),
            started_at=time.time(),
        )


async def _pass_on(
    request: web.Request,
    response: Relayed,
    chunks: AsyncIterator[bytes],
    capture: Capture,
    got: _Copy,
) -> Relayed:
    _note_reply(capture, response)
    try:
        await response.prepare(request)
        async for chunk in chunks:
            await response.write(got.add(chunk))
        capture.is_complete = True
        await response.write_eof()
    except _UPSTREAM_FAULTS:
        # End as the upstream did, with no terminator, so that the agent sees the cut.
        if request.transport is not None:
            request.transport.close()
    return response


def _note_reply(capture: Capture, response: Relayed) -> None:
    capture.status = response.status
    capture.reply_type = response.headers.get("Content-Type", "")
    capture.reply_encoding = response.headers.get("Content-Encoding")
    capture.request_id = response.headers.get("x-amzn-RequestId")


async def _every_chunk(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    try:
        while chunk := await content.readany():
            yield chunk
    except (aiohttp.ClientError, asyncio.IncompleteReadError):
        # aiohttp raises at a cut even while it still holds bytes that came before it.
        for chunk in list(getattr(content, "_buffer", ())):
            yield chunk
        raise
