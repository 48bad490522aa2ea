"""Spans a second, from the first request until the last can be queried, beside Phoenix."""

import json
import time
import urllib.request
from random import Random

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.speed import peers
from benchmarks.speed.figures import Figure, InvalidRunError
from benchmarks.speed.processes import fetch, open_spool, sidecar
from benchmarks.speed.traffic import SYSTEM, answers, prose
from governance.core.operation import Request
from governance.features.tasks.operations import show_status
from governance.interfaces.api.address import announced_url, local_token
from governance.interfaces.client import RemoteClient
from sidecar.settings import Settings

BATCH = 512
"""The OpenTelemetry SDK's default."""

_PHOENIX_COUNT = json.dumps({"query": "{projects {edges {node {recordCount}}}}"}).encode()


def measure(folder, options):
    for work, spans_of in (("agent traces", _agent_trace), ("a task in each", _lone_call)):
        (own := folder / spans_of.__name__).mkdir()
        ours = _ours(own, spans_of, 20 * len(spans_of(Random(0))) * options.scale)
        theirs = None if options.no_peers else _phoenix(own, spans_of, 5 * options.scale)
        work = f"OTLP, 1 KB spans until queryable, {work}"
        yield Figure(work, "/s", ours, "Phoenix", theirs, at_least=40)


def _ours(folder, spans_of, batches):
    with sidecar(folder, "up") as server, open_spool(folder) as spool:
        settings = Settings(data_dir=folder / "data")
        api = RemoteClient(announced_url(settings), local_token(settings))

        def stored_spans():
            return api.call(show_status, Request()).tasks * len(spans_of(Random(0)))

        rate = _rate(server.url, spans_of, batches, stored_spans)
        if lost := [n for n, count in spool.counters().items() if count and "unassessed" in n]:
            raise InvalidRunError(f"the sidecar lost work: {lost}")
        return rate


def _phoenix(folder, spans_of, batches):
    with peers.phoenix(folder) as server:

        def stored_spans():
            projects = json.loads(fetch(f"{server.url}/graphql", _PHOENIX_COUNT))["data"][
                "projects"
            ]
            return sum(edge["node"]["recordCount"] for edge in projects["edges"])

        return _rate(server.url, spans_of, batches, stored_spans)


def _rate(url, spans_of, batches, stored_spans):
    random, sent = Random(1), 0
    for size, count in ((8, 1), (BATCH, max(1, round(batches)))):  # The first warms it up.
        bodies = [_export(random, spans_of, size) for _ in range(count)]
        started, sent = time.perf_counter(), sent + size * count
        for body in bodies:
            headers = {"Content-Type": "application/x-protobuf"}
            urllib.request.urlopen(
                urllib.request.Request(f"{url}/v1/traces", body, headers)
            ).close()
        while (stored := stored_spans()) < sent:
            if time.perf_counter() > started + 600:
                raise InvalidRunError(f"{url} shows only {stored:,} of {sent:,} spans")
            time.sleep(0.2)
    return size * count / (time.perf_counter() - started)


def _export(random, spans_of, size):
    export = ExportTraceServiceRequest()
    group = export.resource_spans.add()
    group.resource.attributes.add(key="service.name").value.string_value = "bench"
    spans = group.scope_spans.add().spans
    while len(spans) < size:
        trace, root, now = random.randbytes(16), random.randbytes(8), time.time_ns()
        for index, attributes in enumerate(members := spans_of(random)):
            is_root = index == len(members) - 1
            span = spans.add(
                name=attributes["openinference.span.kind"],
                trace_id=trace,
                span_id=root if is_root else random.randbytes(8),
                parent_span_id=b"" if is_root else root,
                start_time_unix_nano=now + (0 if is_root else index * 10**6),
                end_time_unix_nano=now + (index + 1) * 10**6,
            )
            for key, value in attributes.items():
                field = "int_value" if isinstance(value, int) else "string_value"
                setattr(span.attributes.add(key=key).value, field, value)
    return export.SerializeToString()


_ANSWERS = answers(2000)


def _call(history, reply):
    """In OpenInference's attributes, which are Phoenix's own."""
    attributes = {"openinference.span.kind": "LLM", "llm.model_name": "mock"}
    attributes |= {"llm.token_count.prompt": 250, "llm.token_count.completion": 40}
    for name, messages in (("input", history), ("output", [reply])):
        for index, message in enumerate(messages):
            attributes |= {
                f"llm.{name}_messages.{index}.message.{k}": v for k, v in message.items()
            }
    return attributes


def _opening(random, length):
    return [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": prose(random, length)},
    ]


def _lone_call(random):
    return [_call(_opening(random, 300), {"role": "assistant", "content": random.choice(_ANSWERS)})]


def _agent_trace(random):
    """Two model calls and the tool between them, under an agent's span."""
    history, answer = _opening(random, 300), random.choice(_ANSWERS)
    call_id, result = f"call_{random.randbytes(12).hex()}", prose(random, 300)
    arguments = json.dumps({"order": random.randrange(10**5)})
    function = {"id": call_id, "function.name": "look_up", "function.arguments": arguments}
    asks = {"role": "assistant"} | {f"tool_calls.0.tool_call.{k}": v for k, v in function.items()}
    told = {"role": "tool", "tool_call_id": call_id, "content": result}
    tool = {"openinference.span.kind": "TOOL", "tool.name": "look_up", "tool.id": call_id}
    agent = {"openinference.span.kind": "AGENT", "input.value": history[1]["content"]}
    return [
        _call(history, asks),
        tool | {"input.value": arguments, "output.value": result},
        _call([*history, asks, told], {"role": "assistant", "content": answer}),
        agent | {"output.value": answer},
    ]
