"""Sends each verdict to the user's own OpenTelemetry backend. See docs/opentelemetry.md."""

import logging
import os
import threading
import time
import uuid
from functools import cache
from importlib import import_module
from typing import Any, Self

from cachetools import FIFOCache

from sidecar.events import TaskRecord
from sidecar.vocabulary import Ending, Evidence

SCOPE = "agent-sidecar"
"""Marks all that we export, so that our receiver ignores it by whichever way it comes back."""

EVENT_NAME = "gen_ai.evaluation.result"

_CLOSE_SECONDS = 5
_QUEUED_EVENTS = 20_000
_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}
_EXPORTERS = {
    "LOGS": ("_log_exporter", "OTLPLogExporter"),
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
}
_TOKEN_BUCKETS = [1000 * 2**power for power in range(11)]

log = logging.getLogger(__name__)


class OtelExport:
    """Has providers of its own: the process's global ones may be the agent's."""

    def __init__(self, log_exporter: Any, metric_exporter: Any) -> None:
        """Either exporter may be None."""
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

        resource = _resource()
        self._logs = _module("sdk._logs").LoggerProvider(resource=resource, shutdown_on_exit=False)
        if log_exporter:
            size = None if "OTEL_BLRP_MAX_QUEUE_SIZE" in os.environ else _QUEUED_EVENTS
            batching = _module("sdk._logs.export").BatchLogRecordProcessor
            self._logs.add_log_record_processor(batching(log_exporter, max_queue_size=size))
        self._logger = self._logs.get_logger(SCOPE)
        readers = [PeriodicExportingMetricReader(metric_exporter)] if metric_exporter else []
        self._metrics = MeterProvider(readers, resource, shutdown_on_exit=False)
        meter = self._metrics.get_meter(SCOPE)
        self._tasks = meter.create_counter("sidecar.tasks", "{task}", "Tasks that stopped.")
        self._findings = meter.create_counter("sidecar.findings", "{finding}", "Findings by kind.")
        self._context = meter.create_histogram(
            "sidecar.task.context_tokens",
            "{token}",
            "The largest prompt of each task.",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._counted: FIFOCache[str, None] = FIFOCache(_QUEUED_EVENTS)

    @classmethod
    def from_environment(cls) -> Self | None:
        """None unless an `OTEL_*` variable names an endpoint. A bad value only logs a warning."""
        if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
            return None
        try:
            exporters = [_exporter(signal) for signal in _EXPORTERS]
            return cls(*exporters) if any(exporters) else None
        except (ImportError, ValueError, OSError, RuntimeError) as error:
            log.warning("Verdicts won't be exported to OpenTelemetry: %s", error)
            return None

    def export(self, record: TaskRecord) -> None:
        """Queue the verdict and return. Background threads send it."""
        severity = _module("_logs").SeverityNumber
        self._logger.emit(
            event_name=EVENT_NAME,
            timestamp=round(record.stopped_at.timestamp() * 1000) * 10**6,
            context=_judged_span(record),
            severity_number=severity.WARN if record.review_triggered else severity.INFO,
            attributes=_event_attributes(record),
        )
        # A counter can't take anything back, so a correction isn't counted again.
        if record.task_id not in self._counted:
            self._counted[record.task_id] = None
            self._count(record)

    def _count(self, record: TaskRecord) -> None:
        labels = _labels(record)
        self._tasks.add(1, labels | _verdict(record))
        for kind in {finding.kind for finding in record.findings}:
            self._findings.add(1, labels | {"sidecar.finding": kind})
        if record.context_tokens is not None:
            self._context.record(record.context_tokens, labels)

    def close(self) -> None:
        """Send what is queued, but don't wait long on a backend that is down."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        providers: list[Any] = [self._logs, self._metrics]
        threads = [threading.Thread(target=each.shutdown, daemon=True) for each in providers]
        for thread in threads:
            try:
                thread.start()
            except RuntimeError:  # The interpreter is exiting, and starts no more threads.
                thread.run()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))


@cache
def _module(name: str) -> Any:
    """Until version 1.46 the names of the logging modules began with an underscore."""
    try:
        return import_module("opentelemetry" + f".{name}".replace("._log", ".log"))
    except ImportError:
        return import_module(f"opentelemetry.{name}")


def _setting(signal: str, name: str) -> str:
    prefix = "OTEL_EXPORTER_OTLP"
    return (os.getenv(f"{prefix}_{signal}_{name}") or os.getenv(f"{prefix}_{name}", "")).strip()


def _exporter(signal: str) -> Any:
    """The exporter itself reads the endpoint, headers, certificates, timeout and compression."""
    chosen = (os.getenv(f"OTEL_{signal}_EXPORTER") or "otlp").lower().replace(",", " ").split()
    if not _setting(signal, "ENDPOINT") or "otlp" not in chosen:
        return None
    protocol = _setting(signal, "PROTOCOL").lower() or "http/protobuf"
    # Python has no exporter for JSON, and an endpoint that takes it takes protobuf too.
    transport = _PROTOCOLS.get(protocol.replace("json", "protobuf"))
    if transport is None:
        raise ValueError(f"the OTLP protocol must be http/protobuf or grpc, not {protocol!r}")
    module, name = _EXPORTERS[signal]
    return getattr(_module(f"exporter.otlp.proto.{transport}.{module}"), name)()


def _resource() -> Any:
    from opentelemetry.sdk.resources import Resource

    # Each process has counters of its own, which a backend must not take for one series.
    resource = Resource({"service.instance.id": str(uuid.uuid4())}).merge(Resource.create())
    is_named = not str(resource.attributes["service.name"]).startswith("unknown_service")
    return resource if is_named else resource.merge(Resource({"service.name": SCOPE}))


def _judged_span(record: TaskRecord) -> Any:
    """The caller's span. Never the current one, which is whatever this thread happens to be in."""
    from opentelemetry import trace

    try:
        ids = int(record.trace_id or "", 16), int(record.span_id or "", 16)
    except ValueError:
        ids = 0, 0
    if ids[0] >> 128 or ids[1] >> 64:
        ids = 0, 0
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if ids[0] else 0)
    span = trace.NonRecordingSpan(trace.SpanContext(*ids, is_remote=True, trace_flags=flags))
    return trace.set_span_in_context(span)


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        key: str(value) if isinstance(value, str) else value  # Enums become plain text.
        for key, value in attributes.items()
        if value is not None
    }


def _labels(record: TaskRecord) -> dict[str, Any]:
    return _present(
        {
            "gen_ai.agent.name": record.agent,
            "gen_ai.response.model": record.model,
            "sidecar.category": record.category,
            "sidecar.kind": record.kind,
        }
    )


def _verdict(record: TaskRecord) -> dict[str, Any]:
    return _present(
        {
            "sidecar.ending": record.ending,
            "sidecar.evidence_status": record.evidence_status,
            "sidecar.review_triggered": record.review_triggered,
        }
    )


def _event_attributes(record: TaskRecord) -> dict[str, Any]:
    findings = sorted({finding.kind for finding in record.findings})
    is_known = record.ending is not Ending.UNKNOWN
    details = {
        "gen_ai.evaluation.name": "task_ending",
        "gen_ai.evaluation.score.label": record.ending,
        "gen_ai.evaluation.score.value": (
            float(record.ending is Ending.COMPLETED) if is_known else None
        ),
        "gen_ai.evaluation.explanation": _explanation(record, findings),
        "sidecar.task_id": record.task_id,
        "sidecar.conversation_id": record.conversation_id,
        "sidecar.revision": record.revision,
        "sidecar.release": record.release,
        "sidecar.refusal": record.refusal,
        "sidecar.stop_reason": record.stop_reason,
        "sidecar.outcome": record.outcome,
        "sidecar.findings": findings or None,
        "sidecar.calls": record.calls,
        "sidecar.tool_calls": record.tool_calls,
        "sidecar.tool_errors": record.tool_errors,
        "sidecar.context_tokens": record.context_tokens,
    }
    return _labels(record) | _verdict(record) | _present(details)


def _explanation(record: TaskRecord, findings: list[str]) -> str:
    """Made of the record's own words, so that no text of the agent's leaves."""
    facts = [f"Ending: {record.ending}."]
    if record.stop_reason:
        facts.append(f"Obstacle: {record.stop_reason}.")
    if record.evidence_status is not Evidence.NONE:
        facts.append(f"Evidence: {record.evidence_status}.")
    if findings:
        facts.append(f"Findings: {', '.join(findings)}.")
    return " ".join(facts).replace("_", " ")
