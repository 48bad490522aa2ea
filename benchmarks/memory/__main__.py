"""Sends simulated tasks through a real proxy, and prints the memory of its two processes.

Tasks take three calls, in each API in turn, whole and streamed. Responses calls are chained, and
one task in twenty is abandoned, so every cache is used.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

import aiohttp
from aiohttp import web

from benchmarks.memory.traffic import answer, run_task
from sidecar.delivery.spool import Spool
from sidecar.process.serving import listening, run
from sidecar.settings import Settings

AGENTS = 8
SAMPLES = 10
BURST = 500
"""Calls sent before the worker is left to catch up, so that none is dropped."""


def megabytes(relay):
    """Resident memory of the relay, and of its children."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
    rows = [[int(cell) for cell in line.split()] for line in table.splitlines()]
    return [sum(row[2] for row in rows if row[column] == relay) / 1024 for column in (0, 1)]


def handled(counters):
    return sum(n for name, n in counters.items() if "assessed_" in name)


async def drive(url, relay, spool, total):
    """Yield the calls so far and both processes' memory, at even intervals."""
    numbers, sent = count(), Counter()

    async def agent(session, until):
        while sent["calls"] < until:
            await run_task(session, url, next(numbers), sent)

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for sample in range(1, SAMPLES + 1):
            while sent["calls"] < (goal := total * sample // SAMPLES):
                until = min(goal, sent["calls"] + BURST)
                await asyncio.gather(*(agent(session, until) for _ in range(AGENTS)))
                async with asyncio.timeout(120):
                    while handled(spool.counters()) < sent["calls"] - 2 * BURST * (until < goal):
                        await asyncio.sleep(0.05)
                spool.trim(spool.last_position())
            yield sent["calls"], *megabytes(relay)


async def measure(total, data_dir):
    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    async with listening(app, "127.0.0.1", 0, 1, flag="--port") as upstream:
        command = [sys.executable, "-m", "benchmarks.memory.proxy", data_dir, upstream]
        relay = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
        try:
            url = (await relay.stdout.readline()).decode().strip()
            with closing(Spool(Settings(data_dir=data_dir).spool_dir)) as spool:
                print("    calls  relay MB  worker MB")
                sums = []
                async for calls, own, worker in drive(url, relay.pid, spool, total):
                    print(f"{calls:9,}  {own:8.1f}  {worker:9.1f}", flush=True)
                    sums.append(own + worker)
                print(f"At the end over halfway: {sums[-1] / sums[SAMPLES // 2 - 1]:.3f}")
                print(json.dumps(spool.counters()))
        finally:
            relay.terminate()
            await relay.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./run bench memory", description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        run(measure(parser.parse_args().calls, Path(folder)))
