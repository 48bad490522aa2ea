"""Wraps an `openai` or `anthropic` client where it hands requests to its HTTP client.

Every method, helper and retry passes there, with its request already in bytes that can't change.
The agent gets the same response object as ever, and reads it at its own pace.
"""

import inspect
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from sidecar.capture.proxy.capture import Capture
from sidecar.capture.sdk.observations import MAX_CALL_BYTES

RECORDED_HEADER = "x-sidecar-recorded"
"""Tells our proxy, should the call go through it, that the call is already counted."""


class OpenCall:
    """One call, from its request until its reply is closed or let go."""

    __slots__ = ("_on_end", "_pid", "_reply_bytes", "capture", "has_ended")

    def __init__(self, capture: Capture, on_end: Callable[["OpenCall"], None]) -> None:
        self.capture = capture
        self.has_ended = False
        self._on_end = on_end
        self._reply_bytes = 0
        self._pid = os.getpid()

    @property
    def size(self) -> int:
        return len(self.capture.request[0]) + self._reply_bytes

    @property
    def is_too_large(self) -> bool:
        return max(len(self.capture.request[0]), self._reply_bytes) > MAX_CALL_BYTES

    def add(self, chunk: bytes) -> None:
        if not self.has_ended:
            self._reply_bytes += len(chunk)
            if self._reply_bytes <= MAX_CALL_BYTES:
                self.capture.reply.append(bytes(chunk))

    def end(self) -> None:
        # A stream that a forked child inherits is its parent's to record.
        if not self.has_ended and self._pid == os.getpid():
            self.has_ended = True
            self.capture.ended_at = time.time()
            self._on_end(self)

    def follow(self, response: Any, tee: type["_Tee"]) -> None:
        capture = self.capture
        try:
            capture.status = response.status_code
            headers = {name.lower(): value for name, value in response.headers.raw}
            if response.is_closed:
                self.add(response.content)
                capture.is_complete = True
            else:
                capture.reply_encoding = _text(headers.get(b"content-encoding"))
                response.stream = tee(response.stream, self)
            capture.reply_type = _text(headers.get(b"content-type")) or ""
            capture.request_id = _text(headers.get(b"x-amzn-requestid"))
            if capture.is_complete:
                self.end()
        except Exception:  # A test double that lacks part of a response.
            self.end()


Begin = Callable[[Any], OpenCall | None]
"""Takes a request, and never raises. None where it isn't a model call."""


def describe_request(request: Any, path: str, client: str) -> Capture:
    """The facts that the proxy takes from a request. No credential is among them."""
    found = {name.lower(): value for name, value in request.headers.raw}
    labels = {}
    if b"x-sidecar-" in b" ".join(found):
        labels = {
            name[10:].decode(errors="replace"): value.decode(errors="replace")
            for name, value in found.items()
            if name[:10] == b"x-sidecar-" and name != b"x-sidecar-token"
        }
    return Capture(
        path=path,
        labels=labels,
        client=client,
        is_retry=found.get(b"x-stainless-retry-count", b"0") != b"0",
        traceparent=_text(found.get(b"traceparent")),
        request_encoding=_text(found.get(b"content-encoding")),
        started_at=time.time(),
        request=[request.content],
    )


def _text(header: bytes | None) -> str | None:
    return header.decode(errors="replace") if header else None


def wrap_client(client: Any, begin: Begin) -> None:
    """Raises AttributeError where this is no such client. Its copies share the HTTP client."""
    http = client._client
    if type(http) in (_WrappedHttp, _WrappedAsyncHttp):
        http = http._inner
    is_async = hasattr(http, "aclose") or inspect.iscoroutinefunction(http.send)
    if not callable(http.send) or not callable(http.build_request):
        raise AttributeError("send")
    client._client = (_WrappedAsyncHttp if is_async else _WrappedHttp)(http, begin)


class _Wrapper:
    """Reports the class of the object inside it, since the clients check with `isinstance`."""

    _inner: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._inner.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)


class _Http(_Wrapper):
    _begin: Begin

    def __init__(self, inner: Any, begin: Begin) -> None:
        vars(self).update(_inner=inner, _begin=begin)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._inner, name, value)


class _WrappedHttp(_Http):
    def send(self, request: Any, **options: Any) -> Any:
        if (open_call := self._begin(request)) is None:
            return self._inner.send(request, **options)
        try:
            response = self._inner.send(request, **options)
        except BaseException:
            open_call.end()
            raise
        open_call.follow(response, _SyncTee)
        return response


class _WrappedAsyncHttp(_Http):
    async def send(self, request: Any, **options: Any) -> Any:
        if (open_call := self._begin(request)) is None:
            return await self._inner.send(request, **options)
        try:
            response = await self._inner.send(request, **options)
        except BaseException:
            open_call.end()
            raise
        open_call.follow(response, _AsyncTee)
        return response


class _Tee(_Wrapper):
    def __init__(self, inner: Any, open_call: OpenCall) -> None:
        self._inner = inner
        self._open_call = open_call

    def __del__(self) -> None:
        # The agent let go of the stream without closing it.
        if not self._open_call.has_ended:
            self._open_call.end()


class _SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._inner:
            self._open_call.add(chunk)
            yield chunk
        self._open_call.capture.is_complete = True

    def close(self) -> None:
        self._open_call.end()
        self._inner.close()


class _AsyncTee(_Tee):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._inner)
        try:
            async for chunk in chunks:
                self._open_call.add(chunk)
                yield chunk
            self._open_call.capture.is_complete = True
        finally:
            if inspect.isasyncgen(chunks):
                await chunks.aclose()

    async def aclose(self) -> None:
        self._open_call.end()
        await self._inner.aclose()
