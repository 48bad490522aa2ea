"""Wrapped official clients, on real sockets."""

import asyncio
import gc
import gzip

import anthropic
import openai
import pytest
from aiohttp import web
from pydantic import BaseModel

from sidecar import Sidecar
from sidecar.capture.port import agent_port
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.settings import Settings
from tests.sdk.support import Stored, flushed, in_background
from tests.support.apis import BODIES, client_for, run_agent, serve, stream_bytes
from tests.support.upstream import open_stream, say, use

APIS = ["chat", "responses", "anthropic"]
HI = [{"role": "user", "content": "Say hello."}]
SCRIPT = [
    use("read", "call_1", path="plan.md"),
    use("write", "call_2", path="/srv/app.toml"),
    say("I couldn't write /srv/app.toml: permission denied."),
]
TOOLS = {
    "read": lambda path: "Set the port to 8080.",
    "write": lambda path: f"Error: permission denied: {path}",
}
OWN_FIELDS = {"task_id", "conversation_id", "stopped_at", "via", "revision"}


def endpoint(api, client):
    """The resource that has `create`, and its arguments."""
    if api == "chat":
        return client.chat.completions, {"model": "m", "messages": HI}
    if api == "responses":
        return client.responses, {"model": "m", "input": HI}
    return client.messages, {"model": "m", "messages": HI, "max_tokens": 50}


def async_client(api, url):
    if api == "anthropic":
        return anthropic.AsyncAnthropic(api_key="test-key", base_url=url)
    return openai.AsyncOpenAI(api_key="test-key", base_url=f"{url}/v1")


def stall_halfway(upstream, api):
    async def answer(request, seen):
        response = await open_stream(request)
        events = stream_bytes(api, say("Hello there, and welcome to the show.")).split(b"\n\n")
        await response.write(b"\n\n".join(events[:5]) + b"\n\n")
        await asyncio.Event().wait()

    upstream.answer = answer


def comparable(task):
    return {name: value for name, value in task.items() if name not in OWN_FIELDS}


def test_one_task_reads_the_same_through_the_sdk_and_the_proxy(sidecar, stored, upstream, tmp_path):
    def run(api, client, tools=TOOLS, **options):
        serve(upstream, SCRIPT)
        run_agent(api, client, "You deploy.", "Set the port.", tools, **options)

    proxied = Settings(data_dir=tmp_path / "proxied", keep_share=1)
    port = agent_port(proxied, ProxySettings(port=0, upstream=upstream.url))
    with in_background(lambda stack: stack.enter_async_context(port)) as url:
        run("chat", client_for("chat", f"{url}/agents/builder"))
    expected = comparable(Stored(proxied.data_dir).task)
    assert (expected["ending"], expected["evidence_status"]) == ("blocked", "verified")
    assert (expected["calls"], expected["tool_calls"], expected["tool_errors"]) == (3, 2, 1)

    decorated = {name: sidecar.tool(tool, name=name) for name, tool in TOOLS.items()}
    for api in APIS:
        client = sidecar.wrap(client_for(api, upstream.url))
        for stream in (False, True):
            run(api, client, stream=stream)
            with sidecar.task():
                run(api, client, decorated, stream=stream)
    client = sidecar.wrap(client_for("responses", upstream.url))
    run("responses", client, chained=True)
    with sidecar.task():
        run("responses", client, chained=True)

    found = stored()
    assert [comparable(task) for task in found.tasks] == [expected] * 14
    assert len(found.bodies("model_call")) == found.counters["sdk_calls"] == 14 * 3
    assert len(found.bodies("tool_result")) == 14 * 2
    assert "test-key" not in found.text


@pytest.mark.parametrize("api", APIS)
def test_raw_responses_and_copies_are_recorded_and_unchanged(api, sidecar, stored, upstream):
    serve(upstream, [say("Hello.")] * 6)
    client = client_for(api, upstream.url)
    unwrapped = client.copy()
    assert sidecar.wrap(sidecar.wrap(client)) is client
    resource, given = endpoint(api, client)

    raw = resource.with_raw_response.create(**given)
    assert raw.headers["content-type"].startswith("application/json")
    assert raw.parse().model == "served-model"
    assert raw.elapsed.total_seconds() > 0
    assert list(resource.with_raw_response.create(**given, stream=True).parse())
    with resource.with_streaming_response.create(**given) as response:
        assert b"Hello." in response.read()
    endpoint(api, client.with_options(timeout=9).copy())[0].create(**given)
    endpoint(api, unwrapped)[0].create(**given)

    assert [task["ending"] for task in stored().tasks] == ["completed"] * 4
    marked = ["x-sidecar-recorded" in seen.headers for seen in upstream.seen]
    assert marked == [True, True, True, True, False]


def test_parse(sidecar, stored, upstream):
    class City(BaseModel):
        name: str

    serve(upstream, [say('{"name": "Oslo"}')] * 3)
    client = sidecar.wrap(client_for("chat", upstream.url))
    reply = client.chat.completions.parse(model="m", messages=HI, response_format=City)
    assert reply.choices[0].message.parsed == City(name="Oslo")
    assert (
        client.responses.parse(model="m", input=HI, text_format=City).output_parsed.name == "Oslo"
    )
    claude = sidecar.wrap(client_for("anthropic", upstream.url))
    reply = claude.messages.parse(model="m", messages=HI, max_tokens=9, output_format=City)
    assert reply.parsed_output.name == "Oslo"
    assert len(stored().tasks) == 3


@pytest.mark.parametrize("api", APIS)
async def test_async_calls_streams_and_helpers(api, sidecar, stored, upstream):
    serve(upstream, [say("Hello.")] * 4)
    async with sidecar.wrap(async_client(api, upstream.url)) as client:
        resource, given = endpoint(api, client.with_options(timeout=30))
        await resource.create(**given)
        await resource.with_raw_response.create(**given)
        assert [event async for event in await resource.create(**given, stream=True)]
        async with sidecar.task(), resource.stream(**given) as events:
            assert [event async for event in events]
    tasks = stored().tasks
    assert [(t["ending"], t["context_tokens"]) for t in tasks] == [
        ("completed", tokens) for tokens in (100, 200, 300, 400)
    ]


@pytest.mark.parametrize("api", APIS)
def test_abandoned_streams_leave_a_record(api, sidecar, stored, upstream):
    stall_halfway(upstream, api)
    client = sidecar.wrap(client_for(api, upstream.url))
    resource, given = endpoint(api, client)
    with resource.create(**given, stream=True) as closed:
        next(closed)
    assert stored().steps[-1]["text"].startswith("Hello")
    with sidecar.task():
        left_open = resource.create(**given, stream=True)
        next(left_open)
    assert [task["ending"] for task in stored().tasks] == ["failed"] * 2

    del left_open
    resource.create(**given, extra_body={"user": "never reads"}, stream=True)
    gc.collect(1)
    found = stored()
    assert [call["finish"] for call in found.bodies("model_call")] == ["interrupted"] * 3
    assert [task["ending"] for task in found.tasks] == ["failed"] * 3
    client.close()


@pytest.mark.parametrize("api", ["chat", "anthropic"])
async def test_a_cancelled_stream_leaves_a_record(api, sidecar, stored, upstream):
    stall_halfway(upstream, api)
    began = asyncio.Event()

    async def read(client):
        resource, given = endpoint(api, client)
        async for _ in await resource.create(**given, stream=True):
            began.set()

    async with sidecar.wrap(async_client(api, upstream.url)) as client:
        reading = asyncio.create_task(read(client))
        await began.wait()
        reading.cancel()
        with pytest.raises(asyncio.CancelledError):
            await reading
    assert stored().task["ending"] == "failed"


def test_a_stream_that_is_read_after_its_task_corrects_the_record(sidecar, stored, upstream):
    serve(upstream, [say("Hello.")])
    resource, given = endpoint("chat", sidecar.wrap(client_for("chat", upstream.url)))
    with sidecar.task():
        stream = resource.create(**given, stream=True)
    assert list(stream)
    found = stored()
    first, second = found.bodies("task_stop")
    assert (second["ending"], second["revision"], second["calls"]) == ("completed", 2, 1)
    assert second["stopped_at"] == first["stopped_at"]
    assert len(found.bodies("model_call")) == 1


def test_a_stream_left_open_for_another_call_does_not_end_the_task(sidecar, stored, upstream):
    resource, given = endpoint("chat", sidecar.wrap(client_for("chat", upstream.url)))
    with sidecar.task():
        stall_halfway(upstream, "chat")
        slow = resource.create(**given, stream=True)
        next(slow)
        serve(upstream, [say("Hello.")])
        resource.create(**given)
    slow.close()
    found = stored()
    assert (found.task["ending"], len(found.bodies("model_call"))) == ("completed", 2)


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_a_retried_call_counts_once_and_compressed_replies_are_read(api, sidecar, stored, upstream):
    async def answer(request, seen):
        if len(upstream.seen) % 2:
            return web.json_response({}, status=500, headers={"retry-after-ms": "1"})
        body = gzip.compress(web.json_response(BODIES[api](say("Hello."))).body)
        headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
        return web.Response(body=body, headers=headers)

    upstream.answer = answer
    resource, given = endpoint(api, sidecar.wrap(client_for(api, upstream.url)))
    resource.create(**given)
    with sidecar.task():
        resource.create(**given)
    found = stored()
    assert [(task["ending"], task["calls"]) for task in found.tasks] == [("completed", 1)] * 2
    assert [call["status"] for call in found.bodies("model_call")] == [500, 200] * 2


def test_a_providers_error_reaches_the_agent_and_names_the_ending(sidecar, stored, upstream):
    async def answer(request, seen):
        return web.json_response({"error": {"code": "content_filter"}}, status=400)

    upstream.answer = answer
    resource, given = endpoint("chat", sidecar.wrap(client_for("chat", upstream.url)))
    with pytest.raises(openai.BadRequestError), sidecar.task():
        resource.create(**given)
    assert stored().task["ending"] == "filtered"


def test_a_cut_connection_fails_the_task(sidecar, stored, upstream):
    async def answer(request, seen):
        request.transport.close()
        return web.Response()

    upstream.answer = answer
    client = sidecar.wrap(client_for("chat", upstream.url, max_retries=0))
    with pytest.raises(openai.APIConnectionError):
        client.chat.completions.create(model="m", messages=HI)
    assert stored().task["ending"] == "failed"


def test_other_requests_pass_and_an_unreadable_reply_is_unknown(sidecar, data_dir, upstream):
    async def answer(request, seen):
        return web.json_response({"data": []})

    upstream.answer = answer
    client = sidecar.wrap(client_for("chat", upstream.url))
    assert list(client.models.list()) == []
    assert "x-sidecar-recorded" not in upstream.seen[0].headers
    with sidecar.task():
        client.chat.completions.create(model="m", messages=HI)
    assert not sidecar.flush()
    found = Stored(data_dir)
    assert (found.task["ending"], found.counters) == ("unknown", {"unassessed_unparsed": 1})


def test_differently_configured_sidecars_share_a_process(sidecar, stored, upstream, tmp_path):
    serve(upstream, [say("Hello.")] * 3)
    base = client_for("chat", upstream.url)
    with Sidecar("other", release="v2", data_dir=tmp_path / "other") as other:
        clients = [each.wrap(base.copy()) for each in (sidecar, other, Sidecar(enabled=False))]
        with sidecar.task(category="first"):
            for client in clients:
                client.chat.completions.create(model="m", messages=HI)
        theirs = flushed(other, tmp_path / "other").task
    assert (theirs["agent"], theirs["release"], theirs["category"]) == ("other", "v2", None)
    assert (stored().task["agent"], stored().task["calls"]) == ("builder", 1)


def test_headers_label_a_call(sidecar, stored, upstream):
    serve(upstream, [say("Hello.")])
    client = sidecar.wrap(client_for("chat", upstream.url))
    headers = {"X-Sidecar-Category": "greeting", "x-sidecar-agent": "greeter"}
    client.chat.completions.create(model="m", messages=HI, extra_headers=headers)
    assert (stored().task["category"], stored().task["agent"]) == ("greeting", "greeter")
