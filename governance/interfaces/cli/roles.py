"""`up`, `proxy`, `consume` and `serve`: one set of flags, and the roles that each command runs."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from enum import Flag, auto
from typing import Annotated

import typer
from pydantic import SecretStr

from governance.core.api_settings import ApiSettings
from governance.core.store.settings import ClickHouseSettings
from governance.interfaces.api.address import announced_url, local_token
from governance.interfaces.rendering.output import terminal
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.errors import InputError
from sidecar.policy.approval_client import ApprovalClient
from sidecar.policy.settings import GuardSettings
from sidecar.process.logs import configure_logs
from sidecar.process.serving import run, stop_signal
from sidecar.settings import Settings

log = logging.getLogger(__name__)


class Role(Flag):
    PROXY = auto()
    CONSUME = auto()
    SERVE = auto()


@dataclass(frozen=True)
class RolePlan:
    roles: Role
    settings: Settings
    proxy: ProxySettings
    otlp: OtlpSettings
    api: ApiSettings
    kafka: KafkaSettings
    clickhouse: ClickHouseSettings
    say: Callable[..., None]


def role_command(roles: Role, description: str | None) -> typer.Typer:
    """Every role takes every flag, so that one line of flags fits them all."""
    app = typer.Typer()

    def agent_flag(description: str, metavar: str | None = None) -> object:
        return typer.Option(help=description, metavar=metavar, hidden=Role.PROXY not in roles)

    def api_flag(description: str, *names: str) -> object:
        return typer.Option(*names, help=description, hidden=roles == Role.PROXY)

    @app.command(help=description)
    def command(
        upstream: Annotated[
            list[str] | None,
            agent_flag(
                "Where calls go: the request's path is appended. A named one is reached under"
                " /upstreams/NAME. Repeat for several.",
                "[NAME=]URL",
            ),
        ] = None,
        host: Annotated[str | None, agent_flag("The agent's address: 127.0.0.1.")] = None,
        port: Annotated[int | None, agent_flag("The agent's port: 4318.")] = None,
        grpc_port: Annotated[
            int | None, agent_flag("Also take OTLP over gRPC, on this port.")
        ] = None,
        policy: Annotated[
            str | None, agent_flag("Check tool calls against this policy.", "NAME_OR_FILE")
        ] = None,
        enforce: Annotated[
            bool,
            typer.Option(
                "--enforce", help="Stop what the policy forbids.", hidden=Role.PROXY not in roles
            ),
        ] = False,
        api_host: Annotated[str | None, api_flag("The API's address: 127.0.0.1.")] = None,
        api_port: Annotated[int | None, api_flag("The API's port: any free one.")] = None,
        read_only: Annotated[bool, api_flag("Refuse every decision.", "--read-only")] = False,
        kafka_brokers: Annotated[
            str | None, typer.Option(metavar="HOST:PORT,...", help="Send records through Kafka.")
        ] = None,
        clickhouse_url: Annotated[
            str | None, typer.Option(metavar="URL", help="Replaces the embedded store.")
        ] = None,
        log_format: Annotated[str | None, typer.Option(help="text or json.")] = None,
    ) -> None:
        # As variables, these also reach the worker and the shipper.
        _export(kafka_brokers=kafka_brokers, clickhouse_url=clickhouse_url, log_format=log_format)
        _export(guard_policy=policy, guard_mode="enforce" if enforce else None)
        plan = RolePlan(
            roles,
            Settings.load(),
            ProxySettings.load(host=host, port=port, **_upstream_flags(upstream or [])),
            OtlpSettings.load(grpc_port=grpc_port),
            ApiSettings.load(host=api_host, port=api_port, read_only=read_only or None),
            KafkaSettings.load(),
            ClickHouseSettings.load(),
            _announcer(configure_logs().format == "json"),
        )
        _check(plan)
        if Role.PROXY in roles:
            # A relayed call waits this long for the interpreter whenever another thread has it.
            sys.setswitchinterval(0.001)
        run(_run_until_stopped(plan))

    return app


def _export(**flags: str | None) -> None:
    os.environ.update({f"SIDECAR_{name.upper()}": value for name, value in flags.items() if value})


def _upstream_flags(flags: list[str]) -> dict[str, object]:
    named = dict(flag.split("=", 1) for flag in flags if "=" in flag.partition("://")[0])
    unnamed = [flag for flag in flags if "=" not in flag.partition("://")[0]]
    if len(unnamed) > 1:
        raise InputError("only one --upstream can go without a name: write NAME=URL for the rest")
    return {"upstream": next(iter(unnamed), None), "upstreams": named or None}


def _announcer(as_json: bool) -> Callable[..., None]:
    console = terminal(stderr=True)

    def say(*lines: str, style: str | None = None) -> None:
        for line in lines:
            if as_json:
                log.info(" ".join(line.split()))
            else:
                console.print(line, style=style, soft_wrap=True)

    return say


def _check(plan: RolePlan) -> None:
    """Report bad settings at the start, before a child process or a job fails on them."""
    if Role.PROXY in plan.roles:
        from sidecar.recording import Recorder

        Recorder.load(plan.settings)
    if plan.roles != Role.PROXY:
        from governance.interfaces.settings import check_serve_settings

        check_serve_settings()
    if plan.kafka.brokers:
        from sidecar.delivery.kafka.admin.librdkafka import check_properties

        check_properties(plan.kafka)


async def _run_until_stopped(plan: RolePlan) -> None:
    stop = stop_signal()
    # The agent's port opens first and closes first, so the store is there to take its last calls.
    async with AsyncExitStack() as store_side, AsyncExitStack() as agent_side:
        approvals = None
        if Role.PROXY in plan.roles:
            # Until `serve` is up, the guard can't know who is halted.
            approvals = ApprovalClient(
                GuardSettings.load(), serve_is_starting=Role.SERVE in plan.roles
            )
        if approvals:
            await _open_agent_port(plan, agent_side, approvals)
        if plan.roles != Role.PROXY:
            await _open_store_side(plan, store_side, stop)
        if approvals and approvals.settings.policy:
            _connect_guard(plan, approvals)
        if plan.kafka.brokers:
            plan.say(f"Kafka    {plan.kafka.address}")
        plan.say(f"Data     {plan.settings.data_dir}")
        plan.say("Ready. See what stopped with `sidecar tasks`; Ctrl-C stops.", style="green")
        await stop.wait()
        plan.say("Finishing the work in flight. Ctrl-C again stops at once.")


def _connect_guard(plan: RolePlan, approvals: ApprovalClient) -> None:
    """A guard that shares its process with `serve` needs no address or token of its own."""
    if Role.SERVE in plan.roles and not approvals.settings.url:
        token = SecretStr(local_token(plan.settings))
        own = {"url": announced_url(plan.settings), "token": token}
        approvals.settings = approvals.settings.model_copy(update=own)
    guard = approvals.settings
    plan.say(f"Guard    {guard.policy} ({guard.mode})")
    if guard.enforces and not guard.url:
        plan.say("         Without SIDECAR_GUARD_URL, held calls are denied and halts ignored.")


async def _open_agent_port(
    plan: RolePlan, stack: AsyncExitStack, approvals: ApprovalClient
) -> None:
    from sidecar.capture.port import agent_port

    proxy, grpc_ports = plan.proxy, list[int]()
    url = await stack.enter_async_context(
        agent_port(plan.settings, proxy, plan.otlp, grpc_ports.append, approvals)
    )
    routes = {url: proxy.upstream} if proxy.upstream else {}
    routes |= {f"{url}/upstreams/{name}": to for name, to in proxy.upstreams.items()}
    lines = [f"Agents   {local} -> {upstream}" for local, upstream in routes.items()]
    plan.say(*lines or [f"Agents   {url} (no --upstream, so model calls aren't relayed)"])
    if any(upstream.endswith("/v1") for upstream in routes.values()):
        plan.say(
            "Note     The request's path is appended, so leave /v1 off the agent's base URL.",
            style="yellow",
        )
    grpc = "".join(f", and gRPC on port {port}" for port in grpc_ports)
    plan.say(f"OTLP     {url}{grpc}")


async def _open_store_side(plan: RolePlan, stack: AsyncExitStack, stop: asyncio.Event) -> None:
    from governance.interfaces.serve import consuming, serving

    if plan.roles == Role.CONSUME and plan.clickhouse.url:
        url = await stack.enter_async_context(consuming(plan.settings, plan.api))
        plan.say(f"Metrics  {url}/metrics")
    else:
        # The embedded store has one owner, which must then both fill it and serve the API.
        consumes = Role.CONSUME in plan.roles or not plan.clickhouse.url
        ships = Role.PROXY not in plan.roles
        opening = serving(plan.settings, plan.api, stop, consumes=consumes, ships=ships)
        url = await stack.enter_async_context(opening)
        plan.say(f"API      {url}{' (read-only)' * plan.api.read_only}")
    if plan.clickhouse.url:
        plan.say(f"Store    {plan.clickhouse.address}")
