"""Several processes on one ClickHouse server: migrating, electing a writer, and consuming."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from governance.core.decisions import Draft
from governance.core.decisions.writer import first_fork
from governance.core.erasure import SubjectForgotten
from governance.core.errors import NotFoundError, ReadOnlyError
from governance.core.operation import PagedRequest
from governance.core.service import open_service
from governance.core.store import StoreError
from governance.core.store.lease import Lease
from governance.core.store.migrate import migrations, with_replicated_engine
from governance.core.store.remote import create_database, remote_store
from governance.core.store.settings import ClickHouseSettings
from governance.features.dead_letters.operations import (
    Selection,
    discard_dead_letters,
    list_dead_letters,
    retry_dead_letters,
)
from governance.features.lifecycle.rebuild import rebuild
from governance.features.tokens.operations import NewTokenRequest, create_token
from governance.ingestion.abandonment import Sweeper
from governance.ingestion.ingest import Delivery, ingest, insert_events
from governance.ingestion.lag import ConsumerLag
from governance.ingestion.spool import drain
from governance.interfaces.client import LocalClient, connect
from governance.interfaces.doctor.connections import run_checks
from sidecar.delivery.kafka.cluster import Position
from sidecar.events import Content, ModelCall, new_event
from sidecar.settings import Settings
from tests.support.store import NOON, stop_event

HALF_AN_HOUR = timedelta(minutes=30)


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


@pytest.fixture
def client(database, configure, data_dir):
    configure(database)
    with connect(Settings(data_dir=data_dir)) as opened:
        yield opened
        for table in (
            "events",
            "call_rows",
            "task_rows",
            "sweeps",
            "dead_letters",
            "decision_rows",
        ):
            opened.service.store.command(f"TRUNCATE TABLE {table}")


def issue(client, name):
    return client.call(create_token, NewTokenRequest(name=name, role="viewer"))


def call(task_id, time, **fields):
    labels = {"task_id": task_id, "conversation_id": task_id, "agent": "a", "via": "proxy"}
    return new_event(ModelCall(**labels, step=1, **fields), time, task_id, time)


def test_instances_can_migrate_at_once(database, configure):
    configure(database)

    def start(n):
        with closing(remote_store(ClickHouseSettings.load())) as store:
            insert_events(store, [stop_event(f"early-{n}")])
            return store.value(f"SELECT count() FROM tasks WHERE task_id = 'early-{n}'")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(start, range(4))) == [1] * 4


def test_replication_rewrites_every_engine():
    statements = [sql for _, each in migrations().values() for sql in each if "MergeTree" in sql]
    rewritten = [with_replicated_engine(sql) for sql in statements]
    assert all(sql.count("MergeTree") == sql.count("ENGINE = Replicated") for sql in rewritten)
    assert any("ReplicatedReplacingMergeTree(revision)" in sql for sql in rewritten)
    settings = ClickHouseSettings(url="http://server/fleet", replicated=True, cluster="main")
    assert "`fleet` ON CLUSTER 'main' ENGINE = Replicated(" in create_database(settings)


def test_of_many_that_claim_at_once_no_two_win(client):
    leases = [Lease(client.service.store, f"writer-{n}", "here") for n in range(4)]
    with ThreadPoolExecutor(len(leases)) as pool:
        for _ in range(4):
            assert list(pool.map(Lease.claim, leases)).count(None) <= 1
            for lease in leases:
                lease.release()


def test_a_second_writer_is_refused_until_the_first_has_gone(client, tmp_path, monkeypatch):
    monkeypatch.setenv("SIDECAR_API_AUDIT_KEY", "one-key-for-both-writers")
    with open_service(Settings(data_dir=tmp_path / "first")) as first:
        issue(LocalClient(first), "one")
        with pytest.raises(ReadOnlyError, match="writes the decisions"):
            issue(client, "two")
    issue(client, "two")
    assert client.service.decisions.head()[0] == 2
    assert first_fork(client.service.store) is None


def test_a_command_with_another_audit_key_signs_nothing(client, tmp_path):
    with open_service(Settings(data_dir=tmp_path / "first")) as first:
        issue(LocalClient(first), "one")
    with pytest.raises(ReadOnlyError, match="SIDECAR_API_AUDIT_KEY"):
        issue(client, "two")


def test_doctor_finds_a_fork_and_a_wrong_password(client, monkeypatch):
    issue(client, "one")
    store = client.service.store
    rival = json.loads(store.value("SELECT raw FROM decision_rows")) | {"id": "x", "digest": "x"}
    store.insert_raw("decision_rows", [json.dumps(rival).encode()])
    assert [check.check for check in run_checks() if check.status == "failed"] == ["audit"]

    settings = ClickHouseSettings.load()
    monkeypatch.setenv("SIDECAR_CLICKHOUSE_URL", settings.address.replace("//", "//sidecar:hush@"))
    [failure] = [check for check in run_checks() if check.status == "failed"]
    assert "SIDECAR_CLICKHOUSE_PASSWORD" in failure.fix
    assert "hush" not in failure.detail


def test_a_dead_letter_is_retried_once_it_can_be_read(client, monkeypatch):
    store, good = client.service.store, stop_event("retried").model_dump_json().encode()
    with monkeypatch.context() as older_version:
        older_version.setattr("governance.ingestion.ingest._LATEST", NOON)
        ingest(
            store, [Delivery("events", good, "topic:0:1"), Delivery("events", b"{", "topic:0:2")]
        )
    handled = client.call(retry_dead_letters, Selection(ids=None))
    [left] = client.call(list_dead_letters, PagedRequest()).rows
    assert (handled.removed, handled.remaining, left.origin) == (1, 1, "topic:0:2")
    assert store.value("SELECT count() FROM tasks WHERE task_id = 'retried'") == 1
    assert client.call(discard_dead_letters, Selection(ids=[left.id])).removed == 1
    with pytest.raises(NotFoundError):
        client.call(retry_dead_letters, Selection(ids=[left.id]))


def test_a_row_that_only_the_engine_refuses_is_set_aside(client):
    payloads = [stop_event(f"row-{n}").model_dump_json().encode() for n in range(5)]
    # The validator reads the last of two keys, and the engine the first.
    payloads[3] = b'{"time":"never",' + payloads[3][1:]
    outcomes = ingest(client.service.store, [Delivery("events", each, "") for each in payloads])
    assert outcomes == {"stored": 4, "dead_letter": 1}


def test_an_outage_makes_no_dead_letter():
    def refuse(table, rows):
        raise StoreError("Code: 241. Memory limit exceeded")

    store = SimpleNamespace(insert_raw=refuse, insert_rows=pytest.fail)
    with pytest.raises(StoreError):
        ingest(store, [Delivery("events", stop_event("a").model_dump_json().encode(), "")])


def test_without_content_the_consumer_stores_none(client):
    note = Content(id="a", kind="note", owner_id="a", time=NOON, body={}).model_dump_json().encode()
    deliveries = [Delivery("content", note, ""), Delivery("content", b"broken text", "")]
    assert ingest(client.service.store, deliveries, keep_content=False) == {"content_not_kept": 2}
    assert client.service.store.value("SELECT count() FROM content") == 0


def test_content_in_flight_does_not_outlive_a_forget(client, monkeypatch):
    store, insert = client.service.store, client.service.store.insert_raw
    note = Content(id="a", kind="note", owner_id="a", subject="hash", time=NOON, body={})

    def forget_and_insert(table, rows):
        if table == "content":
            draft = Draft(SubjectForgotten(subject="hash"), "subject:hash")
            client.service.decisions.append([draft], "admin")
        insert(table, rows)

    monkeypatch.setattr(store, "insert_raw", forget_and_insert)
    ingest(store, [Delivery("content", note.model_dump_json().encode(), "")])
    assert store.value("SELECT count() FROM content") == 0


def test_a_command_without_the_setting_takes_nothing_from_the_shipper(client):
    service = client.service
    service.spool.append([stop_event("shipped")])
    (service.settings.spool_dir / "bound-for-kafka").touch()
    drain(service)
    service.is_serving = True
    with service.spool.shipper_lock():
        drain(service)
    assert service.spool.backlog() == 1
    drain(service)
    assert service.spool.backlog() == 0


def test_the_horizon_waits_for_consumers_and_for_backlogs(client):
    store, now = client.service.store, datetime.now(UTC).replace(microsecond=0)
    progress = ConsumerLag(SimpleNamespace(topics=["events"]))

    def horizon(seconds_ago, committed, end):
        progress.note(
            now - timedelta(seconds=seconds_ago), {("events", 0): Position(committed, end)}
        )
        return progress.horizon(store, HALF_AN_HOUR)

    assert horizon(100, committed=0, end=0) is None, "shippers may still be reconnecting"
    assert horizon(60, committed=0, end=50) is None
    assert horizon(40, committed=49, end=90) is None
    assert horizon(20, committed=50, end=130) == now - timedelta(seconds=60)
    assert horizon(10, committed=130, end=130) == now - timedelta(seconds=10)
    insert_events(store, [call("backlog", now - timedelta(hours=2), awaits="request")])
    assert horizon(0, committed=131, end=131) == now - timedelta(hours=2)


def test_sweeps_follow_calls_that_arrive_out_of_order(client):
    store, now = client.service.store, datetime.now(UTC).replace(microsecond=0)
    long_ago = now - timedelta(hours=3)

    def abandoned(*arriving):
        insert_events(store, arriving)
        sweeper.run(now)
        return {row["task_id"] for row in store.rows("SELECT task_id FROM tasks")}

    sweeper = Sweeper(store, HALF_AN_HOUR)
    assert abandoned(call("fresh", now, awaits="a")) == set()
    assert abandoned(call("b", long_ago, awaits="b"), call("c", long_ago, awaits="c")) == {"b", "c"}
    assert abandoned(call("elsewhere", long_ago + timedelta(seconds=1), continues="b")) == {"c"}
    sweeper, now = Sweeper(store, HALF_AN_HOUR), now + timedelta(days=9)
    assert abandoned() == {"c", "fresh"}


def test_lists_longer_than_a_server_takes_in_one_parameter(client):
    store, ids = client.service.store, [f"{n:064}" for n in range(3000)] + ["é'\\" * 9]
    assert len(store.rows_among("SELECT arrayJoin({among:Array(String)})", ids)) == len(ids)
    found = "SELECT count() FROM (SELECT arrayJoin({ids:Array(String)}) AS id)"
    assert store.value(found + " WHERE id IN {ids:Array(String)}", ids=ids) == len(ids)


@pytest.mark.parametrize("engine", ["ReplacingMergeTree", "SharedReplacingMergeTree"])
def test_inserts_are_at_once_and_shared_tables_are_read_in_order(
    database, configure, monkeypatch, engine
):
    configure(database)
    monkeypatch.setattr("governance.core.store.remote.table_engine", lambda store: engine)
    with closing(remote_store(ClickHouseSettings.load())) as store:
        assert not store.value("SELECT getSetting('async_insert')")
        in_order = store.value("SELECT getSetting('select_sequential_consistency')")
    assert in_order == engine.startswith("Shared")


def test_rebuild_changes_nothing_where_another_replica_got_the_draft(client, monkeypatch):
    store = client.service.store
    insert_events(store, [call("a", NOON)])
    monkeypatch.setattr("governance.features.lifecycle.rebuild._fill", lambda *_: None)
    with pytest.raises(StoreError, match=r"call_rows wasn't rebuilt.*one replica"):
        rebuild(store)
    assert store.value("SELECT count() FROM calls") == 1
