"""The roles on the store's side: `serve` answers the API and runs the jobs; `consume` fills it."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    suppress,
)
from importlib import import_module

from aiohttp import web
from filelock import FileLock, Timeout

from governance.core.api_settings import ApiSettings
from governance.core.jobs import Job, lease_jobs, running_jobs
from governance.core.service import Service, open_service
from governance.core.store import StoreError
from governance.core.store.embedded import ownership_lock
from governance.core.store.settings import ClickHouseSettings
from governance.features import discovery
from governance.ingestion.jobs import DRAIN, SWEEP
from governance.ingestion.spool import drain
from governance.interfaces.api.address import announce, withdraw
from governance.interfaces.api.monitoring import service_monitor
from governance.interfaces.api.server import api_app
from governance.interfaces.client import live_owner
from sidecar.errors import InputError
from sidecar.process.monitoring import Monitor
from sidecar.process.serving import listening, on_a_thread
from sidecar.settings import Settings

_API_THREADS = 4
_SHUTDOWN_SECONDS = 10


@asynccontextmanager
async def serving(
    settings: Settings,
    api: ApiSettings,
    stop: asyncio.Event,
    *,
    consumes: bool = True,
    ships: bool = True,
) -> AsyncIterator[str]:
    """Yield the API's URL. The store's work stays on threads, off the loop that relays calls."""
    async with AsyncExitStack() as stack:
        if lock := await _lock_data_dir(settings, api, stop):
            stack.callback(lock.release)
            withdraw(settings)
        opening = open_service(settings, read_only=api.read_only, owns_folder=lock is not None)
        service = await stack.enter_async_context(on_a_thread(opening))
        jobs = [*lease_jobs(service), DRAIN, SWEEP, *await asyncio.to_thread(discovery.jobs)]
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
    settings: Settings, api: ApiSettings, stop: asyncio.Event
) -> FileLock | None:
    """The lock's holder serves this machine's commands. A remote store allows other servers too."""
    if not ClickHouseSettings.load().url:
        return await _lock_embedded_store(settings, stop)
    lock = ownership_lock(settings)
    if not api.read_only:
        with suppress(Timeout):
            lock.acquire(blocking=False)
    return lock if lock.is_locked else None


async def _lock_embedded_store(settings: Settings, stop: asyncio.Event) -> FileLock:
    """Wait for a command that has the store open. Another server is an error."""
    lock = ownership_lock(settings)
    while not stop.is_set():
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return lock
        if owner := await asyncio.to_thread(live_owner, settings):
            raise InputError(
                f"another sidecar already serves this folder, at {owner.url}."
                " Use that one, or choose another folder with --data-dir. If it is a console,"
                " quit it, start this, and open it again.",
                settings.data_dir,
            )
        await asyncio.sleep(0.1)
    raise InputError("stopped while another command still had the store open", settings.data_dir)


def _drain_what_is_left(service: Service) -> None:
    with suppress(StoreError):  # It stays in the spool.
        drain(service)
