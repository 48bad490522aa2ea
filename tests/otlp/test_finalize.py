"""Spans that come late, twice, out of order or never, and what stays on the disk meanwhile."""

import random
import sqlite3
from contextlib import closing

import pytest

from sidecar.errors import InputError
from sidecar.redaction import Redactor
from tests.otlp.rig import BLOCKED, Rig, bytes_on_disk, reading, spooled
from tests.otlp.spans import (
    Run,
    blocked_messages,
    each_call,
    genai,
    message_logs,
    no_content,
    result,
)
from tests.support.upstream import say, use

TIMEOUT = 1800
SECRET = "sk-" + "a1B2" * 8


def with_logs(run, messages):
    spans = run.calls(messages, no_content)
    calls = zip(spans, each_call(messages), strict=True)
    return spans, [message_logs(span, *call) for span, call in calls]


@pytest.mark.parametrize("rootless", [False, True])
@pytest.mark.parametrize("in_logs", [False, True])
def test_any_order_and_any_repeats_give_the_same_task(tmp_path, rootless, in_logs):
    run, messages = Run(rootless), blocked_messages()
    spans, logs = with_logs(run, messages) if in_logs else (run.calls(messages), [])
    records = []
    for seed in range(3):
        rig = Rig(tmp_path / str(seed))
        batches = [[span] for span in spans] + logs
        for batch in random.Random(seed).sample(batches * 2, 2 * len(batches)):
            rig.send(*batch)
        assert reading(rig.wait(TIMEOUT).task) == BLOCKED
        assert len({(call["id"], call["time"]) for call in rig.events("model_call")}) == 3
        records.append(rig.task | {"revision": None})
    assert records == records[:1] * 3


def test_a_repeat_adds_no_event_even_after_the_text_is_gone(rig):
    spans = Run().calls(blocked_messages())
    before = spooled(rig.send(*spans).data_dir)
    rig.wait(600).send(*spans)
    assert spooled(rig.data_dir) == before
    assert rig.engine.counters["otlp_duplicates"] == 3
    assert b"scones" not in bytes_on_disk(rig.data_dir)


@pytest.mark.parametrize("rootless", [False, True])
def test_a_late_tool_span_corrects_the_stop(rig, rootless):
    run, messages = Run(rootless), blocked_messages(outcome="")
    first = rig.send(*run.calls(messages)).task
    second = rig.send(run.tool(messages[4], error="denied")).task
    assert (first["tool_errors"], second["tool_errors"]) == (0, 1)
    assert (second["task_id"], second["stopped_at"]) == (first["task_id"], first["stopped_at"])
    assert second["revision"] > first["revision"]


def test_a_root_that_comes_after_the_text_is_gone_still_labels_the_task(rig):
    run = Run()
    rig.send(*run.calls(blocked_messages())).wait(600)
    labels = {"sidecar.category": "menu", "sidecar.release": "v7", "sidecar.subject": "guest-4711"}
    task = rig.send(run.span(labels, span_id=run.root)).task
    assert (reading(task), task["category"], task["release"]) == (BLOCKED, "menu", "v7")
    assert task["subject"] == Redactor(b"k" * 16).subject("guest-4711")
    assert b"guest-4711" not in bytes_on_disk(rig.data_dir)


@pytest.mark.parametrize("rootless", [False, True])
def test_an_unanswered_tool_request_is_abandoned_until_a_late_call_comes(rig, rootless):
    *early, last = Run(rootless).calls(blocked_messages())
    assert not rig.send(*early).wait(TIMEOUT - 5).tasks
    assert reading(rig.wait(5).task)[0::2] == ("abandoned", 2, 0)
    assert reading(rig.wait(600).send(last).task) == BLOCKED
    assert len(rig.events("task_retracted")) == 1
    assert len(rig.events("tool_result")) == 2


def test_a_task_that_waited_through_a_restart_is_unknown_and_a_later_one_abandoned(rig):
    rig.send(Run().calls(blocked_messages())[0]).crash()
    rig.send(Run().calls(blocked_messages())[0]).wait(TIMEOUT)
    assert sorted((task["ending"], task["cause_kind"]) for task in rig.tasks) == [
        ("abandoned", "abandoned"),
        ("unknown", None),
    ]


@pytest.mark.parametrize("rootless", [False, True])
def test_a_lost_call_doesnt_split_its_task(rig, rootless):
    first, _, last = Run(rootless).calls(blocked_messages())
    assert reading(rig.send(first).send(last).wait(TIMEOUT).task) == BLOCKED


@pytest.mark.parametrize("rootless", [False, True])
def test_identical_tasks_at_once_stay_apart(rig, rootless):
    runs, calls = [Run(rootless) for _ in range(5)], each_call(blocked_messages("call_1"))
    spans = [run.calls([*history, reply])[-1] for history, reply in calls for run in runs]
    for span in spans:
        rig.send(span)
    assert [reading(task) for task in rig.wait(TIMEOUT).tasks] == [BLOCKED] * 5


def test_logs_whose_span_never_comes_still_give_a_task(rig):
    spans, logs = with_logs(Run(), blocked_messages())
    assert not rig.send(*(record for batch in logs for record in batch)).tasks
    assert reading(rig.wait(60).task) == (*BLOCKED[:-1], None)
    assert reading(rig.send(*spans).task) == BLOCKED


@pytest.mark.parametrize("rootless", [False, True])
def test_a_retry_withdraws_the_failure_before_it(rig, rootless):
    run, messages = Run(rootless), blocked_messages()
    first, failed = run.calls(messages[:5])
    del failed.attributes[[a.key for a in failed.attributes].index("gen_ai.output.messages")]
    failed.status.code = 2
    assert rig.send(first, failed).task["ending"] == "failed"
    assert reading(rig.send(*run.calls(messages)[1:]).wait(TIMEOUT).task) == BLOCKED


def test_turns_of_one_conversation_are_tasks_of_their_own(rig):
    messages = [*blocked_messages(), {"role": "user", "content": "Thanks."}, say("You're welcome.")]
    rig.send(*Run().calls(messages)[:3]).wait(600).send(Run().calls(messages)[3])
    first, second = rig.tasks
    assert (reading(first), second["calls"], second["turn"]) == (BLOCKED, 1, 2)
    assert first["conversation_id"] == second["conversation_id"]


def test_a_crash_loses_nothing_acknowledged(rig):
    *early, last = Run().calls(blocked_messages())
    rig.stage(*early)
    rig.crash()
    rig.stage(last)
    rig.crash()
    assert reading(rig.task) == BLOCKED


def test_a_crash_between_the_two_commits_counts_nothing_twice(rig, monkeypatch):
    emit = rig.engine._publisher.emit

    def emit_and_die(items):
        emit(items)
        raise OSError

    monkeypatch.setattr(rig.engine._publisher, "emit", emit_and_die)
    with pytest.raises(OSError):
        rig.send(*Run().calls(blocked_messages()))
    rig.crash()
    first, second = rig.events("task_stop")
    assert first == second


def test_nothing_unredacted_is_staged(rig):
    signing_in = use("sign_in", password="plum-tart-77", note=f"key {SECRET}")
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 999}}
    messages = [
        {"role": "user", "content": [picture, {"type": "text", "text": "I am kim@example.com"}]},
        signing_in | {"reasoning": "a private thought"},
        result(signing_in, "plum-tart-77 was accepted"),
        use("open_menu"),
    ]
    spans, logs = with_logs(Run(), messages)
    rig.stage(*spans, resource={"service.name": "kim@example.com", "session.id": "table-nine"})
    for batch in logs:
        rig.stage(*batch)
    echo = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "plum-tart-77"}
    rig.stage(Run().span(echo))
    staged = bytes_on_disk(rig.data_dir)
    assert b"was accepted" in staged
    for private in ("plum-tart", SECRET, "kim@", "QUJD", "private thought", "table-nine"):
        assert private.encode() not in staged


def test_signals_read_the_original(rig, monkeypatch):
    seen, recorder = [], rig.engine._recorder
    stop = recorder.stop
    monkeypatch.setattr(recorder, "stop", lambda *given: seen.extend(given) or stop(*given))
    rig.send(*Run().calls(blocked_messages(ask="Tell kim@example.com.")))
    assert seen[0].transcript.steps[1].text == "Tell kim@example.com."


def test_text_leaves_the_disk_a_minute_after_its_task_is_recorded(rig):
    rig.send(*Run().calls(blocked_messages()))
    assert b"scones" in bytes_on_disk(rig.wait(58).data_dir)
    assert b"scones" not in bytes_on_disk(rig.wait(3).data_dir)


def test_without_keep_content_no_text_outlives_assembly(data_dir):
    rig = Rig(data_dir, keep_content=False)
    first, second, last = Run().calls(blocked_messages())
    assert reading(rig.send(second, last).task) == BLOCKED
    # With the space, since a record names the tool `save_menu` as its cause.
    assert b" menu" not in bytes_on_disk(data_dir)
    assert reading(rig.send(first).wait(TIMEOUT).task) == BLOCKED
    assert b" menu" not in bytes_on_disk(data_dir)


def test_closing_records_what_has_stopped_and_keeps_only_running_text(rig):
    rig.stage(*Run().calls(blocked_messages(ask="Add leeks.")))
    rig.stage(*Run().calls(blocked_messages(ask="Add beets."))[:1])
    rig.engine.close(rig.now)
    assert reading(rig.task) == BLOCKED
    assert b"leeks" not in bytes_on_disk(rig.data_dir)
    assert b"beets" in bytes_on_disk(rig.data_dir)


def test_everything_is_forgotten_in_the_end(rig):
    run = Run()
    rig.send(*run.calls(blocked_messages()), Run().span({}), *Run().calls(blocked_messages())[:1])
    rig.wait(TIMEOUT).wait(3700)
    with closing(sqlite3.connect(rig.data_dir / "spool" / "otlp.db")) as db:
        for table in ("traces", "pieces", "texts", "loose_ends", "stops"):
            assert not db.execute(f"SELECT * FROM {table}").fetchall()


def test_a_newer_staging_file_is_left_alone(rig):
    with closing(sqlite3.connect(rig.data_dir / "spool" / "otlp.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer version"):
        Rig(rig.data_dir)


@pytest.mark.parametrize(("tokens", "is_lost"), [(2, False), (12, True)])
def test_a_reply_that_cost_tokens_but_holds_no_words_is_unknown(rig, tokens, is_lost):
    attributes = genai(blocked_messages()[:2], say("")) | {"gen_ai.usage.output_tokens": tokens}
    task = rig.send(Run().span(attributes)).task
    assert [each["kind"] for each in task["findings"]] == ([] if is_lost else ["premature_stop"])
    assert task["ending"] == "unknown" or not is_lost


def test_a_history_that_lost_its_beginning_accuses_nobody(rig):
    *history, reply = blocked_messages(outcome="Saved a draft.")
    task = rig.send(Run().span(genai(history[2:4], reply))).task
    assert (task["ending"], task["evidence_status"]) == ("blocked", "unknown")
    assert (task["uncertain"], task["findings"]) == (True, [])


@pytest.mark.parametrize(("subject", "calls"), [("ann", [2]), ("bo", [1])])
def test_a_handoff_across_traces_stays_within_one_subject(rig, subject, calls):
    run, asked = Run(rootless=True), {"role": "user", "content": "Add soup to the menu."}
    prompts = [{"role": "system", "content": text} for text in ("You route.", "You cook.")]
    first = genai([prompts[0], asked], use("transfer_to_chef")) | {"user.id": "ann"}
    second = genai([prompts[1], asked], say("It is added.")) | {"user.id": subject}
    tasks = rig.send(run.span(first), run.span(second)).tasks
    assert [task["calls"] for task in tasks if task["kind"] == "main"] == calls
