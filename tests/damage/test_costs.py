"""Small inputs that would cost much to read. `./run bench sizes` measures the full sizes."""

import asyncio
import gzip
import json
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.sizes import inputs
from governance.ingestion.ingest import Delivery, insert_valid
from sidecar import parsing, text
from sidecar.capture import compression
from sidecar.capture.compression import decompress
from sidecar.capture.files import reading
from sidecar.capture.files.reading import read_conversations
from sidecar.capture.otlp import wire_cost
from sidecar.capture.otlp.files import read_otlp
from sidecar.capture.otlp.wire import OtlpSignal, decode_protobuf
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.enforcer import Enforcer, GuardedRequest
from sidecar.capture.proxy.guard_threads import GuardThreads
from sidecar.capture.proxy.reading import read_call
from sidecar.capture.proxy.reply_guard import ReplyGuard
from sidecar.capture.sdk.observations import Labels, UngroupedCall, parse_observation
from sidecar.errors import InputError
from sidecar.parsing import MAX_VALUES, TooLargeError, check_cost, parse_json
from sidecar.policy import GuardSettings
from sidecar.policy.approval_client import ApprovalClient
from sidecar.providers import provider_for
from sidecar.providers.bedrock.event_stream import EVENTS
from sidecar.providers.framing import SSE
from tests.support.store import NOON

LISTS = inputs.filled(b"[]", MAX_VALUES)
CONVERSATION = b'{"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"Hi"}]}'
REPLY = inputs.reply({"role": "assistant", "content": "Hi"})


def capture(request, reply=REPLY, **fields):
    fields |= {"request": [request], "reply": [reply], "status": 200, "is_complete": True}
    return Capture(inputs.CHAT, {}, "", False, None, None, 0, **fields)


def test_values_count_wherever_they_stand_and_an_honest_call_isnt_scanned(monkeypatch):
    arguments = json.dumps([inputs.tool_calls(4, LISTS[: 2 << 20].decode())]).encode()
    for costly in (
        capture(inputs.request(extra=LISTS)),
        capture(inputs.request(arguments)),
        capture(inputs.HELLO, b'{"choices":%s}' % LISTS),
    ):
        with pytest.raises(TooLargeError, match="2,000,000 JSON values"):
            read_call(costly, 64 << 20)
    prose = b'{"role":"user","content":"%s"}' % (b"Well, here it is: [1, 2]. " * 400)
    assert read_call(capture(inputs.request(inputs.filled(prose, 800))), 64 << 20)
    monkeypatch.setattr(parsing, "count_values", None)
    check_cost(b"," * 4_000_000, parsing.MAX_CALL_VALUES)


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "zstd"])
def test_members_in_a_row_are_joined_up_to_a_limit(encoding, monkeypatch):
    pack = inputs.PACKERS[encoding]
    pieces = [b"a", b"", str(list(range(9000))).encode(), b"z"]
    packed = b"".join(map(pack, pieces))
    assert decompress(packed, encoding, 1 << 20) == b"".join(pieces)
    monkeypatch.setattr(compression, "_SPARE_BYTES", 1000)
    with pytest.raises(TooLargeError, match="mostly empty"):
        decompress(pack(b"") * 500, encoding, 1 << 20)
    monkeypatch.setattr(compression, "_SPARE_BYTES", 100_000)
    monkeypatch.setattr(compression, "MAX_MEMBERS", 3)
    with pytest.raises(TooLargeError, match="over 3 compressed members"):
        decompress(packed, encoding, 1 << 20)
    with pytest.raises(TooLargeError, match="more than 2 times"):
        decompress(pack(pack(pack(b"a"))), ", ".join([encoding] * 3), 1 << 20)


@pytest.mark.parametrize("framing", [SSE, EVENTS])
@pytest.mark.parametrize("limit", ["MAX_STREAM_LINES", "MAX_VALUES"])
def test_a_streams_events_count_together(framing, limit, monkeypatch):
    stream = framing.write({"chunk": {"a": [1, 2]}}) * 100
    assert len(list(framing.events(stream))) == 100
    monkeypatch.setattr(parsing, limit, 150)
    with pytest.raises(TooLargeError):
        list(framing.events(stream))


def test_protobuf_fields_are_counted_but_not_the_bytes_of_its_strings(monkeypatch):
    field = inputs.field
    monkeypatch.setattr(wire_cost, "MAX_FIELDS", 1000)
    empty = field(2, b"") * 2000
    padded_tags = b"\x92\x80\0\0" * 2000
    in_a_value = field(9, field(2, field(5, field(1, b"") * 2000)))
    for costly in (inputs.spans(empty), inputs.spans(padded_tags), inputs.one_span(in_a_value)):
        with pytest.raises(TooLargeError, match="1,000 protobuf fields"):
            decode_protobuf(costly, OtlpSignal.TRACES)
    honest = inputs.one_span(field(9, field(1, b"a") + field(2, field(1, empty))) * 100)
    [span] = decode_protobuf(honest, OtlpSignal.TRACES)
    assert span.attributes == {"a": empty.decode()}
    with pytest.raises(ValueError, match="cut short"):
        decode_protobuf(honest[:-5000], OtlpSignal.TRACES)


@pytest.mark.parametrize(
    "saved",
    [
        inputs.spans(inputs.field(2, b"") * 3),
        b'{"batches":[{"scopeSpans":[{"spans":[{},{},{}]}]}]}',
    ],
)
def test_a_saved_request_has_a_limit_on_its_spans(saved, monkeypatch):
    monkeypatch.setattr("sidecar.capture.otlp.files.MAX_RECORDS", 2)
    [fault] = read_otlp([("spans", saved)])
    assert fault.cause == "a request is over 2 records: split it"


def faults_in(data):
    Path("log.jsonl").write_bytes(data)
    found = list(read_conversations(["log.jsonl"]))
    faults = [(each.line, each.cause) for each in found if isinstance(each, InputError)]
    return len(found) - len(faults), faults


def test_a_log_goes_on_after_a_costly_record_and_gives_up_on_endless_ones(monkeypatch):
    monkeypatch.setattr("sidecar.capture.files.scanning.MAX_VALUES", 100_000)
    lines = [CONVERSATION, inputs.request(extra=LISTS[: 3 << 20]), CONVERSATION]
    assert faults_in(gzip.compress(b"\n".join(lines), 1)) == (
        2,
        [(2, "the record is over the limit of 100,000 JSON values and keys")],
    )
    monkeypatch.setattr(reading, "_MAX_FAULTS_IN_A_ROW", 10)
    read, faults = faults_in(CONVERSATION + b"\n{}" * 1000)
    assert (read, len(faults)) == (1, 11) and "rest of the file is left out" in faults[-1][1]
    assert faults_in(CONVERSATION + b"\n[]" * 100_000) == (1, [])
    monkeypatch.setattr(compression, "_SPARE_BYTES", 20_000)
    monkeypatch.setattr("io.DEFAULT_BUFFER_SIZE", 8192)  # ClickHouse's client raises it.
    read, faults = faults_in(gzip.compress(CONVERSATION) + gzip.compress(b"") * 5000)
    assert read == 1 and "mostly empty blocks" in faults[0][1], faults
    monkeypatch.setattr(reading, "MAX_LIST_LENGTH", 1)
    assert "list of over 1 messages" in faults_in(CONVERSATION)[1][0][1]


def test_a_costly_record_is_a_dead_letter_and_a_long_transcript_is_not():
    class Store:
        def rows(self, sql, **parameters):
            return []

        def insert_raw(self, table, records):
            pass

    head = b'{"id":"a","kind":"transcript","owner_id":"a","time":"2026-01-01T00:00:00Z"'
    many = inputs.filled(b"[]", 300_000)
    records = [
        ("events", b'%s,"body":{"a":%s}}' % (head, many)),
        ("content", b'%s,"body":{"a":%s}}' % (head, LISTS)),
        ("content", b'%s,"subject":%s,"body":{}}' % (head, many)),
        ("content", b'%s,"body":{"a":%s}}' % (head, many)),
    ]
    deliveries = [Delivery(*each, origin=str(n)) for n, each in enumerate(records)]
    refused, outcomes = insert_valid(Store(), deliveries, keep_content=True)
    assert [each.origin for each in refused] == ["0", "1", "2"] and outcomes["stored"] == 1
    assert all("JSON values" in reason for reason in refused.values())


async def test_one_agents_large_calls_take_one_thread_even_after_it_hangs_up():
    release, started = threading.Event(), []
    with closing(GuardThreads()) as threads:
        slow = [threads.run("a", lambda: started.append(1) or release.wait(9)) for _ in range(6)]
        first, *others = map(asyncio.ensure_future, slow)
        await asyncio.sleep(0)
        first.cancel()
        assert [await threads.run(agent, lambda: "done") for agent in ("b", None)] == ["done"] * 2
        assert len(started) <= 1
        release.set()
        assert await asyncio.gather(*others) == [True] * 5


async def test_the_guard_parses_a_costly_body_alike_without_holding_pythons_lock(monkeypatch):
    body = b'{"a": [%s, 1.5e3, null, "\\ud800 \xff"], "a\\n": {}}' % inputs.filled(b"[]", 40)
    expected = parse_json(body)
    monkeypatch.setattr("sidecar.parsing._VALUES_AT_ONCE", 20)
    for in_one_go in ("sidecar.parsing.from_json", "json.scanner.make_scanner"):
        monkeypatch.setattr(in_one_go, lambda _: None)
    with closing(GuardThreads()) as threads:
        assert await threads.run("a", lambda: parse_json(body)) == expected
        with pytest.raises(ValueError, match="nested more than"):
            await threads.run("a", lambda: parse_json(b"[" * 5000))


async def test_the_guard_withholds_what_is_too_costly_to_check():
    async def notice(request, reply):
        async def chunks():
            yield reply

        guarded = GuardedRequest(provider_for(inputs.CHAT), capture(request), request)
        return (await ReplyGuard(enforcer, guarded, None).body(chunks())).decode()

    approvals = ApprovalClient(GuardSettings(policy="careful-shell"))
    with closing(Enforcer(approvals, 64 << 20, Counter())) as enforcer:
        one, many = (inputs.reply(inputs.tool_calls(count)) for count in (1, 1001))
        assert "2,000,000 JSON values" in await notice(inputs.request(extra=LISTS), one)
        assert "1,000 tool calls" in await notice(inputs.HELLO, many)


def test_a_long_observation_reads_as_a_short_one_does():
    sent = capture(b"\xff" + b"a" * 100_000, ended_at=NOON.now().timestamp())
    call = UngroupedCall(labels=Labels(agent="a"), capture=sent)
    assert parse_observation(call.model_dump_json().encode()) == call
    with pytest.raises(ValueError) as raised:
        parse_observation(b'{"type":"task","transcript":{"steps":%s}}' % inputs.filled(b"{}", 99))
    assert raised.value.error_count() < 10


def test_the_slower_parser_mends_keys_and_values_in_order():
    mended = parse_json(b'{"b\\ud800": ["\\udc00", {"c": "\xff"}], "a": 1}')
    assert list(mended.items()) == [("b\ufffd", ["\ufffd", {"c": "\ufffd"}]), ("a", 1)]


@given(st.text("ab \n\xa0", max_size=20))
def test_spacing_in_slices_is_as_in_one(written):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_SLICE", 3)
        assert text.single_spaced(written) == " ".join(written.split())
