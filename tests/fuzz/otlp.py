"""Fuzzes OTLP's decoders: `python -m tests.fuzz.otlp -max_total_time=120` (needs atheris).

An input's first byte says whether the rest is a request, or a list of edits to a well-formed one.
The edits reach the JSON inside attributes, which mutated bytes seldom leave whole.
"""

import copy
import json
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.fuzz.readers import places

_ODD_VALUES = [
    *(None, True, -1, 1e308, float("nan"), 2**70, "", "\ud83d", "{", "[{}]", "9" * 400, "0" * 16),
    *("user", "assistant", "tool", "system", "tool_call", "tool_call_response", "invoke_agent"),
    *([], [None], [[]], [{}], {}, {"type": []}, {"role": "assistant"}, [{"toolResult": 1}]),
]


@cache
def well_formed_requests():
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    from tests.otlp import spans

    run, messages = spans.Run(), spans.blocked_messages()
    conventions = spans.genai, spans.openinference, spans.openllmetry, spans.bodies_only
    traces = [[*run.calls(messages, c), run.tool(messages[4], error="x")] for c in conventions]
    logs = spans.message_logs(traces[0][0], *spans.each_call(messages)[-1])
    parsed = [TracesData.FromString(spans.request(each)) for each in traces]
    parsed.append(LogsData.FromString(spans.request(logs)))
    return [(each.SerializeToString(), json.dumps(MessageToDict(each))) for each in parsed]


def edit(document, choices):
    if not (found := list(places(document))) or len(choices) < 3:
        return document
    holder, key = found[int.from_bytes(choices[:2]) % len(found)]
    how = choices[2]
    if how < 32:
        del holder[key]
    elif how < 64:
        other, other_key = found[how * choices[0] % len(found)]
        holder[key] = copy.deepcopy(other[other_key])
    elif how < 160 and isinstance(holder[key], str):
        with suppress(ValueError):
            holder[key] = json.dumps(edit(json.loads(holder[key]), choices[3:]))
    else:
        holder[key] = copy.deepcopy(_ODD_VALUES[how % len(_ODD_VALUES)])
    return document


def edited_request(choices):
    seeds = well_formed_requests()
    document = json.loads(seeds[choices[0] % len(seeds)][1])
    for at in range(1, min(len(choices), 49), 6):
        edit(document, choices[at : at + 6])
    return json.dumps(document).encode()


def check(data, rig):
    """Any request is taken or refused, and any file read or reported, with no fault on the way."""
    from sidecar.capture.otlp.files import read_otlp
    from sidecar.capture.otlp.wire import OtlpSignal

    if len(data) < 2:
        return
    body = edited_request(data[1:]) if data[0] % 2 else data[1:]
    signal = OtlpSignal.LOGS if data[0] & 2 else OtlpSignal.TRACES
    if sum(data) % 8 == 0:  # Staging and assessment are slow, and the decoders are the same.
        assert rig.post(body, signal, body.startswith(b"{")).status in (200, 400)
        rig.wait(1801).wait(4000)
    assert all("saved" in str(e) for e in read_otlp([("saved", body)]) if isinstance(e, Exception))


def main():
    import atheris

    with atheris.instrument_imports(include=["sidecar.capture.otlp"]):
        import sidecar.capture.otlp.files  # noqa: F401
        from tests.otlp.rig import Rig

    requests = well_formed_requests()
    seeds = [head + protobuf for protobuf, _ in requests for head in (b"\0", b"\2")]
    seeds += [bytes([1, n, *range(n, 250, 9)]) for n in range(len(requests))]
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        rig = Rig(Path(folder))
        atheris.Setup([*sys.argv, corpus], lambda data: check(data, rig))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
