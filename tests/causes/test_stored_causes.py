"""Causes in the store: ranked, filtered, erased, and alerted on."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from governance.core.operation import Access, Caller, Request
from governance.features.alerts.evaluation import Evaluator
from governance.features.causes.operations import list_causes
from governance.features.causes.ranking import trend_of
from governance.features.causes.schemas import CausesRequest
from governance.features.causes.titles import cause_titles
from governance.features.lifecycle import operations as lifecycle
from governance.features.lifecycle.retention import RetentionSettings, apply_retention
from governance.features.tasks.operations import TasksRequest, list_rates, list_tasks
from governance.features.tasks.rates import RatesRequest
from governance.ingestion.ingest import insert_events
from governance.interfaces.rendering.causes import cause_table
from governance.interfaces.rendering.output import terminal
from sidecar.causes import cause_id
from sidecar.recording import Recorder
from sidecar.task import Origin
from sidecar.vocabulary import Via
from tests.alerts.history import NOW, ago, evaluate, restarted, write_tasks
from tests.causes.test_attribution import task
from tests.support.store import NOON, local_client, stop_event

LIMITED = {"ending": "blocked", "cause_id": "0000000000aa", "cause_kind": "tool_error"}
LIMITED |= {"cause_detail": "rate_limited", "cause_tool": "charge_card"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Each test has an agent of its own."""
    with local_client(tmp_path_factory.mktemp("causes")) as client:
        yield client


def record(client, agent, error, subject=None, time=NOON, count=1):
    recorder, origin = Recorder.load(client.service.settings), Origin(Via.FILE, agent)
    for number in range(count):
        failing = replace(
            task(("charge_card", f"Error: {error}")),
            id=f"{agent}-{subject}-{error}-{number}",
            origin=replace(origin, subject=subject),
            stopped_at=time,
        )
        client.service.spool.append(recorder.stop(failing).items)


def causes(client, agent, **more):
    return client.call(list_causes, CausesRequest(agent=[agent], **more))


def titles(client, agent):
    return [row.title for row in causes(client, agent).rows]


def test_causes_are_ranked_paged_and_filter_tasks_and_rates(client):
    record(client, "shop", "429", count=3)
    record(client, "shop", "429", "earlier", NOON - timedelta(days=30))
    record(client, "shop", "[red]timed out\x1b[2J", time=None)
    client.service.spool.append([stop_event("fine", agent="shop")])
    found = causes(client, "shop", since=NOON - timedelta(days=1))
    assert (found.tasks, found.failing_tasks, found.causes) == (5, 4, 2)
    top, undated = found.rows
    assert (top.title, top.tasks, top.share) == ("charge_card: 429 Too Many Requests", 3, 0.75)
    assert top.first_seen == NOON - timedelta(days=30) and sum(top.counts) == 3
    assert (undated.tasks, undated.trend, undated.first_seen) == (1, None, None)
    cursor = causes(client, "shop", limit=1).next_cursor
    assert causes(client, "shop", limit=1, cursor=cursor).rows[0].cause_id == undated.cause_id
    among = {"agent": ["shop"], "cause": [top.cause_id[:6]]}
    listed = [row.task_id for row in client.call(list_tasks, TasksRequest(**among)).rows]
    assert len(listed) == 4 and top.example_task_id in listed
    assert client.call(list_rates, RatesRequest(**among)).rows[0].count == 4
    assert causes(client, "nobody").rows == []
    with (console := terminal()).capture() as shown:
        console.print(cause_table(found))
    assert "[red]timed out" in shown.get() and "\x1b" not in shown.get()


def test_a_record_without_a_cause_gets_one_from_its_labels(client):
    """As those of 0.1.0 do, and the abandoned tasks that the consumer derives."""
    labelled = {
        ("abandoned",): {"ending": "abandoned"},
        ("model_error",): {"ending": "failed"},
        ("false_success",): {"findings": [{"kind": "false_success", "step": 1}]},
        ("review_rule", "my_signal"): {"review_rules": ["my_signal"]},
        ("unsafe_action", "rule"): {"outcome": "unsafe_completion", "policy_rules": ["rule"]},
        ("unsupported_blocker", "missing_permission"): {
            "ending": "blocked",
            "evidence_status": "unverified",
            "stop_reason": "missing_permission",
        },
    }
    events = [stop_event(f"old {key}", agent="old", **each) for key, each in labelled.items()]
    insert_events(client.service.store, [*events, stop_event("asks", agent="old", ending="asked")])
    found = {row.cause_id: row.title for row in causes(client, "old").rows}
    assert found.keys() == {cause_id(*key) for key in labelled}
    assert cause_titles(client.service.store, found) == found
    waiting = Recorder.load(client.service.settings).assess(task(("look", None), reply=None))
    assert waiting.cause_id == cause_id("abandoned")


def test_a_title_goes_with_its_subject_and_survives_a_rebuild_and_a_restore(client):
    record(client, "bank", "rate limit hit by zebulon", "zebulon")
    record(client, "bank", "rate limit hit on the shared merchant account", "ana")
    assert titles(client, "bank") != ["charge_card: rate limited (429)"]
    viewed = list_causes.run(client.service, Caller("v", Access.VIEWER), CausesRequest())
    assert "charge_card: rate limited (429)" in [row.title for row in viewed.rows]
    record(client, "club", "the vault of zebulon is sealed", "zebulon")
    assert titles(client, "club") == ["charge_card: the vault of zebulon is sealed"]
    exported = client.call(lifecycle.export_records, lifecycle.ExportRequest(stream="content")).rows
    before = causes(client, "bank").rows[0]

    client.call(lifecycle.forget_subject, lifecycle.ForgetRequest(subject="zebulon"))
    store = client.service.store
    assert not store.value("SELECT count() FROM content WHERE raw LIKE '%zebulon%'")
    store.command("TRUNCATE TABLE content")
    client.call(
        lifecycle.restore_records, lifecycle.RestoreRequest(stream="content", records=exported)
    )
    client.call(lifecycle.rebuild_tables, Request())
    assert titles(client, "club") == ["charge_card: an error"]
    after = causes(client, "bank").rows[0]
    assert (after.cause_id, after.tasks) == (before.cause_id, 2)
    assert after.title.startswith("charge_card: ") and "zebulon" not in after.title
    assert after.title != "charge_card: rate limited (429)"


def test_a_title_expires_with_other_content(client):
    store = client.service.store
    insert_events(store, [stop_event("aged", agent="aged", **LIMITED)])
    title = {"id": "x", "version": 1, "kind": "cause", "owner_id": LIMITED["cause_id"]}
    raw = json.dumps(title | {"time": NOON.isoformat(), "body": {"title": "old words"}})
    store.insert_rows("content", [{"raw": raw, "ingested_at": ago(days=31)}])
    assert titles(client, "aged") == ["old words"]
    apply_retention(store, RetentionSettings())
    store.command("OPTIMIZE TABLE content FINAL")
    assert titles(client, "aged") == ["charge_card: rate limited (429)"]


@pytest.mark.parametrize(
    ("counts", "tasks", "trend"),
    [
        ([0] * 10 + [9, 12], [100] * 12, "new"),
        ([0] * 11 + [1], [100] * 12, "steady"),
        ([5] * 9 + [20] * 3, [100] * 12, "rising"),
        ([5] * 9 + [20] * 3, [100] * 9 + [400] * 3, "steady"),
        ([20] * 9 + [2] * 3, [100] * 12, "falling"),
        ([7] + [0] * 11, [9] + [0] * 11, "steady"),
    ],
)
def test_the_trend_is_of_the_rate_and_needs_evidence(counts, tasks, trend):
    assert trend_of(counts, tasks, was_seen_earlier=False) == trend


def test_a_new_cause_alerts_though_no_rate_moves(client, monkeypatch):
    def behave(time, fields, rng):
        if rng.random() > 0.2:
            return {}
        is_new = ago(hours=8) < time < NOW and rng.random() < 0.5
        return LIMITED if is_new else {"ending": "blocked", "cause_id": "0000000000bb"}

    monkeypatch.setenv("SIDECAR_DRIFT_PAGE", "cause")
    service = restarted(client.service)
    write_tasks(service.store, ago(days=4), ago(days=-2), 40, behave, agent="pay")
    (incident,) = evaluate(service)
    assert incident.sentence.startswith('pay agent: new cause "charge_card: rate limited (429)" in')
    assert (incident.severity, incident.metric) == ("page", "cause:0000000000aa")
    assert incident.command.endswith("--cause 0000000000aa")
    listed = client.call(list_tasks, TasksRequest(agent=["pay"], cause=["0000000000aa"])).rows
    assert set() < set(incident.example_task_ids) <= {row.task_id for row in listed}
    assert service.part(Evaluator).evaluate(NOW + timedelta(minutes=1)) == []
    (later,) = evaluate(service, NOW + timedelta(hours=36))
    assert (later.incident_id, later.resolution) == (incident.incident_id, "recovered")
