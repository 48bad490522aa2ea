"""Times one library on the caller's thread, while its background thread works. Prints medians."""

import json
import sys
import time
from statistics import median

from benchmarks.speed.traffic import answers, large_chat, request, small_chat

SMALL, LARGE = 3000, 60
"""How many calls are timed."""


def microseconds(work, count, pause=0.0):
    """An agent waits on its model between calls. Large ones get that pause, so none is dropped."""
    samples = []
    for _ in range(max(3, round(count * scale))):
        started = time.perf_counter()
        work()
        samples.append(time.perf_counter() - started)
        if pause:
            time.sleep(pause)
    return median(samples) * 1e6


def look_up(order):
    return "It was shipped."


def otel():
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"{sink}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=100_000))
    tracer, attributes = provider.get_tracer("bench"), {f"key.{n}": f"value {n}" for n in range(10)}

    def span():
        with tracer.start_as_current_span("call", attributes=attributes):
            pass

    return {"span": microseconds(span, SMALL)}


def langfuse():
    from langfuse import Langfuse, observe

    Langfuse(public_key="pk-none", secret_key="sk-none", base_url=sink)
    observed, messages = observe(look_up), large_chat(1)
    return {"large": microseconds(lambda: observed(messages), LARGE, 0.03)}


def sidecar():
    from sidecar import Sidecar

    recorder = Sidecar("bench")
    tool, large = recorder.tool(look_up), large_chat(1)

    def in_tasks(work, count, pause=0.0):
        """Each call has a task of its own, which isn't timed."""
        samples = []
        for _ in range(max(3, round(count * scale))):
            with recorder.task() as task:
                started = time.perf_counter()
                work(task)
                samples.append(time.perf_counter() - started)
            if pause:
                time.sleep(pause)
        if not recorder.flush(120):
            sys.exit(f"error: the SDK lost records: {recorder.losses}")
        return median(samples) * 1e6

    def empty_task():
        with recorder.task(category="orders"):
            pass

    def added_to_a_call(messages, count, pause=0.0):
        plain, wrapped = _sender(messages, lambda client: client), _sender(messages, recorder.wrap)
        return in_tasks(wrapped, count, pause) - in_tasks(plain, count, pause)

    return {
        "entering and leaving a task": microseconds(empty_task, SMALL),
        "a tool call": in_tasks(lambda task: tool("A-1042"), SMALL),
        "a wrapped model call": added_to_a_call(small_chat(1), SMALL),
        "a tool call, 800 KB": in_tasks(lambda task: tool(large), LARGE, 0.03),
        "a wrapped model call, 800 KB": added_to_a_call(large, LARGE, 0.03),
        "recording messages, 800 KB": in_tasks(lambda task: task.record(large), LARGE, 0.03),
    }


def _sender(messages, wrap):
    """Sends where `wrap` watches: the client's own work above that varies by more than we add."""
    import httpx2
    from openai import OpenAI

    message = {"role": "assistant", "content": answers(1)[0]}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=body))
    client = wrap(
        OpenAI(api_key="none", base_url=sink, http_client=httpx2.Client(transport=transport))
    )
    built = client._client.build_request(
        "POST",
        f"{sink}/v1/chat/completions",
        content=request(messages),
        headers={
            name: value for name, value in client.default_headers.items() if type(value) is str
        },
    )
    return lambda task: client._client.send(built)


if __name__ == "__main__":
    library, sink, scale = sys.argv[1], sys.argv[2], float(sys.argv[3])
    print(json.dumps({"otel": otel, "langfuse": langfuse, "sidecar": sidecar}[library]()))
