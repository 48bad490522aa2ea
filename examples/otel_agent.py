"""Traces a simulated agent with the plain OpenTelemetry SDK. It needs no model and no key.

sidecar up
python examples/otel_agent.py && sleep 3 && sidecar tasks

A real agent gets these spans from an instrumentor. OTEL_EXPORTER_OTLP_ENDPOINT moves the target.
"""

import json

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(resource=Resource.create({"service.name": "support"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("example")
history = []


def add(role, **part):
    history.append({"role": role, "parts": [part]})


def model_replies(**part):
    with tracer.start_as_current_span("chat") as span:
        span.set_attribute("gen_ai.operation.name", "chat")
        span.set_attribute("gen_ai.response.model", "simulated")
        span.set_attribute("gen_ai.input.messages", json.dumps(history))
        add("assistant", **part)
        span.set_attribute("gen_ai.output.messages", json.dumps(history[-1:]))


with tracer.start_as_current_span("request", attributes={"sidecar.category": "refunds"}):
    add("user", type="text", content="Please refund order 1042.")
    model_replies(type="tool_call", id="call_1", name="refund", arguments={"order": "1042"})

    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    with tracer.start_as_current_span("execute_tool refund", attributes=tool) as span:
        span.set_status(trace.StatusCode.ERROR)
        add("tool", type="tool_call_response", id="call_1", response="403: permission denied")

    model_replies(type="text", content="I couldn't refund the order: I don't have permission.")

provider.shutdown()
