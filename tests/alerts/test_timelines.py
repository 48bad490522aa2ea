"""Incidents over time, on simulated tasks in the real store."""

from datetime import UTC, datetime, timedelta

import pytest

from governance.core.errors import ConflictError
from governance.core.operation import Request
from governance.features.alerts.evaluation import Evaluator, horizon
from governance.features.alerts.operations import (
    AlertActionRequest,
    AlertRequest,
    act_on_alert,
    drift_coverage,
    show_alert,
)
from governance.features.drift.metrics import METRICS
from governance.ingestion.ingest import insert_events
from governance.interfaces.client import LocalClient
from sidecar.errors import InputError
from sidecar.events import TaskReport, new_event
from tests.alerts.history import NOW, ago, evaluate, refusing, restarted, write_tasks
from tests.support.store import stop_event


def act(service, incident, action, **fields):
    request = AlertActionRequest(incident_id=incident.incident_id, action=action, **fields)
    return LocalClient(service).call(act_on_alert, request)


def write_jump(service, **labels):
    """Refusals go from 5% to 50% twelve hours ago, and the history ends two hours later."""
    write_tasks(service.store, ago(days=3), ago(hours=12), 30, refusing(0.05))
    write_tasks(service.store, ago(hours=12), ago(hours=10), 60, refusing(0.5), **labels)


def test_a_worker_that_gets_worse_has_an_incident_of_its_own(service):
    worker = {"agent": "clerk", "kind": "subagent"}
    write_tasks(service.store, ago(days=3), ago(hours=10), 30, refusing(0.05), agent="desk")
    write_tasks(service.store, ago(days=3), ago(hours=12), 30, refusing(0.05), **worker)
    write_tasks(service.store, ago(hours=12), ago(hours=10), 60, refusing(0.5), **worker)
    (opened,) = evaluate(service, ago(hours=10))
    assert (opened.agent, opened.metric) == ("clerk", "refusal")
    assert opened.example_task_ids
    assert "--kind main" not in opened.command


def test_every_rate_has_a_bit_of_its_own():
    assert len(METRICS) < 63


def test_an_incident_opens_once_is_acted_on_and_resolves_by_itself(service, monkeypatch):
    write_jump(service)
    (opened,) = evaluate(service, ago(hours=10))
    assert (opened.state, opened.metric, opened.context_bucket) == ("open", "refusal", None)

    assert act(service, opened, "acknowledge").state == "acknowledged"
    with pytest.raises(ConflictError, match="has changed"):
        act(service, opened, "resolve", expected_revision=opened.revision)
    later = datetime.now(UTC) + timedelta(hours=1)
    with pytest.raises(InputError, match="give a reason"):
        act(service, opened, "silence", until=later)
    silenced = act(service, opened, "silence", until=later, reason="ask kim@corp.test first")
    assert (silenced.state, silenced.silenced_until) == ("silenced", later)
    assert silenced.history[-1].reason.endswith(" first")
    assert "kim@corp.test" not in silenced.history[-1].reason
    assert not service.store.value("SELECT count() FROM decisions WHERE raw LIKE '%first%'")
    assert service.store.value("SELECT state FROM incidents") == "silenced"

    write_tasks(service.store, ago(hours=10), NOW, 60, refusing(0.05))
    monkeypatch.setenv("SIDECAR_DRIFT_OWNERS", '{"*": "care"}')
    (resolved,) = evaluate(restarted(service))
    assert (opened.owner, resolved.owner) == (None, "care")
    assert (resolved.incident_id, resolved.resolution) == (opened.incident_id, "recovered")
    assert ago(hours=10) < resolved.closed_at < NOW
    assert resolved.after.rate > 0.3
    assert service.store.value("SELECT state FROM incidents") == "resolved"
    with pytest.raises(ConflictError, match="already resolved"):
        act(service, opened, "acknowledge")


def test_an_accepted_change_is_the_new_baseline(service, monkeypatch):
    monkeypatch.setattr(
        "governance.features.drift.queries._ROWS_AT_ONCE", 2500
    )  # It takes two queries.
    write_tasks(service.store, ago(days=5), ago(days=3), 30, refusing(0.05))
    write_tasks(service.store, ago(days=3), ago(hours=4), 30, refusing(0.5))
    (opened,) = evaluate(service, ago(hours=60))
    act(service, opened, "accept", reason="A stricter policy")
    assert [incident.state for incident in evaluate(service, ago(hours=4))] == ["accepted"]

    write_tasks(service.store, ago(hours=4), NOW, 60, refusing(0.05))
    _, fall = evaluate(service)
    assert (fall.metric, fall.direction) == ("refusal", "down")
    assert fall.before.rate == pytest.approx(0.5, abs=0.06)
    shown = LocalClient(service).call(show_alert, AlertRequest(incident_id=opened.incident_id))
    assert shown.history[-1].reason == "A stricter policy"


def test_a_rollback_resolves_the_incident_of_the_model_that_left(service):
    write_jump(service, model="m2")
    (opened,) = evaluate(service, ago(hours=10))
    assert opened.previous_model == "m1"
    write_tasks(service.store, ago(hours=10), ago(hours=7), 60, refusing(0.05))
    assert [incident.resolution for incident in evaluate(service, ago(hours=7))] == ["retired"]


def test_a_new_signal_version_restarts_only_the_rates_that_it_touches(service):
    def flagging(loops, stalls):
        def behave(time, task, rng):
            found = {"loop": loops, "stall": stalls}.items()
            return {"findings": [{"kind": k, "step": 1} for k, p in found if rng.random() < p]}

        return behave

    old, new = {"loop": 1, "stall": 1}, {"loop": 2, "stall": 1}
    store = service.store
    write_tasks(store, ago(days=3), ago(hours=3), 30, flagging(0.05, 0.05), signal_versions=old)
    write_tasks(store, ago(hours=3), NOW, 60, flagging(0.5, 0.5), signal_versions=new)
    (incident,) = evaluate(service)
    assert ([shift.metric for shift in incident.shifts], incident.severity) == (["stall"], "info")
    learning = service.part(Evaluator).findings([], horizon(NOW + timedelta(minutes=1))).learning
    assert {each.stream.metric for each in learning} == {"loop", "review"}
    assert {each.missing_seconds for each in learning} <= {21 * 3600, 22 * 3600}


def test_only_main_dated_tasks_count(service):
    write_jump(service, kind="subagent")
    write_tasks(service.store, ago(hours=12), NOW, 60, refusing(0.9), dated=False)
    assert evaluate(service) == []


def test_ratios_enter_as_the_share_below_the_median_even_when_reported_late(service):
    def acting(low, high):
        return lambda time, task, rng: {
            "tool_calls": 10,
            "effective_actions": rng.randint(low, high),
        }

    write_tasks(service.store, ago(days=3), ago(hours=4), 20, acting(4, 10))
    write_tasks(service.store, ago(hours=4), NOW, 40, acting(1, 6))
    (incident,) = evaluate(service)
    assert (incident.metric, incident.shifts[0].median) == ("effective_action_density", 70)
    assert (incident.after.rate, len(incident.example_task_ids)) == (1, 5)

    tasks = service.store.rows("SELECT task_id, effective_actions FROM tasks")
    reports = [
        TaskReport(
            task_id=task["task_id"], rubric_passed=task["effective_actions"], rubric_total=10
        )
        for task in tasks
    ]
    insert_events(service.store, [new_event(report, NOW, report.task_id) for report in reports])
    (incident,) = evaluate(service)
    assert [shift.metric for shift in incident.shifts][1:] == ["rubric_completion"]


def test_abandoned_tasks_that_are_still_to_come_cause_no_alarm(service):
    def abandoning(time, task, rng):
        return {"ending": "abandoned", "revision": 0} if rng.random() < 0.5 else {}

    write_tasks(service.store, ago(days=2), ago(minutes=30), 100, abandoning)
    write_tasks(service.store, ago(minutes=30), NOW, 400, refusing(0))
    assert evaluate(service) == []
    # They never came, so the fall was real.
    (incident,) = evaluate(service, NOW + timedelta(minutes=30))
    assert (incident.metric, incident.direction) == ("stop", "down")


def test_a_fixed_limit_covers_the_first_day(service, monkeypatch):
    monkeypatch.setenv("SIDECAR_DRIFT_LIMITS", '{"refusal": 0.2}')
    monkeypatch.setenv("SIDECAR_DRIFT_OWNERS", '{"coder": "tools", "sup*": "care"}')
    write_tasks(service.store, ago(hours=6), ago(hours=4), 60, refusing(0.5))
    write_tasks(service.store, ago(hours=4), NOW, 60, refusing(0.05))
    evaluate(service, ago(hours=5))
    (incident,) = evaluate(service, ago(hours=4))
    assert (incident.kind, incident.severity, incident.owner) == ("limit", "page", "care")
    assert "over the limit of 20%" in incident.sentence
    assert [incident.state for incident in evaluate(service)] == ["resolved"]


def test_a_resolved_limit_stays_quiet_about_the_tasks_before_the_fix(service, monkeypatch):
    monkeypatch.setenv("SIDECAR_DRIFT_LIMITS", '{"refusal": 0.2}')
    now = datetime.now(UTC)
    write_tasks(service.store, now - timedelta(minutes=15), now, 1200, refusing(0.9))
    act(service, evaluate(service, now - timedelta(minutes=1))[0], "resolve")
    assert LocalClient(service).call(drift_coverage, Request()).unchecked_tasks
    assert [each.state for each in evaluate(service, now + timedelta(minutes=15))] == ["resolved"]


def test_silence_alerts_only_at_hours_that_are_usually_busy(service):
    for day in range(4):
        start = ago(days=day, hours=5)
        end = start + timedelta(hours=5 if day else 2)
        write_tasks(service.store, start, end, 40, refusing(0), via="proxy")
    assert evaluate(service, ago(hours=6)) == []
    assert evaluate(service, ago(hours=2, minutes=45)) == []
    evaluate(service, ago(hours=2))
    (incident,) = evaluate(service, ago(hours=1))
    assert (incident.kind, incident.agent, incident.state) == ("silence", "support", "open")
    insert_events(service.store, [stop_event("back", stopped_at=ago(minutes=5))])
    assert [incident.state for incident in evaluate(service)] == ["resolved"]


def test_lag_alerts_when_tasks_keep_arriving_late_but_not_for_one_backlog(service):
    def arrive(minutes_ago, late):
        arrived = ago(minutes=minutes_ago)
        task = {"task_id": str(minutes_ago), "agent": "support", "kind": "main", "via": "proxy"}
        times = {"ingested_at": arrived, "stopped_at": arrived - timedelta(minutes=late)}
        service.store.insert_rows("task_rows", [task | times | {"dated": True, "revision": 1}])

    arrive(12, late=40)
    assert evaluate(service, ago(minutes=11)) == []
    arrive(6, late=40)
    (incident,) = evaluate(service, ago(minutes=6))
    assert incident.sentence.startswith("pipeline: tasks arrive 40 minutes late")
    arrive(0, late=0)
    assert [incident.state for incident in evaluate(service)] == ["resolved"]
