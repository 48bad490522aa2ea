"""Times the console, headless, against a `serve` that holds many simulated cases."""

import argparse
import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from governance.features.cases.operations import list_cases
from governance.features.cases.queue import CasesRequest
from governance.interfaces.client import connect, live_owner
from governance.interfaces.console.connection import open_connection
from governance.interfaces.console.transcript import Reader
from sidecar.events import stable_id
from sidecar.settings import Settings
from tests.cases.fleet import excuse, record
from tests.console.driving import driving
from tests.experiments.helpers import result
from tests.support.processes import COMMAND, wait_for
from tests.support.upstream import use

KEYS = 25
_LINE = "One of the many lines of a long tool result, about eighty characters in length.\n"


def fill(settings: Settings, count: int) -> None:
    """One assessed task, repeated under as many agents and causes, and one of a million tokens."""
    with connect(settings) as client:
        service = client.service
        task_id = record(service, excuse(), "AGENT", category="CATEGORY")
        own = (each for each in service.spool.read() if task_id.encode() in each.payload)
        items = {each.topic: each.payload for each in own if b'"kind":"cause"' not in each.payload}
        service.spool.trim(service.spool.last_position())
        for start in range(0, count, 20_000):
            for table, payload in items.items():
                rows = [
                    payload.replace(task_id.encode(), stable_id(n).encode())
                    .replace(b'"id":"', b'"id":"%d' % n, 1)
                    .replace(b"AGENT", b"agent-%d" % (n % 500))
                    .replace(b'"cause_id":"', b'"cause_id":"%d' % (n // 500))
                    .replace(b"CATEGORY", b"category-%d" % (n // 500))
                    for n in range(start, min(start + 20_000, count))
                ]
                service.store.insert_raw(table, rows)
        long = excuse()
        for page in range(500):
            long[-1:-1] = [use("read_page", page=page), result(f"Page {page}\n" + _LINE * 100)]
        record(service, long, "million")
        started = time.perf_counter()
        opened = client.call(list_cases, CasesRequest()).remaining
        print(f"Opened {opened:,} cases in {time.perf_counter() - started:.1f} s")


def report(name: str, seconds: list[float]) -> None:
    middle, worst = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{name:<46} median {middle:6.0f} ms   worst {worst:6.0f} ms   of {len(seconds)}")


async def drawn(ui, condition: Callable[[], object]) -> None:
    await ui.until(condition)
    refreshed = asyncio.Event()
    ui.app.screen.call_after_refresh(refreshed.set)
    await refreshed.wait()


async def timed(ui, key: str, condition: Callable[[], object]) -> float:
    started = time.perf_counter()
    await ui.press(key)
    await drawn(ui, condition)
    return time.perf_counter() - started


async def measure(settings: Settings) -> None:
    first_screens = []
    for _ in range(5):
        started = time.perf_counter()
        with open_connection(settings) as connection:
            async with driving(connection, (160, 45)) as ui:
                await drawn(ui, lambda: ui.case)
                first_screens.append(time.perf_counter() - started)
    report("From connecting to the queue and evidence", first_screens)
    with open_connection(settings) as connection:
        async with driving(connection, (160, 45)) as ui:
            await ui.until(lambda: ui.case)
            for key, name in (("j", "Next case"), ("6", "Verdict, and the next case")):
                times = []
                for _ in range(KEYS):
                    await asyncio.sleep(1)  # Far quicker than anybody reads.
                    was = ui.case.case_id
                    times.append(
                        await timed(ui, key, lambda was=was: ui.case and ui.case.case_id != was)
                    )
                report(name, times)
            await ui.search("million")
            opened = await timed(ui, "enter", lambda: ui.app.screen.query("Reader:focus"))
            report("Opening a transcript of a million tokens", [opened])
            reader, times = ui.app.screen.query_one(Reader), []
            for key in ["pagedown"] * KEYS + ["G", "g"]:
                was = reader.cursor
                times.append(await timed(ui, key, lambda was=was: reader.cursor != was))
            report("A page of it", times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--dir", type=Path, help="Keep the store here, and use it again.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.dir or Path(temporary)
        os.environ.update(SIDECAR_DATA_DIR=str(folder), SIDECAR_CONFIG=os.devnull)
        settings = Settings.load()
        if not settings.private_dir.exists():
            fill(settings, options.cases)
        with subprocess.Popen([*COMMAND, "serve"], stderr=subprocess.DEVNULL) as server:
            try:
                # The first answer waits for the server's own catching up.
                wait_for(lambda: live_owner(settings)).call(list_cases, CasesRequest())
                asyncio.run(measure(settings))
            finally:
                server.terminate()


main()
