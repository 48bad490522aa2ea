"""Simulated agents that call a simulated model over real HTTP, through the real proxy."""

import asyncio

import aiohttp

from governance.interfaces.demo.scripts import (
    NEW_MODEL,
    NEW_RELEASE,
    OLD_MODEL,
    SCRIPTS,
    UPGRADED_AGENT,
    Script,
    tools_of,
    usual_script,
)
from sidecar.capture.otlp.receiver import OtlpSettings
from sidecar.capture.port import agent_port
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.settings import Settings


async def _run_agent(session: aiohttp.ClientSession, proxy_url: str, script: Script) -> None:
    model = NEW_MODEL if script.agent == UPGRADED_AGENT else OLD_MODEL
    headers = {"x-sidecar-category": script.category}
    if script.agent == UPGRADED_AGENT:
        headers["x-sidecar-release"] = NEW_RELEASE
    messages = script.opening
    while True:
        async with session.post(
            f"{proxy_url}/agents/{script.agent}/v1/chat/completions",
            json={"model": model, "messages": messages, "tools": tools_of(script.agent)},
            headers=headers,
            raise_for_status=True,
        ) as response:
            reply = (await response.json())["choices"][0]["message"]
        if "tool_calls" not in reply:
            return
        used = sum(message["role"] == "tool" for message in messages)
        # One that was to give up may carry on instead.
        work = script if used < len(script.uses) else usual_script(script.category)
        messages = [*messages, reply, work.result(used)]


async def send_live_traffic(settings: Settings, model_url: str) -> None:
    """Run every script once, all at the same time. Their events are in the spool afterwards."""
    async with (
        agent_port(
            settings, ProxySettings(port=0, upstream=model_url), OtlpSettings()
        ) as proxy_url,
        aiohttp.ClientSession() as session,
    ):
        await asyncio.gather(*(_run_agent(session, proxy_url, script) for script in SCRIPTS))
