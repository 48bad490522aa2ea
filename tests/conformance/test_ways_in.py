"""Each scenario gives the same records through every way in."""

from functools import cache

import pytest

from tests.conformance.scenarios import SCENARIOS
from tests.conformance.ways_in import WAYS_IN
from tests.frameworks.script import verdict

COMPARED = (
    *("kind", "calls", "tool_calls", "tool_errors", "turn", "context_tokens", "effective_actions"),
    *(
        "agent",
        "release",
        "ending",
        "refusal",
        "stop_reason",
        "evidence_status",
        "uncertain",
        "review_rules",
    ),
)


@pytest.fixture(scope="module")
def events_by(tmp_path_factory):
    return cache(lambda way: WAYS_IN[way](tmp_path_factory.mktemp(way)))


def records_of(events, scenario):
    """The records that a store would show: each stop's last revision, unless that retracts it."""
    latest = {}
    stops = [event for event in events if event.get("type") in ("task_stop", "task_retracted")]
    for event in sorted(stops, key=lambda event: event["body"]["revision"]):
        latest[event["body"]["task_id"], event["body"]["stopped_at"]] = event["body"]
    standing = [body for body in latest.values() if "agent" in body]
    own = {body["task_id"] for body in standing if body["agent"] == scenario}
    records = [body for body in standing if own & {body["task_id"], body["parent_task_id"]}]
    order = ("kind", "turn", "ending", "agent")
    return sorted(records, key=lambda record: [record[key] for key in order])


def compared(record):
    findings = sorted(finding["kind"] for finding in record["findings"])
    return {field: record[field] for field in COMPARED} | {"findings": findings}


def parents(records):
    places = {record["task_id"]: place for place, record in enumerate(records)}
    return [places.get(record["parent_task_id"]) for record in records]


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("way", WAYS_IN)
def test_every_way_in_gives_the_same_records(events_by, way, scenario):
    expected, events = SCENARIOS[scenario], events_by(way)
    records, by_proxy = records_of(events, scenario), records_of(events_by("proxy"), scenario)

    counts = [(record["kind"], record["calls"], record["tool_calls"]) for record in records]
    assert sorted(counts) == sorted(expected.tasks)
    if expected.is_partial:
        [record] = records
        assert record["uncertain"]
        assert record["evidence_status"] != "unverified"
        assert not record["findings"]
    if expected.verdicts:
        names = [record["agent"] if record["kind"] == "subagent" else None for record in records]
        assert dict(zip(names, map(verdict, records), strict=True)) == expected.verdicts
    assert list(map(compared, records)) == list(map(compared, by_proxy))

    # A trace or a task context may know of a link that the proxy can't see.
    for parent, parent_by_proxy in zip(parents(records), parents(by_proxy), strict=True):
        assert parent_by_proxy in (None, parent)
    if len({record["conversation_id"] for record in by_proxy}) == 1:
        assert len({record["conversation_id"] for record in records}) == 1

    # A call that is left under a task without a record would later count as abandoned.
    calls = {event["id"]: event["body"] for event in events if event.get("type") == "model_call"}
    called = {body["task_id"] for body in calls.values() if body["agent"] == scenario}
    assert called == {record["task_id"] for record in records if record["agent"] == scenario}


@pytest.mark.parametrize("way", WAYS_IN)
def test_no_worker_outlives_a_retracted_stop_and_no_call_counts_twice(events_by, way):
    events = events_by(way)
    standing = {r["task_id"] for name in SCENARIOS for r in records_of(events, name)}
    last = {}
    for event in sorted(events, key=lambda event: event["body"].get("revision", 0)):
        if event.get("type") in ("task_stop", "task_retracted"):
            last[event["body"]["task_id"], event["body"]["stopped_at"]] = event["type"]
    stops = [task_id for (task_id, _), kind in last.items() if kind == "task_stop"]
    assert sorted(stops) == sorted(standing)

    tasks = {record["task_id"] for record in records_of(events, "handoff_with_the_history")}
    calls = [event for event in events if event.get("type") == "model_call"]
    assert len({call["id"] for call in calls if call["body"]["task_id"] in tasks}) == 3
