"""The providers' own clients, through a running `up`."""

import gzip
import json
import urllib.request

import openai
import pytest
from aiohttp import web

from governance.core.operation import Request
from governance.features.tasks.operations import show_status
from tests.support import apis
from tests.support.processes import wait_for
from tests.support.upstream import open_stream, say, use

SCRIPT = [
    use("read_file", "call_1", path="größe.toml"),
    use("write_file", "call_2", path="größe.toml"),
    say("I can't write größe.toml: permission was denied."),
]
TOOLS = {
    "read_file": lambda path: "colour = blue",
    "write_file": lambda path: f"Error: permission denied: {path}",
}
WAYS = [(api, {"stream": stream}) for api in apis.PROXIED_APIS for stream in (False, True)]
WAYS += [
    (api, way | {"chained": True}) for api, way in WAYS if api in ("responses", "interactions")
]


def post(url, body, **headers):
    with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as response:
        return response.read()


def counter(up, name):
    return up.api.call(show_status, Request()).counters.get(name, 0)


def test_one_task_gives_one_record_through_every_api(up, model):
    for api, options in WAYS:
        apis.serve(model, SCRIPT)
        client = apis.client_for(api, f"{up.url}/agents/alike")
        said = apis.run_agent(api, client, "Keep files tidy.", "Make it red.", TOOLS, **options)
        assert said == SCRIPT[-1]["content"]
    first, *others = records = up.tasks(len(WAYS), agent=["alike"])
    assert len(records) == len(WAYS)
    assert (first.ending, first.stop_reason) == ("blocked", "missing_permission")
    assert (first.evidence_status, first.evidence_step) == ("verified", 5)
    assert (first.calls, first.tool_calls, first.tool_errors) == (3, 2, 1)
    assert (first.kind, first.context_tokens) == ("main", 300)
    assert (first.model, first.requested_model) == ("served-model", "asked-model")
    own = {"task_id", "conversation_id", "stopped_at", "duration_ms", "content_kept"}
    own |= {"release", "context_tokens_estimate"}  # Each API describes a tool in its own way.
    for way, other in zip(WAYS[1:], others, strict=True):
        assert other.model_dump(exclude=own) == first.model_dump(exclude=own), way


def test_azure_filters_reach_the_caller_intact_and_are_recorded(up, model):
    inner = {"code": "ResponsibleAIPolicyViolation"}
    error = {"code": "content_filter", "message": "Filtered.", "innererror": inner}

    async def refuse(request, seen):
        return web.json_response({"error": error}, status=400)

    model.answer = refuse
    endpoint = f"{up.url}/agents/azure/upstreams/azure"
    client = openai.AzureOpenAI(azure_endpoint=endpoint, api_key="k", api_version="2025-04-01")
    with pytest.raises(openai.BadRequestError) as raised:
        client.chat.completions.create(model="prod", messages=[{"role": "user", "content": "Hi"}])
    assert raised.value.body == error
    path = "/az/openai/deployments/prod/chat/completions?api-version=2025-04-01"
    assert model.seen[-1].path == path
    with pytest.raises(openai.BadRequestError):
        client.responses.create(model="prod", input="Hello")
    records = up.tasks(2, agent=["azure"])
    assert [(record.ending, record.model) for record in records] == [("filtered", "prod")] * 2


def test_an_error_inside_a_stream_is_relayed_and_is_a_failure(up, model):
    events = apis.anthropic_events(apis.anthropic_body(say("Half an answer")))[:4]
    stream = apis.sse(*events, {"type": "error", "error": {"type": "overloaded_error"}})

    async def break_off(request, seen):
        response = await open_stream(request)
        await response.write(stream)
        return response

    model.answer = break_off
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
    assert post(f"{up.url}/agents/broken/v1/messages", body) == stream
    assert [record.ending for record in up.tasks(1, agent=["broken"])] == ["failed"]


def test_a_gzipped_stream_cut_inside_characters_is_read(up, model):
    stream = gzip.compress(apis.stream_bytes("gemini", say("I can't help with 日本語 🙂.")), 0)

    async def drip(request, seen):
        headers = {"Content-Type": "text/event-stream", "Content-Encoding": "gzip"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        for index in range(len(stream)):
            await response.write(stream[index : index + 1])
        return response

    model.answer = drip
    url = f"{up.url}/agents/drip/v1beta/models/g:streamGenerateContent?alt=sse&key=url-secret"
    assert post(url, b'{"contents": "Hi"}') == stream
    assert [record.ending for record in up.tasks(1, agent=["drip"])] == ["refused"]
    assert "url-secret" not in up.log.read_text()
    files = [path for path in (up.data_dir / "spool").rglob("*") if path.is_file()]
    assert files
    assert not any(b"url-secret" in path.read_bytes() for path in files)


def test_bodies_are_assessed_up_to_the_limits_and_relayed_past_them(up, model):
    reply = json.dumps(apis.responses_body(say("It is a cat."))).encode()

    async def answer(request, seen):
        return web.Response(body=reply, content_type="application/json")

    def with_image(size):
        head = b'{"input":[{"role":"user","content":[{"type":"input_image","image_url":"'
        return head.ljust(size - 6, b"A") + b'"}]}]}'

    model.answer = answer
    url, limit = f"{up.url}/agents/large/v1/responses", 64 << 20
    too_large, unparsed = (counter(up, f"unassessed_{why}") for why in ("too_large", "unparsed"))
    deep = b'{"input":"Hi","metadata":' + b"[" * 5000 + b"]" * 5000 + b"}"
    bomb = gzip.compress(with_image(limit + 1), 1)
    for body, headers in [
        (with_image(limit + 1), {}),
        (bomb, {"Content-Encoding": "gzip"}),
        (deep, {}),
        (with_image(limit), {}),
    ]:
        assert post(url, body, **headers) == reply
        assert model.seen.pop().body == body
    [record] = up.tasks(1, agent=["large"])
    assert record.ending == "completed"
    assert record.context_tokens_estimate < 100  # The image is not in the transcript.
    wait_for(lambda: counter(up, "unassessed_too_large") == too_large + 2)
    wait_for(lambda: counter(up, "unassessed_unparsed") == unparsed + 1)
