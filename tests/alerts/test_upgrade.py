"""A model upgrade that goes wrong, through the operations."""

import shlex
from datetime import timedelta

import pytest

from governance.core.operation import Request
from governance.features.alerts.operations import (
    AlertsRequest,
    BacktestRequest,
    ChartRequest,
    alert_chart,
    backtest_alerts,
    drift_coverage,
    evaluate_alerts,
    list_alerts,
)
from governance.features.tasks.operations import TaskRequest, show_task
from governance.interfaces.client import LocalClient
from sidecar.causes import cause_id
from tests.alerts.history import LONG, ago, restarted, write_upgrade


@pytest.fixture(scope="module")
def client(client):
    write_upgrade(client.service.store)
    return client


@pytest.fixture
def incident(client):
    (only,) = client.call(list_alerts, AlertsRequest()).rows
    return only


def test_one_incident_names_the_rate_the_slice_the_model_and_the_release(incident):
    assert (incident.metric, incident.direction, incident.severity) == ("refusal", "up", "page")
    assert (incident.category, incident.context_bucket) == (None, "100k+")
    assert (incident.model, incident.previous_model, incident.release) == ("m2", "m1", "r2")
    assert abs(incident.changed_at - ago(hours=6)) <= timedelta(minutes=30)
    assert incident.before.rate == pytest.approx(0.05, abs=0.015)
    assert incident.after.rate == pytest.approx(0.5, abs=0.12)
    assert {shift.metric for shift in incident.shifts} == {
        "refusal",
        "completion",
        f"cause:{cause_id('refused')}",
    }
    assert incident.sentence.startswith("support agent: refusals ")
    assert incident.sentence.endswith(
        "only above 100k tokens, began with model m2, coincides with release r2"
    )


def test_examples_and_the_command_lead_to_its_tasks(client, incident):
    assert len(incident.example_task_ids) == 5
    for task_id in incident.example_task_ids:
        task = client.call(show_task, TaskRequest(task_id=task_id)).record
        assert (task.ending, task.model, task.context_tokens > LONG) == ("refused", "m2", True)
    assert shlex.split(incident.command)[-2:] == ["--counted-in", "refusal"]


def test_the_chart_shows_both_sides_of_the_change(client, incident):
    chart = client.call(alert_chart, ChartRequest(incident_id=incident.incident_id[:6]))

    def rate(points):
        return sum(point.hits for point in points) / sum(point.count for point in points)

    assert rate([p for p in chart.points if p.time < ago(hours=7)]) < 0.12
    assert rate([p for p in chart.points if p.time >= ago(hours=6)]) > 0.35


def test_a_restart_opens_nothing_twice(client, incident):
    again = LocalClient(restarted(client.service))
    assert again.call(evaluate_alerts, Request()).rows == []
    assert again.call(list_alerts, AlertsRequest()).rows == [incident]


def test_a_backtest_finds_the_same_incident_and_stores_nothing(client, incident):
    head = client.service.decisions.head()
    (found,) = client.call(backtest_alerts, BacktestRequest(since=ago(days=4))).rows
    assert (found.incident_id, found.opened_at) == (incident.incident_id, incident.opened_at)
    assert (
        client.call(backtest_alerts, BacktestRequest(since=ago(days=4), until=ago(hours=7))).rows
        == []
    )
    assert client.service.decisions.head() == head


def test_a_new_model_is_watched_from_its_first_task(client):
    coverage = client.call(drift_coverage, Request())
    assert coverage.learning == []
    assert coverage.watched > 40
