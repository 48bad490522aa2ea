"""The `serve` role: own the store, answer the API and run the jobs."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress

from filelock import FileLock, Timeout

from governance import features
from governance.api.address import announce, withdraw
from governance.api.server import api_app
from governance.api.settings import ApiSettings
from governance.client import live_owner
from governance.service import Service, open_service
from governance.store import StoreError
from governance.store.embedded import ownership_lock
from sidecar.errors import InputError
from sidecar.serving import listening
from sidecar.settings import Settings

_API_THREADS = 4
_SHUTDOWN_SECONDS = 10

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(settings: Settings, api: ApiSettings, stop: asyncio.Event) -> AsyncIterator[str]:
    """Yield the API's URL. The store's work stays on threads, off the loop that relays calls."""
    async with AsyncExitStack() as stack:
        lock = await _own_the_store(settings, stop)
        stack.callback(lock.release)
        withdraw(settings)
        blocking = ExitStack()
        stack.push_async_callback(asyncio.to_thread, blocking.close)
        service = await asyncio.to_thread(blocking.enter_context, open_service(settings))
        service.is_serving = True
        blocking.callback(_drain_what_is_left, service)
        await asyncio.to_thread(blocking.enter_context, _running_jobs(service))
        threads = blocking.enter_context(ThreadPoolExecutor(_API_THREADS, "api"))
        app = await asyncio.to_thread(api_app, service, threads)
        url = await stack.enter_async_context(
            listening(app, api.host, api.port, _SHUTDOWN_SECONDS, flag="--api-port")
        )
        stack.enter_context(announce(settings, url))
        yield url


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


@contextmanager
def _running_jobs(service: Service) -> Iterator[None]:
    stop = threading.Event()

    def repeat(job: features.Job, seconds: float) -> None:
        while not stop.is_set():
            try:
                job.run(service)
            except (StoreError, InputError) as error:
                log.warning("The %s job failed, and will run again: %s", job.name, error)
            except Exception:
                log.exception("The %s job failed, and will run again", job.name)
            stop.wait(seconds)

    threads = [
        threading.Thread(target=repeat, args=(job, job.every_seconds(service)), name=job.name)
        for job in features.jobs()
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
