"""Verdicts on their way to the user's backend, through the SDK's real exporters."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from aiohttp import web
from opentelemetry import logs, metrics
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from sidecar.capture.otlp.wire import OtlpSignal, decode_protobuf
from sidecar.delivery.otel import SCOPE, OtelExport
from sidecar.events import TaskRecord
from tests.otlp.spans import Run, blocked_messages


@pytest.fixture
def record(rig):
    return TaskRecord.model_validate(rig.send(*Run().calls(blocked_messages())).task)


@pytest.fixture
def backend(upstream, monkeypatch):
    async def accept(request, seen):
        return web.Response(content_type="application/x-protobuf")

    upstream.answer = accept
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", upstream.url)
    return upstream


def exported(*records):
    export = OtelExport.from_environment()
    for record in records:
        export.export(record)
    export.close()


def test_a_verdict_is_an_event_on_the_callers_span_and_counts_once(record, backend, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=cafe")
    before = logs.get_logger_provider(), metrics.get_meter_provider()
    exported(record, record.model_copy(update={"revision": 2}))
    assert (logs.get_logger_provider(), metrics.get_meter_provider()) == before

    assert all(seen.headers["x-team"] == "cafe" for seen in backend.seen)
    bodies = {seen.path: seen.body for seen in backend.seen}
    event = next(iter(decode_protobuf(bodies["/v1/logs"], OtlpSignal.LOGS)))
    assert event.name == "gen_ai.evaluation.result"
    assert (event.trace_id, event.span_id) == (record.trace_id, record.span_id)
    assert event.attributes["gen_ai.evaluation.name"] == "task_ending"
    assert event.attributes["gen_ai.evaluation.score.label"] == "blocked"
    assert event.resource["service.name"] == "agent-sidecar"
    scoped = MetricsData.FromString(bodies["/v1/metrics"]).resource_metrics[0].scope_metrics[0]
    tasks = next(metric for metric in scoped.metrics if metric.name == "sidecar.tasks")
    assert [point.as_int for point in tasks.sum.data_points] == [1]


def test_what_comes_back_to_the_receiver_is_ignored(record, backend, rig):
    exported(record.model_copy(update={"trace_id": None}))
    taken = rig.engine.counters["otlp_records"]
    body = next(seen.body for seen in backend.seen if seen.path == "/v1/logs")
    assert rig.post(body, OtlpSignal.LOGS).status == 200
    rig.send(*Run().calls(blocked_messages()), scope=SCOPE)
    assert (rig.engine.counters["otlp_records"], len(rig.tasks)) == (taken, 1)


def test_grpc_and_one_signal_alone(record, monkeypatch):
    received = []
    method = grpc.unary_unary_rpc_method_handler(lambda body, _: received.append(body) or b"")
    name = "opentelemetry.proto.collector.logs.v1.LogsService"
    service = grpc.method_handlers_generic_handler(name, {"Export": method})
    server = grpc.server(ThreadPoolExecutor(1), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    exported(record)
    server.stop(None).wait()
    (event,) = decode_protobuf(received[0], OtlpSignal.LOGS)
    assert event.attributes["sidecar.task_id"] == record.task_id


@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": ""},
        {"OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_LOGS_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"},
        {"OTEL_EXPORTER_OTLP_PROTOCOL": "pigeon"},
    ],
)
def test_export_is_off(backend, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert OtelExport.from_environment() is None
