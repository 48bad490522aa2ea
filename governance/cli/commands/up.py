"""Run the proxy, the store and the API in one process."""

import logging
from contextlib import AsyncExitStack
from typing import Annotated

import typer

from governance.api.settings import ApiSettings
from governance.cli.output import terminal
from sidecar.capture.port import agent_port
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.errors import InputError
from sidecar.recording import Recorder
from sidecar.serving import run, stop_signal
from sidecar.settings import Settings

app = typer.Typer()


@app.command(help=__doc__)
def up(
    upstream: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]URL",
            help="Where calls go: the request's path is appended. A named one is reached under"
            " /upstreams/NAME. Repeat for several.",
        ),
    ] = None,
    host: Annotated[str | None, typer.Option(help="The agent's address: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="The agent's port: 4318.")] = None,
    api_port: Annotated[int | None, typer.Option(help="The API's port: any free one.")] = None,
) -> None:
    settings = Settings.load()
    proxy = ProxySettings.load(host=host, port=port, **_upstream_flags(upstream or []))
    api = ApiSettings.load(port=api_port)
    Recorder.load(settings)  # What the worker would stumble on is reported here instead.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    run(_run_until_stopped(settings, proxy, api))


def _upstream_flags(flags: list[str]) -> dict[str, object]:
    named = dict(flag.split("=", 1) for flag in flags if "=" in flag.partition("://")[0])
    unnamed = [flag for flag in flags if "=" not in flag.partition("://")[0]]
    if len(unnamed) > 1:
        raise InputError("only one --upstream can go without a name: write NAME=URL for the rest")
    return {"upstream": next(iter(unnamed), None), "upstreams": named or None}


async def _run_until_stopped(settings: Settings, proxy: ProxySettings, api: ApiSettings) -> None:
    stop = stop_signal()
    console = terminal(stderr=True)
    # The agent's port opens first and closes first, so the store is there to take its last calls.
    async with AsyncExitStack() as store_side, agent_port(settings, proxy) as url:
        console.print(_describe_routes(url, proxy), soft_wrap=True)
        from governance.serve import serving

        api_url = await store_side.enter_async_context(serving(settings, api, stop))
        console.print(f"API      {api_url}\nData     {settings.data_dir}", soft_wrap=True)
        console.print("Ready. See what stopped with `sidecar tasks`; Ctrl-C stops.", style="green")
        await stop.wait()
        console.print("Finishing the calls in flight. Ctrl-C again stops at once.")


def _describe_routes(url: str, proxy: ProxySettings) -> str:
    routes = {url: proxy.upstream} if proxy.upstream else {}
    routes |= {f"{url}/upstreams/{name}": to for name, to in proxy.upstreams.items()}
    lines = [f"Agents   {local} -> {upstream}" for local, upstream in routes.items()]
    return "\n".join(lines) or f"Agents   {url} (no --upstream, so model calls aren't relayed)"
