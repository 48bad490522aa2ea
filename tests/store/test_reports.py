"""Reports by the user's own ids, and the transcripts that are held for them."""

import json
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from governance.core.errors import NotFoundError
from governance.core.operation import Request
from governance.features.cases.operations import list_cases
from governance.features.cases.queue import CasesRequest
from governance.features.experiments.traffic import SampleRequest, draw_sample
from governance.features.lifecycle.operations import ForgetRequest, forget_subject, rebuild_tables
from governance.features.lifecycle.retention import RetentionSettings, apply_retention
from governance.features.tasks import operations
from governance.features.tasks.rates import RatesRequest
from sidecar.capture.files import read_tasks
from sidecar.capture.live import LiveRecorder
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.reading import read_call
from sidecar.capture.sdk.event_builder import EventBuilder
from sidecar.capture.sdk.observations import Report
from sidecar.delivery.spool import Spool
from sidecar.events import Content
from sidecar.ids import TaskKeys
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.task import FINISHING_TOOLS
from sidecar.transcript import response_digest
from tests.otlp import spans
from tests.otlp.rig import Rig
from tests.support import apis, bedrock
from tests.support.store import stop_event
from tests.support.upstream import chunks, completion, say, use

START = datetime.now(UTC) - timedelta(hours=1)
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
ASKED = [{"role": "user", "content": "Book the tea room."}]


def capture(path, request, reply, at=0, **facts):
    started = START.timestamp() + at
    fields = {"labels": {}, "traceparent": None, "request_encoding": None, "status": 200} | facts
    body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
    times = {"started_at": started, "ended_at": started + 2, "is_complete": True}
    bodies = {"request": [json.dumps(request).encode()], "reply": [body]}
    return Capture(path, client="", is_retry=False, **fields, **times, **bodies)


class Traffic:
    """Makes what a proxy would spool, with no transcript in the random sample."""

    def __init__(self, data_dir, **settings):
        self.recorder = Recorder.load(Settings(data_dir=data_dir, **{"keep_share": 0} | settings))
        self._live = LiveRecorder(self.recorder)

    def call(self, response_id, messages=ASKED, reply=None, at=0, trace=None, **labels):
        body = completion(reply or say(f"Booked, as {response_id}.")) | {"id": response_id}
        parent = trace and f"00-{trace}-00f067aa0ba902b7-01"
        request = {"model": "m", "messages": messages}
        seen = capture("/v1/chat/completions", request, body, at, labels=labels, traceparent=parent)
        return self._live.observe(read_call(seen, 1 << 20))

    def report(self, given, at=600, **fields):
        report = Report(task_id=given, time=START + timedelta(seconds=at), fields=fields)
        return EventBuilder(self.recorder).record(report, Counter())


@pytest.fixture
def traffic(data_dir):
    return Traffic(data_dir)


def shown(client, given):
    return client.call(operations.show_task, operations.TaskRequest(task_id=given))


def status(client):
    return client.call(operations.show_status, Request())


def test_every_kind_of_id_finds_its_task_even_when_the_report_comes_first(client, traffic):
    asking = traffic.call("chatcmpl-first", reply=use("book"))
    history = [*ASKED, use("book"), {"role": "tool", "tool_call_id": "call_1", "content": "ok"}]
    calls = {
        "chatcmpl-first": traffic.call("chatcmpl-second", history, at=5),
        TRACE.upper(): traffic.call("b", at=10, trace=TRACE),
        "ada@corp.test/7": traffic.call("c", at=20, conversation="ada@corp.test/7"),
    }
    short = traffic.call("d", at=30)
    calls[short.task.id[:10]] = short
    append = client.service.spool.append
    append([item for given in calls for item in traffic.report(given, outcome="failure")])
    append(traffic.report("Custom", feedback="positive") + traffic.report("0abc", risk="low"))
    assert status(client).unmatched_reports == 6

    append(asking.items)
    with pytest.raises(NotFoundError, match="still running"):
        shown(client, "chatcmpl-first")
    append([item for call in calls.values() for item in call.items])
    append([stop_event("Custom"), stop_event("0abcdef123")])
    for given, call in calls.items():
        detail = shown(client, given)
        assert detail.record.task_id == call.task.id
        assert detail.report == {"reported_outcome": "failure"}
    first = shown(client, "chatcmpl-second").record
    assert (first.input_tokens, first.duration_ms) == (200, 7000)
    state = status(client)
    assert (state.reports, state.unmatched_reports) == (6, 1)
    assert state.newest_unmatched[0].given_id == "0abc"  # Too short to be sure of.

    client.call(rebuild_tables, Request())
    [row] = client.call(operations.list_rates, RatesRequest()).rows
    counts = {name: (rate.hits, rate.count) for name, rate in row.rates.items()}
    assert (counts["reported_failure"], counts["negative_feedback"]) == ((4, 4), (0, 1))
    for chosen, count in (
        ({"counted_in": "reported_failure"}, 4),
        ({"conversation_id": ["ada@corp.test/7"]}, 1),
    ):
        assert (
            len(client.call(operations.list_tasks, operations.TasksRequest(**chosen)).rows) == count
        )
    events = str(client.service.store.rows("SELECT raw FROM events"))
    assert "chatcmpl" not in events
    assert "corp.test" not in events


def test_a_conversations_report_moves_to_the_task_that_it_was_sent_about(client, traffic):
    turns = [traffic.call(f"r{at}", at=at, conversation="tea") for at in (0, 100, 200)]
    client.service.spool.append(turns[0].items + traffic.report("tea", 150, feedback="negative"))
    assert shown(client, "r0").report == {"feedback": "negative"}

    client.service.spool.append(turns[1].items + turns[2].items)
    reported = [bool(shown(client, given).report) for given in ("r0", "r100", "tea")]
    assert reported == [False, True, False]


def test_a_complaint_keeps_its_held_transcript_outside_the_random_sample(client, traffic, data_dir):
    service, sampled = client.service, Traffic(data_dir, keep_share=1).call("sampled")
    long = [{"role": "user", "content": "Tea, please. " * 20_000}, say("Certainly."), *ASKED]
    calls = [traffic.call("disliked", long), traffic.call("liked", at=1)]
    service.spool.append([item for call in (*calls, sampled) for item in call.items])
    service.spool.append(traffic.report("liked", feedback="positive"))
    service.spool.append(traffic.report("disliked", feedback="negative", comment="Ask a@b.test"))
    [case] = client.call(list_cases, CasesRequest()).rows
    assert case.source == "complaint"
    assert shown(client, "liked").transcript

    apply_retention(service.store, RetentionSettings(), hold_hours=0)
    service.store.command("OPTIMIZE TABLE held_content FINAL")
    assert shown(client, "liked").transcript is None
    assert service.store.value("SELECT count() FROM held_content WHERE kind = 'part'")
    service.store.command("TRUNCATE TABLE held_content")
    detail = shown(client, "disliked")
    assert detail.transcript.steps[-1].text == "Booked, as disliked."
    assert detail.comments == [traffic.recorder.redactor.text("Ask a@b.test")] != ["Ask a@b.test"]

    def drawn(**request):
        tasks = draw_sample(service, SampleRequest(**request)).tasks
        return {task.record.task_id: task.weight for task in tasks if task.weight}

    assert drawn() == {sampled.task.id: 1}
    assert drawn(ids=[calls[0].task.id]) == {calls[0].task.id: 1}


def test_forget_reaches_held_transcripts_and_comments_however_late(client, traffic):
    service = client.service
    sent = [
        *traffic.call("held", subject="ada").items,
        *traffic.call("kept", at=1, subject="ada").items,
        *traffic.report("kept", feedback="negative", comment="Ada's words"),
    ]
    others = traffic.call("other", at=2, subject="bo").items + traffic.report("other", comment="Bo")
    service.spool.append(sent + others)

    done = client.call(forget_subject, ForgetRequest(subject="ada"))
    assert (done.held_content, done.content, done.comments, done.is_off_disk) == (2, 1, 1, True)
    service.spool.append(sent + traffic.report("held", comment="Ada's later words"))
    assert shown(client, "other").comments == ["Bo"]
    stored = service.store.rows("SELECT raw FROM all_content")
    assert len(stored) == 2
    assert "Ada" not in str(stored)


@pytest.mark.parametrize("settings", [{"keep_content": False}, {"hold_hours": 0}])
def test_settings_that_hold_nothing(data_dir, settings):
    traffic = Traffic(data_dir, **settings)
    items = traffic.call("r").items + traffic.report("r", comment="Wrong room.")
    kinds = [item.kind for item in items if isinstance(item, Content)]
    assert kinds == (["comment"] if "hold_hours" in settings else [])


def test_held_transcripts_leave_a_filling_spool_to_the_random_sample(data_dir, monkeypatch):
    monkeypatch.setenv("SIDECAR_SPOOL_MAX_BYTES", "1MB")
    fields = {"kind": "transcript", "owner_id": "t", "time": START, "body": {"text": "x" * 20_000}}
    with closing(Spool(data_dir)) as spool:
        for number in range(100):
            spool.append([Content(id=str(number), held=number % 4 > 0, **fields)])
        assert sum(not json.loads(record.payload)["held"] for record in spool.read()) == 25
        assert spool.counters().keys() == {"dropped_held_spool_busy"}


CHAT, SAID = {"model": "m", "messages": ASKED}, say("Booked.")
GEMINI = {"contents": [{"parts": [{"text": "Book it."}]}]}
REPLIES = [
    ("/v1/chat/completions", CHAT, completion(SAID) | {"id": "own"}),
    ("/v1/chat/completions", CHAT, b"".join(chunks(SAID)).replace(b"chatcmpl-1", b"own")),
    ("/v1/models/m:generateContent", GEMINI, apis.gemini_body(SAID) | {"responseId": "own"}),
    (
        "/model/m/converse",
        {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
        bedrock.converse_body(SAID),
    ),
]
for path, request, body, events in (
    ("/v1/messages", CHAT, apis.anthropic_body, apis.anthropic_events),
    ("/v1/responses", {"input": "Hi"}, apis.responses_body, apis.responses_events),
    ("/v1beta/interactions", {"input": "Hi"}, apis.interactions_body, apis.interactions_events),
):
    whole = body(SAID) | {"id": "own"}
    REPLIES += [(path, request, whole), (path, request, apis.sse(*events(whole)))]


@pytest.mark.parametrize(("path", "request_body", "reply"), REPLIES, ids=lambda _: "")
def test_every_api_gives_its_response_id(traffic, path, request_body, reply):
    header = "own" if path.endswith("converse") else "ignored"
    call = read_call(capture(path, request_body, reply, request_id=header), 1 << 20)
    event = LiveRecorder(traffic.recorder).observe(call).items[0]
    assert event.body.response_key == TaskKeys.of("own", traffic.recorder.redactor).response_key


@pytest.mark.parametrize(
    "attribute", [{"gen_ai.response.id": "own"}, {"output.value": json.dumps({"id": "own"})}]
)
def test_spans_give_their_response_id(data_dir, attribute):
    rig = Rig(data_dir).send(spans.Run().span(spans.genai(ASKED, SAID) | attribute))
    key = TaskKeys.of("own", Recorder.load(rig.settings).redactor).response_key
    assert [call["body"]["response_key"] for call in rig.events("model_call")] == [key]


def test_a_log_gives_its_response_ids_and_its_conversations_name(tmp_path):
    history = [*ASKED, use("book"), {"role": "tool", "tool_call_id": "call_1", "content": "ok"}]
    lines = [
        {"request": CHAT, "response": completion(use("book")) | {"id": "a"}, "session_id": "tea"},
        {"request": CHAT | {"messages": history}, "response": completion(SAID) | {"id": "b"}},
    ]
    (log := tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, lines)))
    [task] = read_tasks([log], FINISHING_TOOLS)
    assert [step.response for step in task.transcript.steps[1::2]] == [*map(response_digest, "ab")]
    assert task.origin.conversation == "tea"
