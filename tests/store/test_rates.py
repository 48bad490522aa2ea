import random
from datetime import timedelta

import pytest

from governance.features.tasks.operations import TasksRequest, list_rates, list_tasks
from governance.features.tasks.rates import RatesRequest
from sidecar.errors import InputError
from sidecar.events import TaskReport, new_event
from sidecar.rates import RATES, RATIOS, REPORTED, bucket_of, share
from sidecar.vocabulary import Ending, Evidence, FindingKind, Outcome
from tests.support.store import NOON, stop_event


def rows(client, **request):
    return client.call(list_rates, RatesRequest(**request)).rows


def random_stop(number, chance):
    tool_calls = chance.randrange(6)
    return stop_event(
        str(number),
        model=chance.choice(["a", "b", None]),
        ending=chance.choice(list(Ending)),
        evidence_status=chance.choice(list(Evidence)),
        outcome=chance.choice([*Outcome, None]),
        findings=[{"kind": kind, "step": 1} for kind in chance.sample(list(FindingKind), 2)],
        delayed_refusal=chance.random() < 0.2,
        tool_calls=tool_calls,
        effective_actions=chance.randint(0, tool_calls),
        context_tokens=chance.choice([None, 7999, 8000, 250_000]),
        context_tokens_estimate=40_000,
    )


def test_a_worker_is_singled_out_by_its_name(client):
    stops = [
        stop_event("1", agent="desk"),
        stop_event("2", agent="desk", kind="subagent", ending="blocked"),
        stop_event("3", agent="clerk", kind="subagent", ending="blocked"),
        stop_event("4", agent="clerk", kind="auxiliary"),
    ]
    client.service.spool.append(stops)
    assert [row.count for row in rows(client)] == [1]
    named = rows(client, agent=["clerk", "desk"], by=["agent"])
    assert [(row.count, row.rates["completion"].rate) for row in named] == [(1, 0), (1, 1)]
    hits = client.call(list_tasks, TasksRequest(agent=["clerk", "desk"], counted_in="blocked"))
    assert [task.task_id for task in hits.rows] == ["3"]


def test_the_store_and_memory_agree_on_every_rate(client):
    chance = random.Random(1)
    events = [random_stop(number, chance) for number in range(400)]
    client.service.spool.append([*events, stop_event("side", kind="auxiliary")])
    edges = client.service.settings.context_buckets
    grouped = rows(client, by=["model", "context_bucket"])
    assert sum(row.count for row in grouped) == 400
    for row in grouped:
        tasks = [
            task
            for task in (event.body for event in events)
            if [task.model, bucket_of(task.context_tokens or 40_000, edges)]
            == [*row.group.values()]
        ]
        assert row.rates == {
            name: each.measure(tasks) for name, each in (RATES | REPORTED | RATIOS).items()
        }
    listed = client.every_row(list_tasks, TasksRequest(counted_in="stop", kind=["main"]))
    assert len(list(listed)) == rows(client)[0].rates["stop"].hits


def test_unknown_conversations_time_and_rubrics(client):
    later = NOON + timedelta(hours=1)
    client.service.spool.append(
        [
            stop_event("a", conversation_id="one", ending="refused"),
            stop_event("b", conversation_id="one", stopped_at=later),
            stop_event("c", ending="unknown", dated=False),
            new_event(TaskReport(task_id="b", rubric_passed=1, rubric_total=4), NOON, 1),
            new_event(TaskReport(task_id="b", rubric_passed=3, rubric_total=4), later, 2),
        ]
    )
    [total] = rows(client)
    assert (total.rates["refusal"], total.rates["unknown"]) == (share(1, 2), share(1, 3))
    assert total.rates["rubric_completion"].rate == 0.75
    assert rows(client, per="conversation")[0].rates["refusal"] == share(1, 1)
    assert [(row.group["time"], row.count) for row in rows(client, by=["time"], interval="1h")] == [
        ("2026-03-02T12:00:00Z", 1),
        ("2026-03-02T13:00:00Z", 1),
    ]
    assert rows(client, since="2026-03-02T13:00")[0].count == 1
    with pytest.raises(InputError, match="8k-32k"):
        rows(client, context_bucket=["huge"])


@pytest.mark.parametrize(
    ("hits", "count", "expected"),
    [(0, 5, (0, 0.43448246)), (3, 10, (0.10779127, 0.60322185)), (188, 188, (0.97997587, 1))],
)
def test_intervals_are_wilsons(hits, count, expected):
    """The values are those of SciPy 1.17's `binomtest(...).proportion_ci(method="wilson")`."""
    assert share(hits, count).interval == pytest.approx(expected, abs=1e-5)
