import json
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from governance.core.operation import Request
from governance.features.lifecycle.operations import (
    ExportRequest,
    ForgetRequest,
    RestoreRequest,
    export_records,
    forget_subject,
    rebuild_tables,
    restore_records,
)
from governance.features.lifecycle.retention import RetentionSettings, apply_retention
from governance.features.tasks.operations import TaskRequest, list_rates, show_task
from governance.features.tasks.rates import RatesRequest
from governance.ingestion.ingest import Delivery, ingest
from governance.ingestion.spool import drain
from governance.interfaces.cli.commands import export, restore
from sidecar.events import Content, TaskRetracted, new_event
from sidecar.recording import Recorder
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Role, Step, Transcript
from tests.support.store import NOON, local_client, stop_event

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_FRAME = bytes.fromhex("28b52ffd")


def items_of(client, subject, text, time=NOON):
    steps = [Step(Role.USER, text), Step(Role.ASSISTANT, "Done.")]
    task = CapturedTask(text, text, Transcript(steps), Origin("proxy", subject=subject), time)
    return Recorder.load(client.service.settings).whole_task(task, keep_all=True).items


def on_disk(folder):
    """Every byte under a folder, and what its compressed blocks hold."""
    found = []
    for path in folder.rglob("*"):
        with suppress(OSError):  # The engine removes files as it works.
            data = path.read_bytes()
            found.append(data)
            for block in data.split(ZSTD_FRAME)[1:]:
                with suppress(zstd.ZstdError):
                    found.append(zstd.ZstdDecompressor().decompress(ZSTD_FRAME + block))
    return b"".join(found)


def said(client, subject, task_id, words, time=NOON):
    items = items_of(client, subject, task_id, time)
    [content] = [item for item in items if isinstance(item, Content)]
    content.body["steps"][0]["text"] = words
    return items, content


def test_forgetting_reaches_the_disk_and_survives_redelivery_and_rebuild(client, data_dir):
    spool, store = client.service.spool, client.service.store
    ada, content = said(client, "ada", "one", "my quince allergy")
    spool.append([*ada, *said(client, "ben", "two", "my walnut allergy")[0]])
    drain(client.service)
    ingest(store, [Delivery("content", content.model_dump_json().encode()[:-1], "test")])
    assert b"my quince allergy" in on_disk(data_dir / "private")

    done = client.call(forget_subject, ForgetRequest(subject="ada"))
    assert (done.tasks, done.content, done.dead_letters, done.is_off_disk) == (1, 1, 1, True)
    everything = on_disk(data_dir)
    assert b"quince" not in everything
    assert b"my walnut allergy" in everything
    assert store.value("SELECT count() FROM dead_letters") == 0

    spool.append(ada)
    client.call(rebuild_tables, Request())
    assert client.call(show_task, TaskRequest(task_id="one")).transcript is None
    spool.append(items_of(client, "ada", "three", datetime.now(UTC) + timedelta(seconds=1)))
    assert client.call(show_task, TaskRequest(task_id="three")).transcript is not None


def test_erasure_holds_for_records_that_are_dated_in_the_future(client):
    service, soon = client.service, datetime.now(UTC) + timedelta(minutes=2)

    def restore(*records):
        client.call(restore_records, RestoreRequest(stream="content", records=list(records)))
        return {row["owner_id"] for row in service.store.rows("SELECT owner_id FROM content")}

    stored, content = said(client, "ada", "stored", "quince", soon)
    service.spool.append(stored)
    exported = list(client.every_row(export_records, ExportRequest(stream="content")))
    service.spool.append([said(client, "ada", "on its way", "quince", soon + timedelta(0, 1))[1]])
    [on_its_way] = service.spool.read()
    service.spool.trim(on_its_way.position)
    client.call(forget_subject, ForgetRequest(subject="ada"))

    # As 0.1.0 wrote them: one that this store had, and one that it never saw.
    unseen = said(client, "ada", "unseen", "quince", soon + timedelta(hours=8))[1]
    old = [each.model_dump_json(exclude={"recorded_at"}) for each in (content, unseen)]
    service.spool.append(stored)
    assert restore(*exported, on_its_way.payload.decode(), *old) == set()
    for name, time in ("new", datetime.now(UTC)), ("new, in local time", unseen.time):
        service.spool.append(items_of(client, "ada", name, time))
    assert restore() == {"new", "new, in local time"}


def fill(client):
    months = [NOON - timedelta(days=20 * n) for n in range(6)]
    stops = [stop_event(f"t{n}", stopped_at=t, ending="refused") for n, t in enumerate(months)]
    retraction = new_event(TaskRetracted(task_id="t0", stopped_at=NOON, revision=2), NOON, "t0")
    for _ in range(2):
        client.service.spool.append([*stops, retraction, *items_of(client, "ada", "één")])
        drain(client.service)
    client.call(forget_subject, ForgetRequest(subject="ben"))


def rates(client):
    return client.call(list_rates, RatesRequest(by=["time"], interval="1d")).rows


def test_rebuild_restores_damaged_tables_and_rates_are_identical(client):
    fill(client)
    before = rates(client)
    client.service.store.command("ALTER TABLE task_rows DROP PARTITION ID '202602'")
    client.service.store.insert_rows("task_rows", [{"task_id": "x", "kind": "main", "dated": True}])
    assert rates(client) != before
    assert client.call(rebuild_tables, Request()).rows["task_rows"] == 7
    assert rates(client) == before


@pytest.mark.parametrize("file_format", ["jsonl", "parquet"])
def test_an_export_restores_into_another_store(data_dir, tmp_path, monkeypatch, file_format):
    def contents(client):
        requests = (ExportRequest(stream=s, limit=2) for s in ("events", "content", "decisions"))
        return [list(client.every_row(export_records, each)) for each in requests], rates(client)

    with local_client(data_dir) as client:
        fill(client)
        before = contents(client)
    assert [len(records) for records in before[0]] == [9, 1, 1]
    run = CliRunner().invoke
    assert run(export.app, ["backup", "--format", file_format]).exit_code == 0

    monkeypatch.setenv("SIDECAR_DATA_DIR", str(tmp_path / "new"))
    assert "signed with another key" in str(run(restore.app, ["backup"]).exception)
    monkeypatch.setenv("SIDECAR_API_AUDIT_KEY", (data_dir / "private/audit.key").read_text())
    assert [run(restore.app, ["backup"]).exit_code for _ in range(2)] == [0, 0]
    with local_client(tmp_path / "new") as client:
        assert contents(client) == before


def test_restore_names_a_broken_line_and_takes_the_rest(tmp_path):
    good = stop_event("a").model_dump_json()
    (tmp_path / "events.jsonl").write_text(f"\ufeff{good}\r\n\r\n{good[:-9]}\r\n")
    result = CliRunner().invoke(restore.app, ["."])
    assert result.exit_code == 2
    assert "events.jsonl, line 3: Invalid JSON" in result.stderr
    assert "1 records" in result.stdout


def test_content_expires_before_events_and_both_from_their_arrival(client):
    store = client.service.store
    apply_retention(store, RetentionSettings(events_days=100, content_days=10))
    for age in (1, 50, 200):
        arrived = datetime.now(UTC) - timedelta(days=age)
        for item in items_of(client, None, f"aged {age}", NOON.replace(year=2020)):
            row = {"raw": item.model_dump_json(), "ingested_at": arrived}
            store.insert_rows("content" if isinstance(item, Content) else "events", [row])
    for table in ("content", "events", "task_rows"):
        store.command(f"OPTIMIZE TABLE {table} FINAL")
    assert [json.loads(r["raw"])["owner_id"] for r in store.rows("FROM content SELECT raw")] == [
        "aged 1"
    ]
    assert sorted(r["task_id"] for r in store.rows("SELECT * FROM tasks")) == ["aged 1", "aged 50"]
    assert store.value("SELECT uniqExact(task_id) FROM events") == 2
