"""A whole cycle over a simulated fleet of a thousand streams, from the store to the incidents."""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from governance.core.service import open_service
from governance.features.alerts.evaluation import Evaluator, horizon
from governance.features.drift.metrics import METRICS
from sidecar.settings import Settings
from sidecar.vocabulary import Ending, FindingKind, Outcome

STREAMS = 1000
LIMIT_SECONDS = 10
DAYS, TASKS_A_DAY = 24, 2000

# Every rate has hits in every stream, which is the slowest case. Rubrics aren't reported.
_FLEET = """
INSERT INTO task_rows (stopped_at, ingested_at, task_id, agent, model, category, kind, via,
    revision, dated, ending, evidence_status, delayed_refusal, review_triggered, findings, outcome,
    tool_calls, effective_actions, context_tokens)
WITH (salt, size) -> cityHash64(number, salt) % size AS draw
SELECT {end:DateTime64(6, 'UTC')} - toIntervalSecond(draw(1, {seconds:UInt32})) AS stopped_at,
    stopped_at - INTERVAL 1 HOUR, toString(number),
    concat('agent-', toString(number % {agents:UInt32})), 'model',
    concat('category-', toString(draw(2, 4))), 'main', 'sdk', 1, true,
    if(draw(3, 10) < 7, 'completed', {endings:Array(String)}[1 + draw(4, 10)]),
    if(draw(5, 4) = 0, 'unverified', 'verified'), draw(6, 50) = 0, draw(7, 10) = 0,
    if(draw(8, 5) = 0, [({findings:Array(String)}[1 + draw(9, 9)], 0)], []),
    {outcomes:Array(String)}[1 + draw(10, 5)], 4, draw(11, 5), [4000, 20000, 50000][1 + draw(12, 3)]
FROM numbers({tasks:UInt64})
"""


def run(options):
    agents = -(-STREAMS // (len(METRICS) - 1))
    now, tasks = datetime.now(UTC), agents * DAYS * TASKS_A_DAY
    with (
        tempfile.TemporaryDirectory() as folder,
        open_service(Settings(data_dir=Path(folder))) as service,
    ):
        service.store.command(
            _FLEET,
            end=now,
            seconds=DAYS * 86_400,
            agents=agents,
            tasks=tasks,
            endings=[*map(str, Ending)],
            findings=[*map(str, FindingKind)],
            outcomes=[*map(str, Outcome)],
        )
        service.store.command("OPTIMIZE TABLE task_rows FINAL")
        evaluator = Evaluator(service)
        first, later = (_timed(evaluator, now - timedelta(minutes=ago)) for ago in (5, 0))
        streams = evaluator.findings([], horizon(now)).streams
    print(f"\nSimulated fleet: {streams:,} streams of 12 cells, {tasks:,} tasks in {DAYS} days.")
    for label, (cpu, wall) in (("First cycle, reading it all", first), ("Next cycle", later)):
        print(f"  {label}: {cpu:.1f} s of CPU, {wall:.1f} s on the clock")
    return [f"a cycle took {later[0]:.1f} s of CPU"] if later[0] > LIMIT_SECONDS else []


def _timed(evaluator, now):
    cpu, wall = time.process_time(), time.perf_counter()
    evaluator.evaluate(now)
    return time.process_time() - cpu, time.perf_counter() - wall
