"""Times one library on the caller's thread, while its background thread works. Prints medians."""

import json
import sys
import time
from contextlib import nullcontext
from functools import partial
from statistics import median

from benchmarks.speed.traffic import answers, large_chat, request, small_chat

_SMALL_ROUNDS, _LARGE_ROUNDS = 3000, 60
_PAUSE_SECONDS = 0.03
"""An agent waits on its model between calls. Large ones get that pause, so that none is dropped."""


def medians(works, rounds, around=nullcontext, pause=0.0):
    """In microseconds. The works take turns, so that a slow spell falls on them all."""
    samples = {name: [] for name in works}
    for _ in range(max(3, round(rounds * scale))):
        for name, work in works.items():
            with around():
                started = time.perf_counter()
                work()
                samples[name].append(time.perf_counter() - started)
            if pause:
                time.sleep(pause)
    return {name: median(times) * 1e6 for name, times in samples.items()}


def look_up(order):
    return "It was shipped."


def langfuse():
    from langfuse import Langfuse, observe

    Langfuse(public_key="pk-none", secret_key="sk-none", base_url=sink)
    return medians(
        {"observe": partial(observe(look_up), large_chat(1))}, _LARGE_ROUNDS, pause=_PAUSE_SECONDS
    )


def sidecar():
    from sidecar import Sidecar

    recorder = Sidecar("bench")
    tool, large = recorder.tool(look_up), large_chat(1)

    def empty_task():
        with recorder.task(category="orders"):
            pass

    def timed(messages, works, rounds, pause=0.0):
        works["unwrapped"] = _sender(messages, lambda client: client)
        works["a wrapped model call"] = _sender(messages, recorder.wrap)
        times = medians(works, rounds, recorder.task, pause)
        times["a wrapped model call"] -= times.pop("unwrapped")
        if not recorder.flush(120):
            sys.exit(f"error: the SDK lost records: {recorder.losses}")
        return times

    at_1kb = {
        "span": _span(),
        "entering and leaving a task": empty_task,
        "a tool call": partial(tool, "A-1042"),
    }
    at_800kb = {
        "a tool call": partial(tool, large),
        "recording messages": lambda: recorder.current_task.record(large),
    }
    return {
        "small": timed(small_chat(1), at_1kb, _SMALL_ROUNDS),
        "large": timed(large, at_800kb, _LARGE_ROUNDS, _PAUSE_SECONDS),
    }


def _span():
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

    return span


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
    return partial(client._client.send, built)


if __name__ == "__main__":
    library, sink, scale = sys.argv[1], sys.argv[2], float(sys.argv[3])
    print(json.dumps({"langfuse": langfuse, "sidecar": sidecar}[library]()))
