"""An agent can't tell the proxy from the upstream."""

import asyncio
import gzip
import http.client
import json
import threading
from contextlib import closing
from urllib.parse import urlsplit

import aiohttp
import brotli
import openai
import pytest
from aiohttp import web

from governance.core.operation import Request
from governance.features.tasks.operations import show_status
from tests.support.processes import wait_for
from tests.support.upstream import chunk, completion, open_stream, say, use

QUESTION = {"model": "asked-model", "messages": [{"role": "user", "content": "Grüße?"}]}


def raw(url, method, path, body=None, headers=()):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.getheaders(), response.read()


def counter(up, name):
    return up.api.call(show_status, Request()).counters.get(name, 0)


def experience_sync(url, stream):
    got = []
    with openai.OpenAI(base_url=url + "/v1", api_key="key", max_retries=0) as client:
        try:
            answer = client.chat.completions.create(**QUESTION, stream=stream)
            for piece in answer if stream else [answer]:
                got.append(piece.model_dump())
        except Exception as error:
            got.append((type(error), getattr(error, "body", None)))
    return got


def experience_async(url, stream):
    async def call():
        got = []
        async with openai.AsyncOpenAI(base_url=url + "/v1", api_key="key", max_retries=0) as client:
            try:
                answer = await client.chat.completions.create(**QUESTION, stream=stream)
                if stream:
                    async for piece in answer:
                        got.append(piece.model_dump())
                else:
                    got.append(answer.model_dump())
            except Exception as error:
                got.append((type(error), getattr(error, "body", None)))
        return got

    return asyncio.run(call())


async def rate_limited(request, seen):
    return web.json_response({"error": {"message": "slow down"}}, status=429)


async def bad_gateway_page(request, seen):
    return web.Response(text="<html>Bad gateway</html>", status=502, content_type="text/html")


async def cut_mid_stream(request, seen):
    response = await open_stream(request)
    await response.write(chunk({"content": "Hel"}) + chunk({"content": "lo"}))
    request.transport.close()
    return response


async def error_in_stream(request, seen):
    response = await open_stream(request)
    await response.write(chunk({"content": "Hi"}) + b'data: {"error": {"message": "busy"}}\n\n')
    return response


@pytest.mark.parametrize("experience", [experience_sync, experience_async])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "behaviour",
    [say("Schön 🙂 done."), use("look", q="é"), rate_limited, bad_gateway_page, cut_mid_stream],
    ids=["text", "tool", "429", "502", "cut"],
)
def test_the_official_client_has_the_same_experience(up, model, experience, stream, behaviour):
    if callable(behaviour):
        model.answer = behaviour
    else:
        model.script(lambda messages: behaviour)
    direct = experience(model.url, stream)
    assert direct
    assert experience(up.url, stream) == direct
    first, second = (dict(s.headers.items()) for s in model.seen)
    first.pop("Connection")
    assert (first, model.seen[0].body) == (second, model.seen[1].body)


@pytest.mark.parametrize("behaviour", [cut_mid_stream, error_in_stream, rate_limited])
def test_a_broken_call_is_a_failed_task(up, model, agent, behaviour):
    model.answer = behaviour
    assert isinstance(experience_sync(f"{up.url}/agents/{agent}", stream=True)[-1], tuple)
    assert [task.ending for task in up.tasks(1, agent=[agent])] == ["failed"]


@pytest.mark.parametrize(("name", "encode"), [("gzip", gzip.compress), ("br", brotli.compress)])
def test_headers_and_encoded_bytes_arrive_unchanged(up, model, agent, name, encode):
    body = encode(json.dumps(completion(say("All done."))).encode())
    sent = [("Content-Encoding", name), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]

    async def answer(request, seen):
        return web.Response(body=body, headers=sent, status=201, content_type="application/json")

    model.answer = answer
    request = gzip.compress(json.dumps(QUESTION).encode())
    headers = {"Content-Encoding": "gzip", "x-sidecar-agent": agent, "X-Sidecar-Category": "faq"}
    path = "/v1/chat/completions?api-version=1&x=%2F+y"
    direct, proxied = (raw(url, "POST", path, request, headers) for url in (model.url, up.url))

    def undated(answer):
        return answer[0], [pair for pair in answer[1] if pair[0] != "Date"], answer[2]

    assert undated(proxied) == undated(direct)
    forwarded = model.seen[1]
    assert (forwarded.path, forwarded.body) == (path, request)
    assert not [name for name in forwarded.headers if name.lower().startswith("x-sidecar")]
    [task] = up.tasks(1, agent=[agent])
    assert (task.ending, task.category) == ("completed", "faq")
    assert (task.model, task.requested_model) == ("served-model", "asked-model")


def test_each_chunk_arrives_before_the_next_is_sent(up, model):
    got_first = threading.Event()

    async def answer(request, seen):
        response = await open_stream(request)
        await response.write(chunk({"content": "first"}))
        assert await asyncio.to_thread(got_first.wait, 60)
        await response.write(chunk({"content": "second"}, "stop"))
        return response

    model.answer = answer
    client = openai.OpenAI(base_url=up.url + "/v1", api_key="key", timeout=30)
    pieces = client.chat.completions.create(**QUESTION, stream=True)
    assert next(pieces).choices[0].delta.content == "first"
    got_first.set()
    assert [piece.choices[0].delta.content for piece in pieces] == ["second"]


def test_an_agent_that_hangs_up_closes_the_upstream_and_leaves_a_record(up, model, agent):
    closed = threading.Event()

    async def answer(request, seen):
        response = await open_stream(request)
        await response.write(chunk({"content": "first"}))
        try:
            await asyncio.sleep(60)
        finally:
            closed.set()

    model.answer = answer
    client = openai.OpenAI(base_url=f"{up.url}/agents/{agent}/v1", api_key="key")
    with client.chat.completions.create(**QUESTION, stream=True) as pieces:
        next(pieces)
    assert closed.wait(30)
    assert [task.ending for task in up.tasks(1, agent=[agent])] == ["failed"]


@pytest.mark.parametrize(
    ("method", "path", "body", "counted_as"),
    [
        ("GET", "/v1/models?limit=2", None, "relayed_other"),
        ("POST", "/v1/files", b"\x00\xff" * 300_000, "relayed_other"),
        ("POST", "/v1/chat/completions", b"{not json", "unassessed_unparsed"),
        ("POST", "/v1/chat/completions", b"[" * 100_000, "unassessed_unparsed"),
        ("POST", "/v1/chat/completions", b" " * 3_000_000, "unassessed_too_large"),
    ],
    ids=["get", "upload", "broken", "deep", "large"],
)
def test_what_is_not_assessed_is_relayed_and_counted(up, model, method, path, body, counted_as):
    async def echo(request, seen):
        return web.Response(body=seen.body, status=418)

    model.answer = echo
    before = counter(up, counted_as)
    status, _, echoed = raw(up.url, method, path, body)
    assert (status, echoed, model.seen[0].path) == (418, body or b"", path)
    wait_for(lambda: counter(up, counted_as) == before + 1)


def test_a_redirect_is_passed_on_and_not_followed(up, model):
    async def redirect(request, seen):
        return web.Response(status=307, headers={"Location": "/elsewhere"})

    model.answer = redirect
    status, headers, _ = raw(up.url, "GET", "/v1/models")
    assert (status, dict(headers)["Location"], len(model.seen)) == (307, "/elsewhere", 1)


def test_only_configured_upstreams_are_reached(up, model, upstream):
    async def ok(request, seen):
        return web.Response()

    model.answer = upstream.answer = ok
    other = urlsplit(upstream.url).netloc
    raw(up.url, "GET", f"{upstream.url}/v1/models")
    raw(up.url, "GET", f"//{other}/v1/models", headers={"Host": other})
    assert raw(up.url, "GET", "/upstreams/other/v1/models")[0] == 404
    assert raw(up.url, "GET", "/v1/%2e%2e/admin")[0] == 404
    assert upstream.seen == []


async def test_a_websocket_passes_through(up, model):
    async def shout(request, seen):
        socket = web.WebSocketResponse(protocols=["realtime"])
        await socket.prepare(request)
        await socket.send_str((await socket.receive_str()).upper())
        await socket.close(code=4000)
        return socket

    model.answer = shout
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(up.url + "/v1/realtime", protocols=["realtime"]) as socket,
    ):
        await socket.send_str("hello")
        assert (await socket.receive_str(), socket.protocol) == ("HELLO", "realtime")
        assert (await socket.receive()).data == 4000


def test_the_api_needs_a_token_and_is_not_on_the_agents_port(up, model):
    model.answer = bad_gateway_page
    assert raw(up.url, "GET", "/healthz")[0] == raw(up.api.url, "GET", "/healthz")[0] == 200
    assert raw(up.api.url, "GET", "/api/v1/tasks")[0] == 401
    assert raw(up.url, "GET", "/api/v1/tasks")[0] == 502
