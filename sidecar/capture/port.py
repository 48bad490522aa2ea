"""The agent's port: the one address of ours that an agent needs, and may reach."""

import asyncio
import hmac
import logging
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from datetime import UTC, datetime

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from sidecar.capture.intake import intake_routes
from sidecar.capture.otlp.receiver import OtlpSettings, otlp_receiver
from sidecar.capture.proxy.gaps import GapLog
from sidecar.capture.proxy.relay import Relay, drop_default_headers
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.capture.proxy.supervisor import ProxySupervisor
from sidecar.capture.warnings import WarningLog, counter_warnings, may_warn
from sidecar.delivery.kafka.process import ShipperSupervisor
from sidecar.delivery.recent_counts import with_agents_as
from sidecar.delivery.spool import Spool
from sidecar.keys import hash_key
from sidecar.policy.approval_client import ApprovalClient
from sidecar.process.monitoring import PATHS, Monitor, SpoolCheck, spool_readings
from sidecar.process.serving import bearer_token, error_response, listening
from sidecar.redaction import Redactor
from sidecar.settings import Settings

_SAVE_COUNTERS_SECONDS = 0.5
_TOKEN_HEADER = "x-sidecar-token"
_RELAY = "relay"

log = logging.getLogger(__name__)


@asynccontextmanager
async def agent_port(
    settings: Settings,
    proxy: ProxySettings,
    otlp: OtlpSettings | None = None,
    on_grpc: Callable[[int], object] = lambda port: None,
    approvals: ApprovalClient | None = None,
) -> AsyncIterator[str]:
    """Serve, and yield the URL. On leaving, finish the calls in flight and flush them."""
    async with AsyncExitStack() as stack:
        spool = stack.enter_context(closing(Spool(settings.spool_dir)))
        if spool.kafka.brokers:
            stack.push_async_callback(ShipperSupervisor(spool).close)
        counters: Counter[str] = Counter()
        redactor = Redactor(hash_key(settings))
        gaps = GapLog(spool, redactor.label)
        saved = await stack.enter_async_context(_saving(counters, gaps, spool, redactor))
        supervisor = ProxySupervisor(settings, proxy, counters, gaps)
        stack.push_async_callback(supervisor.close)
        relay = Relay(proxy, supervisor, approvals)
        stack.push_async_callback(relay.close)

        token = proxy.token.get_secret_value().strip() if proxy.token else None
        app = web.Application(middlewares=[_demanding(token, counters)] if token else [])
        app.on_response_prepare.append(drop_default_headers)
        # Ready whatever Kafka and the store do: the agent's calls depend on neither.
        Monitor(
            {"spool": SpoolCheck(spool)}, [lambda: spool_readings(spool, counters.copy() - saved)]
        ).add_routes(app)
        await stack.enter_async_context(intake_routes(app, settings, counters))
        otlp = otlp or OtlpSettings.load()
        receiver = otlp_receiver(app, settings, otlp, counters, host=proxy.host, token=token)
        if grpc_port := await stack.enter_async_context(receiver):
            on_grpc(grpc_port)
        app.router.add_route("*", "/{path:.*}", relay.handle, name=_RELAY)
        yield await stack.enter_async_context(
            listening(app, proxy.host, proxy.port, proxy.shutdown_seconds, flag="--port")
        )


def _demanding(token: str, counters: Counter[str]) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        is_relayed = request.match_info.route.name == _RELAY
        if request.path in PATHS and not is_relayed:
            return await handler(request)
        # On a relayed call, Authorization is the provider's key, and goes on to the provider.
        offered = request.headers.get(_TOKEN_HEADER) or (
            "" if is_relayed else bearer_token(request)
        )
        if not hmac.compare_digest(offered.encode(errors="replace"), token.encode()):
            counters["refused_no_token"] += 1
            return error_response(401, f"send the sidecar's token as the header {_TOKEN_HEADER}")
        if is_relayed:  # The relay would take it for a label.
            headers = request.headers.copy()
            del headers[_TOKEN_HEADER]
            with suppress(UnicodeError):
                request = request.clone(headers=headers)
        return await handler(request)

    return check


@asynccontextmanager
async def _saving(
    counters: Counter[str], gaps: GapLog, spool: Spool, redactor: Redactor
) -> AsyncIterator[Counter[str]]:
    """Keep adding the counters' growth to the spool's, where `status` finds it. Yield the saved."""
    saved: Counter[str] = Counter()
    is_leaving = asyncio.Event()

    warning_log = WarningLog(since=datetime.now(UTC))

    def store(growth: Counter[str]) -> None:
        spool.count(with_agents_as(redactor.label, growth))
        if may_warn(growth):
            with suppress(sqlite3.Error):
                warning_log.write(counter_warnings(spool.recent_counts()))

    is_failing = False

    async def save() -> None:
        nonlocal is_failing
        await gaps.save()
        if growth := counters - saved:
            try:
                await asyncio.to_thread(store, growth)
                saved.update(growth)
                is_failing = False
            except sqlite3.Error as error:
                if not is_failing:
                    log.warning("Counters can't be saved: %s", error)
                is_failing = True

    async def keep_saving() -> None:
        while not is_leaving.is_set():
            await asyncio.sleep(_SAVE_COUNTERS_SECONDS)
            await save()

    saving = asyncio.create_task(keep_saving())
    try:
        yield saved
    finally:
        is_leaving.set()
        await saving
        await save()
