"""`causes` over a million simulated tasks, and memory when every error differs."""

import argparse
import random
import string
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

from benchmarks.causes.planted import PLANTED, task_of
from governance.core.service import open_service
from governance.core.store import Store
from governance.features.causes.ranking import rank_causes
from governance.features.causes.schemas import CausesRequest
from sidecar.events import Content
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings

TASKS = 1_000_000
LIMIT_SECONDS = 1
LIMIT_MEGABYTES = 256
"""Each query is refused more than this."""

_TASKS = """
INSERT INTO task_rows (stopped_at, ingested_at, task_id, agent, model, release, kind, via, revision,
    dated, ending, content_kept, recorded_cause_id, recorded_cause_kind, cause_tool)
WITH (salt, size) -> cityHash64(number, salt) % size AS draw,
    draw(1, 100) < {failing:UInt8} AS fails,
    if({all_differ:Bool}, number, intDiv(2000, 1 + draw(2, 2000))) AS cause
SELECT now64(3) - toIntervalSecond(draw(3, 7 * 86400)), now64(3), lower(hex(MD5(toString(number)))),
    concat('agent-', toString(draw(4, 20))), concat('model-', toString(draw(5, 4))),
    concat('r', toString(draw(6, 10))), 'main', 'proxy', 1, true, if(fails, 'blocked', 'completed'),
    draw(7, 10) = 0, if(fails, lower(hex(substring(MD5(toString(cause)), 1, 6))), ''),
    'tool_error', if(fails, concat('tool_', toString(cause % 50)), NULL)
FROM numbers({first:UInt64}, {tasks:UInt64})
"""
_INSERTS = 4


def _timed(store: Store, settings: Settings) -> tuple[float, float, int]:
    runs = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        found = rank_causes(store, settings, CausesRequest(since="8d", limit=20))
        runs.append((time.perf_counter() - wall, time.process_time() - cpu, found.causes))
    return sorted(runs)[1]


def _queries() -> list[str]:
    misses = []
    for name, failing, all_differ in (
        ("A fifth fail", 20, False),
        ("All fail, and differ", 100, True),
    ):
        with (
            tempfile.TemporaryDirectory() as folder,
            open_service(Settings(data_dir=Path(folder))) as service,
        ):
            for first in range(0, TASKS, TASKS // _INSERTS):
                given = {"failing": failing, "all_differ": all_differ, "first": first}
                service.store.command(_TASKS, tasks=TASKS // _INSERTS, **given)
            service.store.command("OPTIMIZE TABLE task_rows FINAL")
            service.store.command(f"SET max_memory_usage = {LIMIT_MEGABYTES << 20}")
            wall, cpu, causes = _timed(service.store, service.settings)
        print(f"  {name}: {causes:,} causes, {wall:.2f} s on the clock, {cpu:.2f} s of CPU")
        misses += [f"{name}: {wall:.2f} s"] if wall > LIMIT_SECONDS else []
    return misses


def _recording(seed: int, tasks: int = 24_000) -> list[str]:
    """Each error is made of random words, which no mask can tell from a message's own."""
    chance, titles, held = random.Random(seed), 0, []
    recorder = Recorder(Settings(), SignalSettings(), b"benchmark")
    for number in range(1, tasks + 1):
        words = ("".join(chance.choices(string.ascii_lowercase, k=7)) for _ in range(3))
        planted = replace(PLANTED[0], results=(f"Error: {' '.join(words)}",))
        items = recorder.stop(task_of(planted, chance)).items
        titles += sum(isinstance(item, Content) and item.kind == "cause" for item in items)
        if number == tasks // 2:
            tracemalloc.start()
        if number in (3 * tasks // 4, tasks):
            held.append(tracemalloc.get_traced_memory()[0] / 2**20)
    tracemalloc.stop()
    growth = held[1] - held[0]
    print(f"  Recording {tasks:,} such tasks wrote {titles:,} titles.")
    print(f"  Memory grew by {growth:.1f} MB over the last {tasks // 4:,}.")
    return [f"the recorder grew by {growth:.1f} MB"] if growth > 1 else []


def run(options: argparse.Namespace) -> list[str]:
    print(f"\nRanking {TASKS:,} simulated tasks, with {LIMIT_MEGABYTES} MB for each query\n")
    return _queries() + _recording(options.seed)
