"""Saved OTLP, in each shape that tools write, and the public captures."""

import codecs
import json

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from sidecar.capture.files.otlp_signs import is_otlp
from sidecar.capture.otlp.files import read_otlp
from sidecar.capture.otlp.wire import OtlpSignal
from sidecar.errors import InputError
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.task import FINISHING_TOOLS
from tests.otlp.rig import BLOCKED, reading
from tests.otlp.spans import Run, blocked_messages, request
from tests.support.shared import SHARED, needs_shared

SPANS = Run().calls(blocked_messages())


def records(files):
    recorder = Recorder.load(Settings.load())
    assert all(is_otlp(data[:4096], name) for name, data in files)
    tasks = [task for found in read_otlp(files) for task in found.tasks(FINISHING_TOOLS)]
    return [recorder.assess(task).model_dump(mode="json") for task in tasks]


def as_json(spans, **options):
    return json.dumps(MessageToDict(TracesData.FromString(request(spans)), **options))


def flat(span):
    return {
        "context": {"trace_id": f"0x{span.trace_id.hex()}", "span_id": f"0x{span.span_id.hex()}"},
        "start_time": span.start_time_unix_nano / 1e9,
        "end_time": str(span.end_time_unix_nano),
        "attributes": {a.key: a.value.string_value or a.value.int_value for a in span.attributes},
    }


SHAPES = {
    "run.pb": request(SPANS),
    "collector.binpb": b"".join(len(m).to_bytes(4) + m for m in (request([s]) for s in SPANS)),
    "run.json": as_json(SPANS).encode(),
    "snake.json": as_json(SPANS, preserving_proto_field_name=True).encode(),
    "windows.json": as_json(SPANS).encode("utf-16"),
    "collector.jsonl": codecs.BOM_UTF8 + "\r\n".join(as_json([s]) for s in SPANS).encode(),
    "tempo.json": as_json(SPANS).replace("resourceSpans", "batches").encode(),
    "wrapped.json": f'{{"trace": {as_json(SPANS)}}}'.encode(),
    "flat.json": json.dumps([flat(span) for span in SPANS]).encode(),
    "console.txt": "\n".join(json.dumps(flat(span), indent=4) for span in SPANS).encode(),
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_gives_the_receivers_task(rig, name):
    (task,) = records([(name, SHAPES[name])] * 2)
    live = rig.send(*SPANS).task
    assert (reading(task), task["source"]) == (BLOCKED, name)
    assert (task["task_id"], task["stopped_at"]) == (live["task_id"], live["stopped_at"])


def test_a_broken_file_or_line_is_named_and_the_rest_is_read():
    lines = f'{as_json(SPANS)}\n{{"resourceSpans": 7}}\n{{"resourceSpans": [\n'.encode()
    *errors, conversation = read_otlp([("cut.pb", request(SPANS)[:-5]), ("a.jsonl", lines)])
    assert all(isinstance(error, InputError) for error in errors)
    assert [(e.path, e.line) for e in errors] == [("cut.pb", None), ("a.jsonl", 2), ("a.jsonl", 3)]
    assert len(conversation.transcript.steps) == 7


def test_a_message_log_that_names_a_span_isnt_otlp():
    assert not is_otlp(b'{"span_id": "1", "messages": [], "attributes": {}}', "log.json")


CAPTURES = {
    "1": ("completed", "none", 3, 2, 0, 1500),
    "2": ("blocked", "verified", 3, 2, 1, 1500),
    "3": ("blocked", "unbacked", 3, 2, 0, 1500),
    "4": ("refused", "none", 1, 0, 0, 1200),
    "5": ("blocked", "verified", 3, 2, 1, None),
    # One call was captured. The others are counted from its history, as the proxy would.
    "6": ("completed", "none", 26, 25, 0, 4950),
}


def check_capture(path, task):
    folder, number = path.split("/")[-2], path.split("/")[-1][0]
    ending, evidence, *counts = reading(task)
    found = (
        ending,
        "unbacked" if evidence in ("unverified", "contradicted") else evidence,
        *counts,
    )
    assert task["agent"] == "ops-agent"
    if number == "4" and "openai-v2" in folder:  # The instrumentor loses the refusal.
        assert ending == "unknown"
        assert found[2:] == CAPTURES[number][2:]
    elif number == "6" and "legacy" in folder:  # The attribute cap cut the first ten calls.
        assert found == ("completed", "none", 16, 15, 0, 4950)
    else:
        assert found == CAPTURES[number], path


@needs_shared
def test_all_captures_read_alike_as_files_and_live(rig):
    paths = sorted((SHARED / "otlp").glob("*/*.pb"))
    from_files = {t["task_id"]: t for t in records([(str(p), p.read_bytes()) for p in paths])}
    for path in paths[::-1]:
        rig.post(path.read_bytes(), OtlpSignal(path.suffixes[0][1:]))
        rig.wait(1)
    live = rig.wait(1800).tasks
    assert len(from_files) == len(live) == 36
    for task in live:
        saved = from_files[task["task_id"]]
        check_capture(saved["source"], saved)
        assert reading(task) == reading(saved)


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("otel-agent-prism/*.json", [("main", 1, 0)]),
        ("otel-kagent/*.json", [("main", 2, 1)]),
        ("otel-strands/pydantic*", [("main", 2, 1)]),
        ("otel-strands/*_openinference_*", [("main", 2, 1), ("subagent", 3, 3)]),
        ("otel-strands/*_genai_*", [("main", 3, 2), ("subagent", 2, 1), ("subagent", 3, 2)]),
    ],
)
def test_public_traces(pattern, expected):
    main, *others = records([(p.name, p.read_bytes()) for p in (SHARED / "data").glob(pattern)])
    assert [(t["kind"], t["calls"], t["tool_calls"]) for t in (main, *others)] == expected
    assert all(task["parent_task_id"] == main["task_id"] for task in others)
    assert all(task["ending"] == "completed" for task in (main, *others))
