"""Every Grafana query over the last day, with ten days of history and with a hundred."""

import time
from datetime import UTC, datetime, timedelta
from statistics import median

from benchmarks.speed.figures import Figure
from benchmarks.speed.records import simulated_records
from governance.core.service import open_service
from governance.ingestion.ingest import insert_events
from sidecar.events import Event
from sidecar.recording import Recorder
from sidecar.settings import Settings
from tests.grafana.plugin import BOARDS, in_the_backend, in_the_browser

TASKS_A_DAY = 100_000

_SAMPLE = 1000
_REPEATS = 5
# The sample's events again, under other ids and spread over a day, through the real feeds.
_COPY = """
INSERT INTO events (raw, id, time, ingested_at)
SELECT replaceAll(raw, task_id, new_task), lower(hex(sipHash64(id, copy))), at, at
FROM (
    SELECT raw, id, task_id, number AS copy,
        substring(lower(hex(sipHash128(task_id, copy))), 1, 24) AS new_task,
        toIntervalMillisecond(sipHash64(task_id, copy) % 86400000) AS age,
        {end:DateTime64(3, 'UTC')} - age AS at
    FROM sample, numbers({first:UInt64}, {copies:UInt64}) AS copies
)
"""


def measure(folder, options):
    end, copies = datetime.now(UTC), max(1, round(TASKS_A_DAY * options.scale / _SAMPLE))
    settings = Settings(data_dir=folder / "data")
    records = simulated_records(Recorder.load(settings), _SAMPLE, end)
    with open_service(settings) as service:
        store, times = service.store, []
        insert_events(store, [record for record in records if isinstance(record, Event)])
        store.command("CREATE TABLE sample ENGINE = Memory AS SELECT raw, id, task_id FROM events")
        for days in (range(10), range(10, 100)):
            for day in days:
                store.command(
                    _COPY, end=end - timedelta(days=day), first=day * copies, copies=copies
                )
            while store.value("SELECT count() FROM system.merges"):
                time.sleep(1)
            times.append((store.value("SELECT count() FROM tasks"), _time_queries(store, end)))
        empty = sum(not store.rows(sql) for sql in _filled_queries(end))
    (few, short), (many, long) = times
    yield Figure("Dashboards, queries that find no row", "", empty)
    for work, summary in (("slowest", max), ("median", median), ("sum", sum)):
        ours, theirs = summary(long.values()), summary(short.values())
        work = f"Dashboards, {work} of {len(long)} queries, {many:,} tasks"
        yield Figure(work, "ms", ours, f"{few:,}", theirs)


def _time_queries(store, end):
    times = {}
    for sql in _filled_queries(end):
        samples = []
        for _ in range(_REPEATS):
            started = time.perf_counter()
            store.rows(sql)
            samples.append((time.perf_counter() - started) * 1000)
        times[sql] = median(samples)
    return times


def _filled_queries(end):
    for sql in dict.fromkeys(_queries()):
        yield in_the_backend(in_the_browser(sql, {}), end - timedelta(days=1), end)


def _queries():
    for board in BOARDS.values():
        yield from (target["rawSql"] for panel in board["panels"] for target in panel["targets"])
        yield from (variable["query"] for variable in board["templating"]["list"])
        yield from (marks["target"]["rawSql"] for marks in board["annotations"]["list"])
