"""The console's connection to the store, which can be lost and regained."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from governance.core.api_settings import ApiSettings
from governance.core.operation import AnswerT, Operation, Request, RequestT
from governance.core.store import StoreError
from governance.core.store.settings import ClickHouseSettings
from governance.features.tokens.operations import who_am_i
from governance.interfaces.client import Client, RemoteClient, connect, live_owner
from sidecar.errors import InputError
from sidecar.settings import Settings

Result = TypeVar("Result")


def start_daemon_thread(work: Callable[[], Result]) -> "Future[Result]":
    """A daemon, so that a server that hangs can't keep the console from quitting."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


async def in_thread(work: Callable[[], Result]) -> Result:
    return await asyncio.wrap_future(start_daemon_thread(work))


class Connection(Client):
    def __init__(self, settings: Settings, client: Client, *, is_serving: bool = False) -> None:
        self.settings = settings
        self.is_serving = is_serving
        """Whether this process owns the embedded store."""
        self._client = client
        self._is_named = bool(ApiSettings.load().url)
        self.identity = client.call(who_am_i, Request())

    def call(self, operation: Operation[RequestT, AnswerT], request: RequestT) -> AnswerT:
        return self._client.call(operation, request)

    async def ask(self, operation: Operation[RequestT, AnswerT], request: RequestT) -> AnswerT:
        return await in_thread(lambda: self.call(operation, request))

    def is_up(self) -> bool:
        """A server on this machine may come back on another port.

        The console never takes its place, which would keep it from restarting.
        """
        if not isinstance(self._client, RemoteClient) or self._client.is_alive():
            return True
        if owner := None if self._is_named else live_owner(self.settings):
            self._client = owner
        return owner is not None


@contextmanager
def open_connection(settings: Settings) -> Iterator[Connection]:
    api = ApiSettings.load()
    with ExitStack() as stack:
        is_serving = False
        if not (api.url or ClickHouseSettings.load().url or live_owner(settings)):
            try:
                stack.enter_context(_serving_in_the_background(settings, api))
                is_serving = True
            except InputError:
                if not live_owner(settings):  # Otherwise another process got there first.
                    raise
        yield Connection(settings, stack.enter_context(connect(settings)), is_serving=is_serving)


@contextmanager
def _serving_in_the_background(settings: Settings, api: ApiSettings) -> Iterator[None]:
    """The embedded store has one owner, so the console answers other commands while it is open."""
    from governance.interfaces.serve import serving
    from governance.interfaces.settings import check_serve_settings

    check_serve_settings()
    private = api.model_copy(update={"host": "127.0.0.1", "port": 0})
    loop, stop, ready = asyncio.new_event_loop(), asyncio.Event(), threading.Event()

    async def serve() -> None:
        async with serving(settings, private, stop, consumes=False, ships=False):
            ready.set()
            await stop.wait()

    ended = start_daemon_thread(lambda: loop.run_until_complete(serve()))
    ended.add_done_callback(lambda _: ready.set())
    try:
        ready.wait()
        if ended.done():
            raise ended.exception() or StoreError("the store didn't open")
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        ended.exception()
        loop.close()
