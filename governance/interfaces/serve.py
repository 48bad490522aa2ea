"""The roles on the store's side: `serve` answers the API and runs the jobs; `consume` fills it."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from importlib import import_module

from aiohttp import web
from filelock import FileLock, Timeout

from governance.core.api_settings import ApiSettings
from governance.core.jobs import Job, lease_jobs, running_jobs
from governance.core.service import Service, open_service
from governance.core.store import StoreError
from governance.core.store.embedded import ownership_lock, server_lock
from governance.core.store.settings import ClickHouseSettings
from governance.features import discovery
from governance.ingestion.jobs import DRAIN, SWEEP
from governance.ingestion.spool import drain
from governance.interfaces.api.address import announce, announced_url, withdraw
from governance.interfaces.api.monitoring import service_monitor
from governance.interfaces.api.server import api_app
from governance.interfaces.client import live_owner
from sidecar.errors import InputError
from sidecar.process.monitoring import Monitor
from sidecar.process.serving import listening, on_a_thread
from sidecar.settings import Settings

_API_THREADS = 4
_SHUTDOWN_SECONDS = 10
_HANDOVER_SECONDS = 30


@asynccontextmanager
async def serving(
    settings: Settings,
    api: ApiSettings,
    stop: asyncio.Event,
    *,
    consumes: bool = True,
    ships: bool = True,
    is_standby: bool = False,
    without: Collection[Job] = (),
) -> AsyncIterator[str]:
    """Yield the API's URL. The store's work stays on threads, off the loop that relays calls.

    A standby must stop once another process takes the `server_lock`.
    """
    async with AsyncExitStack() as stack:
        if not (is_standby or ClickHouseSettings.load().url):
            await stack.enter_async_context(on_a_thread(_as_the_server(settings)))
        if lock := await _lock_data_dir(settings, api, stop, is_standby):
            stack.callback(lock.release)
            withdraw(settings)
        opening = open_service(settings, read_only=api.read_only, owns_folder=lock is not None)
        service = await stack.enter_async_context(on_a_thread(opening))
        jobs = [*lease_jobs(service), DRAIN, SWEEP, *await asyncio.to_thread(discovery.jobs)]
        jobs = [job for job in jobs if job not in without]
        monitor = await stack.enter_async_context(
            _running_background_work(service, jobs, consumes, ships)
        )
        threads = await stack.enter_async_context(
            on_a_thread(ThreadPoolExecutor(_API_THREADS, "api"))
        )
        app = await asyncio.to_thread(api_app, service, threads, monitor)
        url = await stack.enter_async_context(_listening(app, api))
        if lock:
            stack.enter_context(announce(settings, url))
        yield url


@asynccontextmanager
async def consuming(settings: Settings, api: ApiSettings) -> AsyncIterator[str]:
    """Fill a ClickHouse server, and decide nothing. Yield the URL of the health checks."""
    async with (
        on_a_thread(open_service(settings, read_only=True)) as service,
        _running_background_work(service, [DRAIN, SWEEP], consumes=True, ships=True) as monitor,
    ):
        app = web.Application()
        monitor.add_routes(app)
        async with _listening(app, api) as url:
            yield url


@asynccontextmanager
async def _running_background_work(
    service: Service, jobs: list[Job], consumes: bool, ships: bool
) -> AsyncIterator[Monitor]:
    service.is_serving = True
    monitor = service_monitor(service)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(asyncio.to_thread, _drain_what_is_left, service)
        if service.spool.kafka.brokers:
            role = await asyncio.to_thread(import_module, "governance.ingestion.kafka_role")
            await stack.enter_async_context(role.running_kafka_role(service, monitor, consumes))
        if ships:
            service.spool.start_shipping()
        await stack.enter_async_context(on_a_thread(running_jobs(service, jobs)))
        yield monitor


def _listening(app: web.Application, api: ApiSettings) -> AbstractAsyncContextManager[str]:
    return listening(app, api.host, api.port, _SHUTDOWN_SECONDS, flag="--api-port")


async def _lock_data_dir(
    settings: Settings, api: ApiSettings, stop: asyncio.Event, is_standby: bool
) -> FileLock | None:
    """The lock's holder serves this machine's commands. A remote store allows other servers too."""
    if not ClickHouseSettings.load().url:
        return await _lock_embedded_store(settings, stop, 0 if is_standby else _HANDOVER_SECONDS)
    lock = ownership_lock(settings)
    if not api.read_only:
        with suppress(Timeout):
            lock.acquire(blocking=False)
    return lock if lock.is_locked else None


@contextmanager
def _as_the_server(settings: Settings) -> Iterator[None]:
    try:
        # A standby takes the lock for an instant, to see whether it is free.
        held = server_lock(settings).acquire(timeout=0.5)
    except Timeout:
        raise _already_served(settings) from None
    with held:
        yield


def _already_served(settings: Settings) -> InputError:
    where = f", at {url}" if (url := announced_url(settings)) else ""
    return InputError(
        f"another sidecar already serves this folder{where}."
        " Use that one, or choose another folder with --data-dir.",
        settings.data_dir,
    )


async def _lock_embedded_store(settings: Settings, stop: asyncio.Event, patience: int) -> FileLock:
    """Wait for a command that has the store open, and for `patience` seconds for a standby."""
    lock, deadline = ownership_lock(settings), time.monotonic() + patience
    while not stop.is_set():
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return lock
        owner = await asyncio.to_thread(live_owner, settings)
        if owner and time.monotonic() >= deadline:
            raise _already_served(settings)
        await asyncio.sleep(0.1)
    raise InputError("stopped while another command still had the store open", settings.data_dir)


def _drain_what_is_left(service: Service) -> None:
    with suppress(StoreError, sqlite3.Error, OSError):  # It stays in the spool.
        drain(service)
