"""The proxy beside LiteLLM and a bare relay. Each call ends a task, and is assessed in full."""

import asyncio
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import cycle

import aiohttp
import uvloop

from benchmarks.speed import peers
from benchmarks.speed.figures import Figure, quantile
from benchmarks.speed.processes import Server, assessed_calls, mock, open_spool, sidecar
from benchmarks.speed.traffic import large_chat, request, small_chat

CONNECTIONS = 32
LARGE_CALLS_A_SECOND = 20

_HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {peers.API_KEY}"}
_ROUNDS = 5


def measure(folder, options, kafka=None):
    flags = ["--kafka-brokers", kafka] if kafka else []
    with ExitStack() as stack:
        model = stack.enter_context(mock(folder, "model"))
        servers = {
            "direct": model,
            "relay": stack.enter_context(mock(folder, "relay", model.url)),
            "ours": stack.enter_context(sidecar(folder, "proxy", "--upstream", model.url, *flags)),
        }
        if not options.no_peers:
            servers["LiteLLM"] = stack.enter_context(peers.litellm(folder, model.url))
        spool = stack.enter_context(open_spool(folder))
        yield from uvloop.run(_figures(servers, spool, options.scale, is_shipped=bool(kafka)))


class _Client:
    def __init__(self, session, servers, spool, is_shipped):
        self._is_shipped = is_shipped
        self.names = list(servers)
        self._session, self._servers, self._spool = session, servers, spool
        self._sent = Counter()

    async def call(self, name, body, headers=_HEADERS):
        """Milliseconds until the reply's first byte, and until its last."""
        self._sent[name] += 1
        url, started = f"{self._servers[name].url}/v1/chat/completions", time.perf_counter()
        async with self._session.post(url, data=body, headers=headers) as reply:
            await reply.content.readany()
            first = time.perf_counter()
            await reply.content.read()
        return (first - started) * 1000, (time.perf_counter() - started) * 1000

    async def drained(self):
        async with asyncio.timeout(300):
            while assessed_calls(self._spool) < self._sent["ours"]:
                await asyncio.sleep(0.01)
            while self._is_shipped and self._spool.backlog():
                await asyncio.sleep(0.05)

    async def rested(self):
        """Nothing of one measurement runs on into the next."""
        await self.drained()
        self._spool.trim(self._spool.last_position())
        await asyncio.sleep(0.2)


async def _figures(servers, spool, scale, is_shipped):
    small = [request(small_chat(number)) for number in range(20_000)]
    streamed = [request(small_chat(number), stream=True) for number in range(500)]
    large = [request(large_chat(number)) for number in range(8)]
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
        client = _Client(session, servers, spool, is_shipped)
        for bodies in (small, streamed, large):
            await _latencies(client, bodies, 2)
        at_1kb = await _latencies(client, small, 100 * scale)
        at_800kb = await _latencies(client, large, 30 * scale)
        first_byte = await _latencies(client, streamed, 60 * scale, until=0)
        figures = [
            _added("median, 1 KB", at_1kb, 0.5, at_most=1 / 25),
            _added("p99, 1 KB", at_1kb, 0.99),
            _added("median, 800 KB", at_800kb, 0.5, at_most=1 / 10),
            _added("median, 800 KB", at_800kb, 0.5, peer="relay"),
            _added("p99, 800 KB", at_800kb, 0.99),
            _added("median to the first streamed byte", first_byte, 0.5),
            _added("p99 to the first streamed byte", first_byte, 0.99),
        ]
        rates = {name: await _rate(client, name, small, scale) for name in client.names[1:]}
        work = f"Proxy, requests on {CONNECTIONS} connections"
        figures.append(Figure(work, "/s", rates["ours"], "relay", rates["relay"], at_least=0.5))
        varied = await _rate(client, "ours", small, scale / 20, _HEADERS | {"x-varied": "1"})
        figures.append(Figure(f"{work}, varied replies", "/s", varied, "relay", rates["relay"]))
        if "LiteLLM" in rates:
            figures.append(
                Figure(work, "/s", rates["ours"], "LiteLLM", rates["LiteLLM"], at_least=15)
            )
        tails = await _tails_beside_large_calls(client, small, large, scale)
        work = "Proxy, small calls' p99 while 800 KB calls flow"
        figures.append(Figure(work, "ms", tails["ours"], "relay", tails["relay"], at_most=3))
    for work, read in (("", Server.megabytes), (", as `ps` adds it up", Server.summed_megabytes)):
        used = {name: read(server) for name, server in servers.items()}
        work = f"Proxy, memory after all that{work}"
        figures.append(Figure(work, "MB", used["ours"], "LiteLLM", used.get("LiteLLM"), 1 / 3))
    return figures


async def _latencies(client, bodies, calls_a_round, until=1):
    """One call after another. The servers take turns, so that a slow spell falls on them all."""
    samples, bodies = defaultdict(list), cycle(bodies)
    for _ in range(_ROUNDS):
        for name in client.names:
            for _ in range(max(1, round(calls_a_round))):
                samples[name].append((await client.call(name, next(bodies)))[until])
            await client.rested()
    return samples


def _added(work, samples, share, peer="LiteLLM", **target):
    added = {
        name: quantile(times, share) - quantile(samples["direct"], share)
        for name, times in samples.items()
    }
    return Figure(f"Proxy, added {work}", "ms", added["ours"], peer, added.get(peer), **target)


async def _rate(client, name, bodies, scale, headers=_HEADERS):
    """Timed until the last call is assessed, and in the spool or in Kafka."""
    total = max(CONNECTIONS, round((600 if name == "LiteLLM" else 40_000) * scale))
    waiting = zip(range(total), cycle(bodies))

    async def connection():
        for _, body in waiting:
            await client.call(name, body, headers)

    started = time.perf_counter()
    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    await client.drained()
    seconds = time.perf_counter() - started
    await client.rested()
    return total / seconds


async def _tails_beside_large_calls(client, small, large, scale):
    samples, small = defaultdict(list), cycle(small)

    async def send_large(name):
        for body in cycle(large):
            if is_done:
                return
            await asyncio.gather(client.call(name, body), asyncio.sleep(1 / LARGE_CALLS_A_SECOND))

    for name in ["relay", "ours"] * _ROUNDS:
        is_done, end = False, time.perf_counter() + 2 * scale
        flowing = asyncio.create_task(send_large(name))
        while time.perf_counter() < end:
            samples[name].append((await client.call(name, next(small)))[1])
            await asyncio.sleep(0.002)
        is_done = True
        await flowing
        await client.rested()
    return {name: quantile(times, 0.99) for name, times in samples.items()}
