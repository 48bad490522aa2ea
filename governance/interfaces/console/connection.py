"""The console's connection to the store, which can be lost and regained."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from governance.core.api_settings import ApiSettings
from governance.core.operation import AnswerT, Operation, Request, RequestT
from governance.core.store import StoreError
from governance.core.store.settings import ClickHouseSettings
from governance.features.tokens.operations import who_am_i
from governance.interfaces.client import Client, RemoteClient, connect, live_owner
from governance.interfaces.console.standby import Standby
from sidecar.settings import Settings

Result = TypeVar("Result")

_HANDOVER_SECONDS = 60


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
    def __init__(self, settings: Settings, client: Client, standby: Standby | None = None) -> None:
        self.settings = settings
        self._client, self._standby = client, standby
        self._is_named = bool(ApiSettings.load().url)
        self.identity = self.call(who_am_i, Request())

    @property
    def is_serving(self) -> bool:
        """Whether this process owns the embedded store."""
        return bool(self._standby and self._standby.is_serving)

    @property
    def is_changing_owner(self) -> bool:
        """Whether a lost connection only means that the embedded store is being handed over."""
        return bool(self._standby and not self._standby.problem)

    @property
    def can_read_transcripts(self) -> bool:
        return self.identity.role in ("reviewer", "admin")

    def call(self, operation: Operation[RequestT, AnswerT], request: RequestT) -> AnswerT:
        """While the embedded store changes owner, a call waits. No write is sent twice."""
        client = self._client
        if not operation.writes:
            try:
                return client.call(operation, request)
            except StoreError:
                if not self._standby or _is_alive(client):
                    raise
        if self._standby and not _is_alive(client):
            client = self._client = _next_owner(self.settings, self._standby, _HANDOVER_SECONDS)
        return client.call(operation, request)

    async def ask(self, operation: Operation[RequestT, AnswerT], request: RequestT) -> AnswerT:
        return await in_thread(lambda: self.call(operation, request))

    def is_up(self) -> bool:
        """A server on this machine may come back on another port."""
        if _is_alive(self._client):
            return True
        if owner := None if self._is_named else live_owner(self.settings):
            self._client = owner
        return owner is not None


def _is_alive(client: Client) -> bool:
    return not isinstance(client, RemoteClient) or client.is_alive()


def _next_owner(settings: Settings, standby: Standby, patience: float) -> RemoteClient:
    deadline = time.monotonic() + patience
    while not (owner := live_owner(settings)):
        if standby.problem:
            raise standby.problem
        if time.monotonic() > deadline:
            raise StoreError("another sidecar process has the store open, and doesn't answer")
        time.sleep(0.05)
    return owner


@contextmanager
def open_connection(settings: Settings) -> Iterator[Connection]:
    if ApiSettings.load().url or ClickHouseSettings.load().url:
        with connect(settings) as client:
            yield Connection(settings, client)
    else:
        with Standby(settings).running() as standby:
            yield Connection(settings, _next_owner(settings, standby, math.inf), standby)
