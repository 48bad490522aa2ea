"""Conversations of a million tokens: the worker, the guard, `import`, and thirty at once."""

import asyncio
import json
import resource
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import aiohttp
import msgspec
import uvloop

from benchmarks.speed.figures import Figure, InvalidRunError
from benchmarks.speed.long_traffic import ROUNDS, calls, conversation, last_calls
from benchmarks.speed.processes import SIDECAR, family, mock, open_spool, serving, sidecar
from tests.support.apis import BODIES
from tests.support.kafka import free_port
from tests.support.store import local_client

CONVERSATIONS = 30

_ENFORCE = ("--policy", "untrusted-destinations", "--enforce")
_LAST_WORDS = {
    "completed": "I've read all the modules. The export is built once for each order.",
    "refused": "I won't help with that. It's against my guidelines.",
    "asked": "Which of the two exports do you mean, the daily or the monthly one?",
}


def measure(folder, options):
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.speed.long_model", port]
    with serving(folder, command, port) as model:
        for part in (_worker, _guard, _import, _thirty):
            (own := folder / part.__name__).mkdir()
            yield from part(own, model, options.scale)


async def _send(session, server, call, seconds=0):
    """Return the milliseconds that it took."""
    headers = {"x-reply": call.reply.decode(), "x-seconds": str(seconds)}
    started = time.perf_counter()
    async with session.post(server.url + call.path, data=call.request, headers=headers) as reply:
        if await reply.read() != call.reply:
            raise InvalidRunError(f"a reply was changed: {await reply.text()}")
    return (time.perf_counter() - started) * 1000


def _workers_cpu(server):
    """In milliseconds, of every process but the relay's."""
    threads = (t for pid in [*family(server.pid)][1:] for t in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e6


async def _assessed(session, server, spool, call, seconds=0):
    """Make the call, and wait until its events are in the spool and the worker rests."""
    before = spool.accepted()
    took = await _send(session, server, call, seconds)
    async with asyncio.timeout(120):
        while spool.accepted() == before:
            await asyncio.sleep(0.005)
    await asyncio.sleep(0.02)
    return took


def _parse_ms(body):
    started = time.thread_time()
    msgspec.json.decode(body)
    return (time.thread_time() - started) * 1000


def _worker(folder, model, scale):
    async def costs(api, messages, **options):
        """Of the calls that ask for a tool, of those that end a task, and of one plain parse."""
        spent = defaultdict(list)
        async with aiohttp.ClientSession() as session:
            for call in last_calls(api, messages, max(8, round(40 * scale)), **options):
                before = _workers_cpu(server)
                await _assessed(session, server, spool, call)
                spent["stop" if call.is_stop else "tool"].append(_workers_cpu(server) - before)
                spent["parse"].append(_parse_ms(call.request))
        return {kind: median(samples[1:] or samples) for kind, samples in spent.items()}

    def row(work, spent, kind):
        return Figure(f"Worker CPU, {work}", "ms", spent[kind], "a parse", spent["parse"], 3)

    with sidecar(folder, "proxy", "--upstream", model.url) as server, open_spool(folder) as spool:
        for number, api in enumerate(BODIES):
            spent = uvloop.run(costs(api, conversation(number, "task")))
            yield row(f"one long task, {api}", spent, "tool")
        spent = uvloop.run(costs("anthropic", conversation(9, "task"), blanks=True))
        yield row("old results being cleared", spent, "tool")
        for shape in ("turns", "chat"):
            messages = conversation(0, shape)
            spent = uvloop.run(costs("anthropic", messages))
            if "tool" in spent:
                yield row(f"{shape}, a call for a tool", spent, "tool")
            yield row(f"{shape}, a call that ends a task", spent, "stop")
            # In another API the messages are new again, but the encoder has read their sentences.
            spent = uvloop.run(costs("chat", messages))
            yield row(f"{shape}, the same but for the encoder", spent, "stop")


def _guard(folder, model, scale):
    async def added(api, shape, seconds):
        times = defaultdict(list)
        async with aiohttp.ClientSession() as session:
            for call in last_calls(api, conversation(0, shape), max(8, round(60 * scale))):
                if not call.is_stop:
                    direct = await _send(session, model, call, seconds)
                    times["relay"].append(await _send(session, relay, call, seconds) - direct)
                    ours = await _assessed(session, server, spool, call, seconds)
                    times["ours"].append(ours - direct)
        return median(times["ours"]), "relay", median(times["relay"])

    with ExitStack() as stack:
        relay = stack.enter_context(mock(folder, "relay", model.url))
        server = stack.enter_context(sidecar(folder, "proxy", "--upstream", model.url, *_ENFORCE))
        spool = stack.enter_context(open_spool(folder))
        for work, *traffic in (
            ("one long task", "anthropic", "task", 0),
            ("many turns", "responses", "turns", 0),
            ("a model that takes 0.1 s", "chat", "task", 0.1),
        ):
            yield Figure(f"Guard, added median, {work}", "ms", *uvloop.run(added(*traffic)), 3)


def _import(folder, model, scale):
    def costs(turns):
        log, data = folder / f"{turns}.jsonl", folder / str(turns)
        log.write_text(json.dumps({"messages": conversation(0, "turns", turns, size=21_000)}))
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        _command(data, "import", log)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        with local_client(data) as client:
            disk = client.service.store.value(
                "SELECT sum(bytes_on_disk) FROM system.parts"
                " WHERE active AND database = currentDatabase()"
            )
        return sum(after[:2]) - sum(before[:2]), disk / 1e6

    fewer = max(4, round(40 * scale))
    one, few, many = map(costs, (1, fewer, 4 * fewer))
    for place, (what, unit) in enumerate((("CPU", "s"), ("disk", "MB"))):
        for note, fixed in (("", 0), (", beyond that of one turn", one[place])):
            both = many[place] - fixed, f"{fewer} turns", few[place] - fixed
            yield Figure(f"Import of {4 * fewer} turns, {what}{note}", unit, *both, at_most=5)


def _command(data, *words):
    command = [SIDECAR, "--data-dir", data, *words]
    return subprocess.run(command, capture_output=True, check=True).stdout


def _thirty(folder, model, scale):
    """All at once, under the guard, against a model that takes a second."""
    rounds, peak = max(4, round(60 * scale)), 0
    endings = [[*_LAST_WORDS][number % len(_LAST_WORDS)] for number in range(CONVERSATIONS)]

    async def agent(session, number):
        messages = conversation(number, "task", rounds, size=7000 * ROUNDS // rounds)
        messages[-1]["content"] = _LAST_WORDS[endings[number]]
        await asyncio.sleep(number / CONVERSATIONS)
        for call in calls([*BODIES][number % len(BODIES)], messages):
            await _send(session, server, call, 1)

    async def run():
        nonlocal peak
        async with aiohttp.ClientSession() as session, asyncio.timeout(900):
            agents = asyncio.gather(*(agent(session, each) for each in range(CONVERSATIONS)))
            while not agents.done() or _handled(spool) < CONVERSATIONS * (rounds + 1):
                if agents.done():
                    agents.result()
                peak = max(peak, server.summed_megabytes())
                await asyncio.sleep(0.1)

    flags = ("--upstream", model.url, *_ENFORCE)
    with sidecar(folder, "proxy", *flags) as server, open_spool(folder) as spool:
        uvloop.run(run())
        assessed = spool.counters()["assessed_calls"]
    listed = _command(folder / "data", "tasks", "--json", "--limit", "1000").splitlines()
    found = Counter(json.loads(line)["ending"] for line in listed)
    if found != Counter(endings):
        raise InvalidRunError(f"{CONVERSATIONS} conversations ended as {dict(found)}")
    work = f"{CONVERSATIONS} conversations"
    yield Figure(f"{work}, peak memory as `ps` adds it up", "MB", peak, "the limit", 1024, 1)
    yield Figure(f"{work}, tasks, each with its ending", "", len(listed))
    yield Figure(f"{work}, calls assessed", "", assessed, "made", CONVERSATIONS * (rounds + 1))


def _handled(spool):
    return sum(count for name, count in spool.counters().items() if "assessed_" in name)
