"""The `serve` role: own the store, answer the API and run the jobs."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress

from filelock import FileLock, Timeout

from governance import features
from governance.api.address import announce, withdraw
from governance.api.server import api_app
from governance.api.settings import ApiSettings
from governance.client import live_owner
from governance.scheduler import running_jobs
from governance.service import Service, open_service
from governance.store import StoreError
from governance.store.embedded import ownership_lock
from governance.store.settings import ClickHouseSettings
from sidecar.errors import InputError
from sidecar.serving import listening
from sidecar.settings import Settings

_API_THREADS = 4
_SHUTDOWN_SECONDS = 10


@asynccontextmanager
async def serving(settings: Settings, api: ApiSettings, stop: asyncio.Event) -> AsyncIterator[str]:
    """Yield the API's URL. The store's work stays on threads, off the loop that relays calls."""
    async with AsyncExitStack() as stack:
        if lock := await _own_the_folder(settings, api, stop):
            stack.callback(lock.release)
            withdraw(settings)
        blocking = ExitStack()
        stack.push_async_callback(asyncio.to_thread, blocking.close)
        opening = open_service(settings, read_only=api.read_only, owns_folder=lock is not None)
        service = await asyncio.to_thread(blocking.enter_context, opening)
        service.is_serving = True
        blocking.callback(_drain_what_is_left, service)
        await asyncio.to_thread(blocking.enter_context, running_jobs(service, features.jobs()))
        threads = blocking.enter_context(ThreadPoolExecutor(_API_THREADS, "api"))
        app = await asyncio.to_thread(api_app, service, threads)
        url = await stack.enter_async_context(
            listening(app, api.host, api.port, _SHUTDOWN_SECONDS, flag="--api-port")
        )
        if lock:
            stack.enter_context(announce(settings, url))
        yield url


async def _own_the_folder(
    settings: Settings, api: ApiSettings, stop: asyncio.Event
) -> FileLock | None:
    """Its owner answers this machine's commands. With a remote store, others can run beside it."""
    if not ClickHouseSettings.load().url:
        return await _own_the_store(settings, stop)
    lock = ownership_lock(settings)
    if not api.read_only:
        with suppress(Timeout):
            lock.acquire(blocking=False)
    return lock if lock.is_locked else None


async def _own_the_store(settings: Settings, stop: asyncio.Event) -> FileLock:
    """Wait for a command that has the store open. Another server is an error."""
    lock = ownership_lock(settings)
    while not stop.is_set():
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return lock
        if owner := await asyncio.to_thread(live_owner, settings):
            raise InputError(
                f"another sidecar already serves this folder, at {owner.url}."
                " Use that one, or choose another folder with --data-dir.",
                settings.data_dir,
            )
        await asyncio.sleep(0.1)
    raise InputError("stopped while another command still had the store open", settings.data_dir)


def _drain_what_is_left(service: Service) -> None:
    with suppress(StoreError):  # It stays in the spool.
        service.drain()
