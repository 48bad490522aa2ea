import json
from datetime import timedelta

import jsonschema
import pytest

from governance.core.decisions import Draft
from governance.core.erasure import SubjectForgotten
from governance.core.errors import ConflictError
from governance.core.store.migrate import migrate
from governance.features.tasks.operations import TasksRequest, list_tasks
from governance.ingestion.ingest import Delivery, ingest
from governance.ingestion.spool import drain
from sidecar.errors import InputError
from sidecar.events import TaskRecord, TaskRetracted, new_event
from sidecar.events.schema import event_schema
from tests.support.store import NOON, stop_event


def stored(client, **filters):
    return list(client.every_row(list_tasks, TasksRequest(**filters)))


def test_every_field_of_a_record_reads_back_and_fits_the_schema(client):
    event = stop_event(
        "a",
        agent="it's \\ 名前 {x:String}",
        ending="blocked",
        stop_reason="policy",
        context_tokens=0,
        findings=[{"kind": "loop", "step": 3}],
        approaches=[{"approach": 1, "state": "dropped", "step": 2}],
        signal_versions={"ending": 2},
        review_rules=["loop"],
        keep_probability=0.1,
        cause_id="0123456789ab",
        cause_kind="tool_error",
        cause_detail="rate_limited",
        cause_tool="charge_card",
        stopped_at=NOON + timedelta(milliseconds=123),
    )
    client.service.spool.append([event])
    (row,) = stored(client, agent=[event.body.agent])
    assert row.model_dump(include=set(TaskRecord.model_fields)) == event.body.model_dump()
    columns = client.service.store.rows("SELECT * FROM tasks")[0]
    assert columns.keys() - {"ingested_at"} == TaskRecord.model_fields.keys()
    jsonschema.validate(json.loads(event.model_dump_json()), event_schema())


def test_redelivery_corrections_and_retractions_count_once_in_any_order(client):
    corrected = stop_event("a", ending="refused", revision=2)
    retraction = new_event(TaskRetracted(task_id="b", stopped_at=NOON, revision=2), NOON, "b")
    for batch in ([corrected, retraction], [stop_event(n) for n in "abc"], [stop_event("c")]):
        client.service.spool.append(batch)
        drain(client.service)
    assert [(task.task_id, task.ending) for task in stored(client, limit=1)] == [
        ("c", "completed"),
        ("a", "refused"),
    ]


def test_bad_records_become_dead_letters_and_the_rest_go_in(client):
    good = json.loads(stop_event("a").model_dump_json())
    bad = [
        good | {"time": None},
        good | {"time": "9999-01-01T00:00:00Z", "type": "later"},
        good | {"body": good["body"] | {"ending": "bored"}},
        good | {"type": "decision.case_closed"},
    ]
    newer = good | {"id": "n", "version": 2, "body": {"shape": "new"}}
    payloads = [b"\xff{", *(json.dumps(each, indent=1).encode() for each in [*bad, good, newer])]
    store = client.service.store
    ingest(store, [Delivery("events", payload, "test") for payload in payloads])
    assert [task.task_id for task in stored(client)] == ["a"]
    assert store.value("SELECT count() FROM dead_letters") == 5
    assert json.loads(store.value("SELECT raw FROM events WHERE version = 2")) == newer


def test_old_logs_may_span_any_number_of_months(client):
    months = [NOON - timedelta(days=31 * month) for month in range(101)]
    client.service.spool.append([stop_event(str(time), stopped_at=time) for time in months])
    assert len(stored(client)) == 101


def test_migrations_can_run_again_and_refuse_a_newer_store(client):
    store = client.service.store
    client.service.spool.append([stop_event("a")])
    drain(client.service)
    store.command("TRUNCATE TABLE migrations")
    migrate(store)
    assert len(stored(client)) == 1
    store.insert_rows("migrations", [{"version": 999, "name": "future"}])
    with pytest.raises(InputError, match="Upgrade"):
        migrate(store)


def test_decisions_chain_and_a_stale_revision_stores_nothing(client):
    log, body = client.service.decisions, SubjectForgotten(subject="s")
    first, second = log.append([Draft(body, "a", 0), Draft(body, "a", 1)], "ana")
    with pytest.raises(ConflictError, match="revision 2"):
        log.append([Draft(body, "b"), Draft(body, "a", 1)], "ben")
    assert log.after(0) == log.about("a") == [first, second]
    assert (second.previous, log.head()) == (first.digest, (2, second.digest))
