"""The proxy's memory over twenty minutes of steady traffic that uses every cache."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count

import aiohttp
import uvloop
from aiohttp import web

from benchmarks.speed.figures import Figure
from benchmarks.speed.processes import assessed_calls, open_spool, sidecar
from benchmarks.speed.tasks import answer, run_task
from sidecar.process.serving import listening

MINUTES = 20
CALLS_A_SECOND = 300

_AGENTS = 8
_QUARTERS = 4
_KINDS = {"every task ends": False, "1 in 20 abandoned": True}


def measure(folder, options):
    seconds = MINUTES * 60 * options.scale
    for kind, (calls, readings) in zip(_KINDS, uvloop.run(_both(folder, seconds)), strict=True):
        for quarter, megabytes in enumerate(readings[:-1], 1):
            yield Figure(f"Soak, {kind}, {seconds * quarter / _QUARTERS:.0f} s", "MB", megabytes)
        work = f"Soak, {kind}, {seconds:.0f} s, {calls:,} calls"
        yield Figure(work, "MB", readings[-1], "first quarter", readings[0], at_most=1.05)


async def _both(folder, seconds):
    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with listening(app, "127.0.0.1", 0, 1, flag="--port") as upstream:
        with ExitStack() as stack:
            soaks = []
            for kind, abandons in _KINDS.items():
                (own := folder / kind).mkdir()
                server = stack.enter_context(sidecar(own, "proxy", "--upstream", upstream))
                soaks.append(_soak(server, stack.enter_context(open_spool(own)), seconds, abandons))
            return await asyncio.gather(*soaks)


async def _soak(server, spool, seconds, abandons):
    numbers, sent, readings, started = count(), Counter(), [], time.monotonic()

    async def agent(session, until):
        while (elapsed := time.monotonic() - started) < until:
            if sent["calls"] > elapsed * CALLS_A_SECOND:
                await asyncio.sleep(0.02)
            else:
                await run_task(session, server.url, next(numbers), sent, abandons)

    async def stand_in_for_the_consumer():
        while True:
            await asyncio.sleep(1)
            await asyncio.to_thread(spool.trim, spool.last_position())

    emptying = asyncio.create_task(stand_in_for_the_consumer())
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for quarter in range(1, _QUARTERS + 1):
            until = seconds * quarter / _QUARTERS
            await asyncio.gather(*(agent(session, until) for _ in range(_AGENTS)))
            readings.append(server.megabytes())
    async with asyncio.timeout(120):
        while assessed_calls(spool) < sent["calls"]:
            await asyncio.sleep(0.1)
    emptying.cancel()
    return sent["calls"], readings
