"""Sends every scenario through one way in, and returns the events that it recorded."""

import asyncio
import contextvars
import json
import urllib.request
import zlib
from contextlib import ExitStack, closing, suppress
from functools import partial

import openai
from aiohttp import web

from sidecar import Sidecar
from sidecar.capture.files import read_tasks
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.port import agent_port
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.delivery.spool import Spool
from sidecar.recording import Recorder
from sidecar.settings import Settings
from tests.conformance.scenarios import SCENARIOS
from tests.otlp import spans
from tests.support.upstream import chunk, completion, open_stream, running_upstream


def request_body(call):
    tools = [{"type": "function", "function": {"name": name}} for name in call.tools]
    return {"model": call.model, "messages": call.messages} | ({"tools": tools} if tools else {})


def response_body(call):
    if call.error:
        return {"error": {"code": call.error[1], "message": "The call failed."}}
    body = completion(call.reply, 100 * len(call.messages))
    if call.finish:
        body["choices"][0]["finish_reason"] = call.finish
    return body


def _name_in_pieces(call):
    [tool_call] = call.reply["tool_calls"]
    head, mark, tail = tool_call["function"]["name"].partition("_")
    opening = tool_call | {"index": 0, "function": {"name": head + mark}}
    yield chunk({"role": "assistant", "tool_calls": [opening]})
    yield chunk({"tool_calls": [{"index": 0, "function": tool_call["function"] | {"name": tail}}]})
    yield chunk({}, "tool_calls")
    yield f"data: {json.dumps(response_body(call) | {'choices': []})}\n\ndata: [DONE]\n\n".encode()


def _send(client, upstream, call):
    async def answer(request, seen):
        if not call.streams_name_in_pieces:
            return web.json_response(response_body(call), status=(call.error or [200])[0])
        response = await open_stream(request)
        await response.write(b"".join(_name_in_pieces(call)))
        return response

    upstream.answer = answer
    with suppress(openai.APIStatusError):
        create = partial(client.chat.completions.create, **request_body(call))
        list(create(stream=True)) if call.streams_name_in_pieces else create()


def _client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="test-key", max_retries=0)


def _spooled(folder):
    with closing(Spool(folder / "spool")) as spool:
        return [json.loads(record.payload) for record in spool.read(max_bytes=1 << 30)]


def _through_the_port(folder, send, upstream=None):
    async def serve():
        proxy = ProxySettings(port=0, upstream=upstream)
        async with agent_port(Settings(data_dir=folder), proxy, OtlpSettings()) as url:
            await asyncio.to_thread(send, url)

    asyncio.run(serve())
    return _spooled(folder)


def proxy(folder):
    def send(url):
        for name, scenario in SCENARIOS.items():
            with _client(f"{url}/agents/{name}") as client:
                for call in scenario.calls:
                    _send(client, upstream, call)

    with running_upstream() as upstream:
        return _through_the_port(folder, send, upstream.url)


def sdk(folder, *, uses_task_contexts=False):
    with running_upstream() as upstream:
        for name, scenario in SCENARIOS.items():
            with Sidecar(name, data_dir=folder) as sidecar, _client(upstream.url) as client:
                send = partial(_send, sidecar.wrap(client), upstream)
                if uses_task_contexts:
                    _send_in_task_contexts(sidecar, scenario.calls, send)
                else:
                    for call in scenario.calls:
                        send(call)
                assert sidecar.flush(60), sidecar.losses
    return _spooled(folder)


def _send_in_task_contexts(sidecar, calls, send):
    """Each request has a context, and its subagent one inside that."""
    contexts = {}
    with ExitStack() as stack:
        for call in calls:
            if (key := (call.request, call.subagent)) not in contexts:
                outer = contexts.get((call.request, None), contextvars.Context())
                context = contexts[key] = outer.copy()
                task = context.run(sidecar.task, conversation="one", agent=call.subagent)
                context.run(task.__enter__)
                stack.callback(context.run, task.__exit__, None, None, None)
            contexts[key].run(send, call)


def otlp_spans(name, *, has_trace_per_call):
    # Fixed ids, since the ids of imported tasks follow from them.
    seed, runs, made = zlib.crc32(name.encode()) << 16, {}, []
    for number, call in enumerate(SCENARIOS[name].calls, 1):
        run = runs.setdefault(call.request, spans.Run(rootless=has_trace_per_call))
        attributes = spans.genai(call.messages, call.reply or {"role": "assistant", "content": ""})
        attributes["gen_ai.request.model"] = call.model
        attributes["gen_ai.tool.definitions"] = json.dumps(request_body(call).get("tools", []))
        if call.finish:
            attributes["gen_ai.response.finish_reasons"] = [call.finish]
        if call.error:
            lost = ("gen_ai.output", "gen_ai.response", "gen_ai.usage")
            attributes = {key: v for key, v in attributes.items() if not key.startswith(lost)}
        error = call.error and f"Error code: {call.error[0]} - {response_body(call)}"
        span = run.span(attributes, error=error, span_id=(seed + number).to_bytes(8, "little"))
        span.trace_id = (seed + (number if has_trace_per_call else call.request)).to_bytes(16)
        made.append(span)
    return made


def otlp_live(folder, *, has_trace_per_call=False):
    def send(url):
        for name in SCENARIOS:
            # The last call first: exporters promise no order.
            for span in reversed(otlp_spans(name, has_trace_per_call=has_trace_per_call)):
                body = spans.request([span], resource={"service.name": name})
                headers = {"Content-Type": "application/x-protobuf"}
                request = urllib.request.Request(f"{url}/v1/traces", body, headers)
                urllib.request.urlopen(request, timeout=60).close()

    return _through_the_port(folder, send)


def write_otlp_files(folder, *, has_trace_per_call=False):
    for name in SCENARIOS:
        made = otlp_spans(name, has_trace_per_call=has_trace_per_call)
        (folder / f"{name}.pb").write_bytes(spans.request(made, resource={"service.name": name}))
    return sorted(folder.glob("*.pb"))


def write_call_logs(folder):
    for name, scenario in SCENARIOS.items():
        records = (
            {"agent": name, "timestamp": 1_790_000_000 + number}
            | {"request": request_body(call), "response": response_body(call)}
            for number, call in enumerate(scenario.calls)
        )
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    return sorted(folder.glob("*.jsonl"))


def _imported(folder, write, **options):
    recorder = Recorder.load(Settings(data_dir=folder / "data"))
    return [
        item.model_dump(mode="json")
        for path in write(folder, **options)
        for task in read_tasks([path], recorder.signals.finishing_tools)
        for item in recorder.whole_task(task).items
    ]


WAYS_IN = {
    "proxy": proxy,
    "sdk": sdk,
    "sdk_task_contexts": partial(sdk, uses_task_contexts=True),
    "otlp_live": otlp_live,
    "otlp_live_trace_per_call": partial(otlp_live, has_trace_per_call=True),
    "otlp_file": partial(_imported, write=write_otlp_files),
    "otlp_file_trace_per_call": partial(_imported, write=write_otlp_files, has_trace_per_call=True),
    "call_log": partial(_imported, write=write_call_logs),
}
