"""Tasks of one conversation share stored messages, and yet expire and are erased one by one."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from governance.core.transcripts import read_transcripts
from governance.features.lifecycle.operations import (
    ExportRequest,
    ForgetRequest,
    RestoreRequest,
    export_records,
    forget_subject,
    restore_records,
)
from governance.features.lifecycle.retention import RetentionSettings, apply_retention
from governance.features.lifecycle.unused_parts import delete_unused_parts
from governance.features.tasks.operations import TaskRequest, show_task
from governance.ingestion.spool import drain
from sidecar.delivery import sent_parts
from sidecar.delivery.spool import Spool
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Role, Step, ToolSpec, Transcript
from tests.support.store import NOON


def turn(number, subject="ada", time=NOON, first=0):
    """The task of one turn, with the history from turn `first` as a client would repeat it."""
    steps = [Step(Role.SYSTEM, "Be brief. " * 500)]
    for each in range(first, number + 1):
        steps += [Step(Role.USER, f"question-{each}?"), Step(Role.ASSISTANT, f"answer-{each}.")]
    steps[-1].model, steps[-1].output_tokens = "m", 5
    transcript = Transcript(steps, len(steps) - 2, [ToolSpec("look")])
    origin = Origin("proxy", subject=subject)
    return CapturedTask(f"{subject} {number}", "one", transcript, origin, time)


@pytest.fixture
def recorder():
    return Recorder(Settings.load(), SignalSettings(), b"key")


def record(spool, recorder, *tasks):
    for task in tasks:
        spool.append(recorder.stop(task, keep_all=True).items)


def assert_whole(client, *tasks):
    drain(client.service)
    found = read_transcripts(client.service.store, [task.id for task in tasks])
    assert found.whole == {task.id: task.transcript for task in tasks}


def stored(client):
    return "".join(client.every_row(export_records, ExportRequest(stream="content")))


def test_a_message_is_stored_once_and_goes_with_the_last_task_that_has_it(client, recorder):
    store, spool = client.service.store, client.service.spool
    tasks = [turn(number) for number in range(1, 60)] + [turn(60, first=20)]
    record(spool, recorder, *tasks)
    rows = [json.loads(each.payload) for each in spool.read() if each.topic == "content"]
    assert [json.dumps(rows).count(text) for text in ("question-3?", "answer-3.")] == [1, 1]
    assert any("parts" in row["body"] for row in rows), "some parts are named through a list"
    spool.trim(spool.last_position())

    # All but the last two arrived so long ago that they expire, and so did their parts.
    apply_retention(store, RetentionSettings(content_days=10))
    now = datetime.now(UTC)
    ages = {tasks[-2].id: 9, tasks[-1].id: 1}
    arrived = (now - timedelta(days=ages.get(row["owner_id"], 11)) for row in rows)
    store.insert_rows(
        "content",
        [{"raw": json.dumps(r), "ingested_at": at} for r, at in zip(rows, arrived, strict=True)],
    )
    store.command("OPTIMIZE TABLE content FINAL")
    delete_unused_parts(store)
    assert_whole(client, *tasks[-2:])
    assert read_transcripts(store, [tasks[0].id]).whole == {}

    apply_retention(store, RetentionSettings(content_days=8))
    store.command("OPTIMIZE TABLE content FINAL")
    delete_unused_parts(store)
    assert_whole(client, tasks[-1])
    assert "question-19?" not in stored(client)


def test_erasure_takes_one_subjects_parts_and_a_lost_part_is_noticed(client):
    recorder = Recorder.load(client.service.settings)
    store, spool = client.service.store, client.service.spool
    record(spool, recorder, turn(1), turn(2), turn(1, "ben"), turn(2, "ben"))
    drain(client.service)
    backup = list(client.every_row(export_records, ExportRequest(stream="content")))
    client.call(forget_subject, ForgetRequest(subject="ada"))
    client.call(restore_records, RestoreRequest(stream="content", records=backup))
    assert stored(client).count("question-1?") == 1
    assert_whole(client, turn(1, "ben"), turn(2, "ben"))

    # What the subject says afterwards is new data, with the history that it repeats.
    later = turn(4, time=datetime.now(UTC) + timedelta(seconds=1))
    record(spool, recorder, turn(3), later)
    assert_whole(client, later)

    lost = "ALTER TABLE content DELETE WHERE raw LIKE '%question-2?%' SETTINGS mutations_sync = 1"
    store.command(lost)
    shown = client.call(show_task, TaskRequest(task_id="ben 2"))
    assert (shown.transcript, shown.is_incomplete) == (None, True)
    client.call(restore_records, RestoreRequest(stream="content", records=backup))
    assert_whole(client, turn(2, "ben"))


def sends_history(spool, content):
    spool.trim(spool.last_position())
    spool.append([content])
    return any(b"question-0?" in each.payload for each in spool.read())


def test_parts_are_sent_again_whenever_they_may_be_gone(recorder, data_dir, monkeypatch):
    def content(number, subject=None, held=False):
        return recorder.content(turn(number), NOON, subject, held=held)

    spool = Spool(data_dir)
    assert [sends_history(spool, content(n, held=True)) for n in (1, 2)] == [True, False]
    assert [sends_history(spool, content(n)) for n in (3, 4)] == [True, False]
    spool.count({"dropped_content_spool_full": 1})
    assert [sends_history(spool, content(n)) for n in (5, 6)] == [True, False]

    with monkeypatch.context() as patch:
        patch.setattr(spool, "limit_bytes", lambda: 3 * spool.used_bytes())
        assert not sends_history(spool, content(1, "ben", held=True))
    assert sends_history(spool, content(2, "ben", held=True))

    monkeypatch.setattr(sent_parts, "RESEND_SECONDS", 0)
    assert sends_history(spool, content(7))
    spool.close()


def test_behind_kafka_a_subjects_kept_transcript_counts_on_nothing(recorder):
    """No news of an erasure comes back through Kafka."""
    sent = sent_parts.SentParts(hears_of_erasures=False)
    spool = Spool(Settings.load().spool_dir)
    contents = [recorder.content(turn(number), NOON, "ada") for number in (1, 2)]
    records = sent.records(spool._db, contents)
    assert sum("question-0?" in each.model_dump_json() for each in records) == 2
    spool.close()
