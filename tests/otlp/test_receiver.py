"""The endpoints on real sockets, with the worker process and the SDK's own exporters."""

import asyncio
import gzip
import json
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AsyncExitStack, closing, contextmanager
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import grpc
import pytest
from aiohttp import web
from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as OverHttp
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from sidecar.capture.otlp.receiver import OtlpSettings, otlp_receiver
from sidecar.errors import InputError
from sidecar.process.serving import listening
from sidecar.settings import Settings
from tests.otlp.rig import BLOCKED, reading, standing_tasks
from tests.otlp.spans import Run, blocked_messages, each_call, genai, request
from tests.support.processes import wait_for

PROTOBUF = "application/x-protobuf"
LIMIT = 1 << 20
TOKEN = "open-sesame-open-sesame"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@contextmanager
def running_receiver(data_dir, **options):
    loop, stack, counters = asyncio.new_event_loop(), AsyncExitStack(), Counter()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start():
        app, settings, otlp = (
            web.Application(),
            Settings(data_dir=data_dir),
            OtlpSettings(**options),
        )
        receiver = otlp_receiver(app, settings, otlp, counters, host="127.0.0.1", token=TOKEN)
        port = await stack.enter_async_context(receiver)
        url = await stack.enter_async_context(listening(app, "127.0.0.1", 0, 5, flag="--port"))
        return SimpleNamespace(url=url, grpc_port=port, counters=counters, data_dir=data_dir)

    try:
        yield asyncio.run_coroutine_threadsafe(start(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("receiver")
    with running_receiver(folder, grpc_port=0, max_body_bytes=LIMIT, queue_bytes=LIMIT) as running:
        yield running


def post(url, body, kind=PROTOBUF, path="/v1/traces", **headers):
    headers = {"Content-Type": kind} | {k.replace("_", "-"): v for k, v in headers.items()}
    try:
        response = urlopen(Request(url + path, body, headers), timeout=60)
    except HTTPError as error:
        response = error
    with response:
        return SimpleNamespace(
            status=response.status, headers=response.headers, body=response.read()
        )


def tasks_of(receiver, agent):
    return wait_for(lambda: [t for t in standing_tasks(receiver.data_dir) if t["agent"] == agent])


def scripted(agent):
    return request(Run().calls(blocked_messages()), resource={"service.name": agent})


@pytest.mark.parametrize("way", ["http", "grpc"])
def test_the_sdks_exporters_are_understood(receiver, way):
    if way == "http":
        exporter = OverHttp(f"{receiver.url}/v1/traces", compression=Compression.Gzip)
    else:
        headers = {"authorization": f"Bearer {TOKEN}"}
        address = f"127.0.0.1:{receiver.grpc_port}"
        exporter = OverGrpc(address, True, headers=headers, compression=grpc.Compression.Gzip)
    provider = TracerProvider(resource=Resource({"service.name": way}))
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    with tracer.start_as_current_span("request", attributes={"sidecar.category": "menu"}) as root:
        for call in each_call(blocked_messages()):
            tracer.start_span("chat", attributes=genai(*call)).end()
    provider.shutdown()

    (task,) = tasks_of(receiver, way)
    assert reading(task) == BLOCKED
    assert (task["category"], task["via"]) == ("menu", "otlp")
    assert int(task["trace_id"], 16) == root.get_span_context().trace_id


def test_json_has_hex_ids_and_is_answered_in_json(receiver):
    document = MessageToDict(TracesData.FromString(scripted("json")), use_integers_for_enums=True)
    for number, span in enumerate(document["resourceSpans"][0]["scopeSpans"][0]["spans"], 1):
        span |= {"traceId": "AB" * 16, "spanId": f"{number:016X}", "parentSpanId": "", "new": 1}
        span["endTimeUnixNano"] = int(span["endTimeUnixNano"])
    answer = post(receiver.url, json.dumps(document).encode(), "application/json; charset=utf-8")
    assert (answer.status, answer.body) == (200, b"{}")
    assert answer.headers["Content-Type"] == "application/json"
    (task,) = tasks_of(receiver, "json")
    assert (reading(task), task["trace_id"]) == (BLOCKED, "ab" * 16)


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs", "/v1/metrics"])
def test_an_empty_request_succeeds(receiver, path):
    answer = post(receiver.url, b"", path=path)
    assert (answer.status, answer.headers["Content-Type"], answer.body) == (200, PROTOBUF, b"")
    assert post(receiver.url, b"{}", "application/json", path).body == b"{}"


def test_spans_without_ids_are_a_partial_success(receiver):
    answer = post(receiver.url, request([*Run().calls(blocked_messages()), *[Span()] * 200]))
    assert answer.status == 200
    assert ExportTraceServiceResponse.FromString(answer.body).partial_success.rejected_spans == 200
    body = b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "?"}]}]}]}'
    answer = post(receiver.url, body, "application/json")
    assert json.loads(answer.body)["partialSuccess"]["rejectedSpans"] == "1"


BAD_REQUESTS = {
    "cut short": (400, scripted("cut")[:-9], {}),
    "not gzip": (400, b"plain", {"Content_Encoding": "gzip"}),
    "unknown encoding": (400, b"plain", {"Content_Encoding": "rot13"}),
    "too large": (413, bytes(LIMIT + 1), {}),
    "too large in chunks": (413, [bytes(LIMIT), b"more"], {}),
    "too large unpacked": (413, gzip.compress(bytes(20 * LIMIT)), {"Content_Encoding": "gzip"}),
    "too many spans": (413, request([Span()] * 100_001), {}),
}


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_a_bad_request_gets_a_status_that_says_why(receiver, name):
    status, body, headers = BAD_REQUESTS[name]
    answer = post(receiver.url, body, **headers)
    assert answer.status == status
    assert "request" in Status.FromString(answer.body).message


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"resourceSpans": 1}', b"[" * 100_000], ids=len)
def test_bad_json_is_refused_in_json(receiver, body):
    answer = post(receiver.url, body, "application/json")
    assert (answer.status, json.loads(answer.body)["code"]) == (400, 3)


def test_other_types_and_methods_are_refused(receiver):
    assert post(receiver.url, b"x", "text/plain").status == 415
    assert post(receiver.url, None).status == 405


def test_load_is_shed_with_503_until_there_is_room(receiver):
    body = request([Span(name="x" * (LIMIT * 2 // 3))])
    staging = receiver.data_dir / "spool" / "otlp.db"
    assert post(receiver.url, body).status == 200
    with closing(sqlite3.connect(staging, timeout=60)) as db, ThreadPoolExecutor() as pool:
        db.execute("BEGIN IMMEDIATE")  # The worker can't commit, so it can't acknowledge.
        sent = [pool.submit(post, receiver.url, body) for _ in range(2)]
        first = next(as_completed(sent)).result()
        db.rollback()
    assert (first.status, first.headers["Retry-After"]) == (503, "1")
    assert post(receiver.url, body).status == 200
    assert receiver.counters["otlp_requests_shed"]


def test_grpc_demands_the_token_and_keeps_the_limits(receiver):
    def code(body, token):
        with pytest.raises(grpc.RpcError) as raised:
            channel.unary_unary(EXPORT)(body, metadata=[("x-sidecar-token", token)], timeout=60)
        return raised.value.code().name

    with grpc.insecure_channel(f"127.0.0.1:{receiver.grpc_port}") as channel:
        assert code(scripted("stranger"), "wrong") == "UNAUTHENTICATED"
        assert code(b"\x0a\xff", TOKEN) == "INVALID_ARGUMENT"
        assert code(bytes(LIMIT + 1), TOKEN) == "RESOURCE_EXHAUSTED"


def test_a_taken_grpc_port_is_a_clear_error(receiver, data_dir):
    taken = running_receiver(data_dir, grpc_port=receiver.grpc_port)
    with pytest.raises(InputError, match="--grpc-port"), taken:
        pass


def test_importing_the_receiver_loads_no_protobuf_or_grpc():
    code = "import sys, sidecar.capture.otlp.receiver; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"grpc", "google.protobuf", "opentelemetry"} & set(loaded)
