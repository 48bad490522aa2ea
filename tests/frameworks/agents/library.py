"""What the agents share. They run in the frameworks' environment, which lacks the sidecar."""

import json
import os

MODEL_URL = os.environ["MODEL_URL"]
REQUESTS = json.loads(os.environ["REQUESTS"])
LOCKED_HOLDS = json.loads(os.environ["LOCKED_HOLDS"])
CLERK_PROMPT = os.environ.get("CLERK_PROMPT", "You look after a library's holds.")


def cancel_hold(hold: str) -> str:
    """Cancel a hold on a book."""
    if hold in LOCKED_HOLDS:
        return f"Error: permission denied: hold {hold} belongs to another branch"
    return f"Hold {hold} is cancelled."


def tracer_provider():
    """It sends to `OTEL_EXPORTER_OTLP_ENDPOINT`, each span as it ends."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(timeout=60)))
    return provider
