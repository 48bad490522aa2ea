"""The proxy's memory over twenty minutes of steady traffic that uses every cache."""

import asyncio
import time
from collections import Counter
from itertools import count

import aiohttp
import uvloop
from aiohttp import web
from sidecar.serving import listening

from benchmarks.speed.figures import Figure
from benchmarks.speed.processes import assessed_calls, open_spool, sidecar
from benchmarks.speed.tasks import answer, run_task

MINUTES = 20
CALLS_A_SECOND = 300

_AGENTS = 8
_QUARTERS = 4


def measure(folder, options):
    seconds = MINUTES * 60 * options.scale
    calls, readings = uvloop.run(_soak(folder, seconds))
    for quarter, megabytes in enumerate(readings[:-1], 1):
        yield Figure(f"Soak, memory after {seconds * quarter / _QUARTERS:.0f} s", "MB", megabytes)
    work = f"Soak, memory after {seconds:.0f} s and {calls:,} calls"
    yield Figure(work, "MB", readings[-1], "first quarter", readings[0], at_most=1.05)


async def _soak(folder, seconds):
    app, numbers, sent, readings = web.Application(), count(), Counter(), []
    app.router.add_post("/{path:.*}", answer)

    async def agent(session, url, until):
        while (elapsed := time.monotonic() - started) < until:
            if sent["calls"] > elapsed * CALLS_A_SECOND:
                await asyncio.sleep(0.02)
            else:
                await run_task(session, url, next(numbers), sent)

    async def empty(spool):
        """In place of the consumer."""
        while True:
            await asyncio.sleep(1)
            spool.trim(spool.last_position())

    async with (
        listening(app, "127.0.0.1", 0, 1, flag="--port") as upstream,
        aiohttp.ClientSession(raise_for_status=True) as session,
    ):
        with (
            sidecar(folder, "proxy", "--upstream", upstream) as server,
            open_spool(folder) as spool,
        ):
            started, emptying = time.monotonic(), asyncio.create_task(empty(spool))
            for quarter in range(1, _QUARTERS + 1):
                until = seconds * quarter / _QUARTERS
                await asyncio.gather(*(agent(session, server.url, until) for _ in range(_AGENTS)))
                readings.append(server.megabytes())
            async with asyncio.timeout(120):
                while assessed_calls(spool) < sent["calls"]:
                    await asyncio.sleep(0.1)
            emptying.cancel()
    return sent["calls"], readings
