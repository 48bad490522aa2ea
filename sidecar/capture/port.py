"""The agent's port: the one address of ours that an agent needs, and may reach."""

import asyncio
import logging
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

from aiohttp import web

from sidecar.capture.proxy.relay import Relay, drop_default_headers
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.capture.proxy.supervisor import Supervisor
from sidecar.delivery.spool import Spool
from sidecar.serving import healthy, listening
from sidecar.settings import Settings

_SAVE_COUNTERS_SECONDS = 0.5

log = logging.getLogger(__name__)


@asynccontextmanager
async def agent_port(settings: Settings, proxy: ProxySettings) -> AsyncIterator[str]:
    """Serve, and yield the URL. On leaving, finish the calls in flight and flush them."""
    async with AsyncExitStack() as stack:
        spool = stack.enter_context(closing(Spool(settings.spool_dir)))
        counters: Counter[str] = Counter()
        await stack.enter_async_context(_saving(counters, spool))
        supervisor = Supervisor(settings, proxy, counters)
        stack.push_async_callback(supervisor.close)
        relay = Relay(proxy, supervisor)
        stack.push_async_callback(relay.close)

        app = web.Application()
        app.on_response_prepare.append(drop_default_headers)
        app.router.add_get("/healthz", healthy)
        app.router.add_route("*", "/{path:.*}", relay.handle)
        yield await stack.enter_async_context(
            listening(app, proxy.host, proxy.port, proxy.shutdown_seconds, flag="--port")
        )


@asynccontextmanager
async def _saving(counters: Counter[str], spool: Spool) -> AsyncIterator[None]:
    """Keep adding the counters' growth to the spool's, where `status` finds it."""
    saved: Counter[str] = Counter()
    is_leaving = asyncio.Event()

    async def save() -> None:
        if growth := counters - saved:
            try:
                await asyncio.to_thread(spool.count, growth)
                saved.update(growth)
            except sqlite3.Error as error:
                log.warning("Counters can't be saved: %s", error)

    async def keep_saving() -> None:
        while not is_leaving.is_set():
            await asyncio.sleep(_SAVE_COUNTERS_SECONDS)
            await save()

    saving = asyncio.create_task(keep_saving())
    try:
        yield
    finally:
        is_leaving.set()
        await saving
        await save()
