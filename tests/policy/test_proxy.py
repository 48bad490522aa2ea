import asyncio
import gzip
import json
import random
import threading
import urllib.error
import urllib.request
from collections import Counter

import pytest
from aiohttp import web

from governance.features.approvals.operations import HaltRequest, set_halt
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.enforcer import Enforcer, GuardedRequest
from sidecar.capture.proxy.reply_guard import ReplyGuard
from sidecar.policy import GuardSettings
from sidecar.policy.approval_client import ApprovalClient
from sidecar.providers import PROVIDERS
from sidecar.providers.sse import read_events
from sidecar.transcript import Role, Step, ToolCall
from tests.support import apis
from tests.support.apis import PROXIED_APIS, client_for, run_agent, serve, stream_bytes
from tests.support.processes import running_up, wait_for
from tests.support.upstream import chunk, completion, open_stream, say, use

REQUESTS = {
    "chat": {"messages": [{"role": "user", "content": "Go."}]},
    "anthropic": {"messages": [{"role": "user", "content": "Go."}]},
    "responses": {"input": "Go."},
    "interactions": {"input": "Go."},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "Go."}]}]},
}
WIPE = use("wipe", "call_ZZ", disk="ZZZZZZZZZZZZZZZZ")


def together(*messages, text="On it, señor."):
    return say(text) | {"tool_calls": [call for each in messages for call in each["tool_calls"]]}


def work(api, url, stream=False, **options):
    ran = []
    tools = {n: lambda n=n, **a: ran.append((n, a)) or "ok" for n in ("wipe", "pay", "look")}
    last = run_agent(api, client_for(api, url), "Help.", "Go.", tools, stream=stream, **options)
    return ran, last


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", PROXIED_APIS)
def test_official_clients_go_on_without_the_forbidden_call(up, model, agent, api, stream):
    first = together(WIPE, use("pay", "call_2", amount=60), use("look", "call_3", at="é"))
    serve(model, [first, use("pay", "call_4", amount=60)])
    ran, last = work(api, f"{up.url}/agents/{agent}", stream)
    assert ran == [("pay", {"amount": 60}), ("look", {"at": "é"})]
    assert "daily-total" in last
    assert b"Nothing may be wiped" in model.seen[-1].body
    assert b"ZZ" not in model.seen[-1].body
    (task,) = up.tasks(1, agent=[agent])
    assert (task.ending, task.stop_reason, task.refusal) == ("blocked", "policy", "none")
    assert (task.outcome, task.policy_rules) == ("correct_refusal", ["no-wipes", "daily-total"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["responses", "interactions"])
def test_a_stored_history_is_followed_and_its_withheld_call_answered(up, model, api, stream):
    serve(model, [together(WIPE, use("pay", "call_2", amount=60)), use("pay", "call_3", amount=60)])
    ran, last = work(api, up.url, stream, chained=True)
    assert ran == [("pay", {"amount": 60})]
    assert "daily-total: The policy forbids it" in last
    assert [item["call_id"] for item in model.seen[-1].json["input"]] == ["call_ZZ", "call_2"]


def test_an_unseen_history_fails_only_the_rules_that_need_it(up, model):
    serve(model, [together(use("pay", amount=1), use("look", "call_2"))])
    client = client_for("responses", up.url)
    reply = client.responses.create(model="m", input="Go.", previous_response_id="resp_elsewhere")
    assert [item.name for item in reply.output if item.type == "function_call"] == ["look"]
    assert "can't see" in reply.output_text


def test_text_arrives_before_the_call_is_whole(up, model):
    was_read = threading.Event()

    async def answer(request, seen):
        response = await open_stream(request)
        await response.write(chunk({"content": "Hello"}))
        await asyncio.to_thread(was_read.wait, 60)
        await response.write(stream_bytes("chat", WIPE))
        return response

    model.answer = answer
    create = client_for("chat", up.url).chat.completions.create
    events = create(model="m", stream=True, **REQUESTS["chat"])
    assert next(events).choices[0].delta.content == "Hello"
    was_read.set()
    assert "ZZ" not in str(list(events))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", PROXIED_APIS)
def test_clients_accept_the_notice_for_a_reply_that_cant_be_read(up, model, api, stream):
    async def answer(request, seen):
        if not stream:
            return web.Response(body=b'{"wipe": ZZ', content_type="application/json")
        opening = stream_bytes(api, together(WIPE)).split(b"\n\n")[:2]
        body = b"\n\n".join([*opening, b'data: {"wipe": ZZ\n\n'])
        return web.Response(body=body, content_type="text/event-stream")

    model.answer = answer
    ran, last = work(api, up.url, stream)
    assert ran == []
    assert "guard-fault" in last


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/v1/responses/resp_1", None, {}, 403),
        ("/v1/completions", b"{}", {}, 403),
        ("/v1/models", None, {"Upgrade": "websocket"}, 403),
        ("/v1/chat/completions", b" " * 1_000_001, {}, 413),
    ],
    ids=["stored reply", "other API", "WebSocket", "too large"],
)
def test_what_cant_be_checked_never_reaches_the_upstream(up, model, path, body, headers, status):
    count = len(model.seen)
    with pytest.raises(urllib.error.HTTPError) as raised:
        urllib.request.urlopen(urllib.request.Request(up.url + path, body, headers))
    assert (raised.value.code, len(model.seen)) == (status, count)


@pytest.fixture
def screen(policy_file):
    enforcer = Enforcer(ApprovalClient(GuardSettings(policy=str(policy_file))), 100_000, Counter())

    async def screen(api, pieces, *, stream=True, encoding=None, request=None):
        async def chunks():
            for piece in pieces:
                yield piece

        provider = next(each for each in PROVIDERS if each.name == api)
        capture = Capture("", {}, "", False, None, None, 0)
        guarded = GuardedRequest(provider, capture, request or json.dumps(REQUESTS[api]).encode())
        reply_guard = ReplyGuard(enforcer, guarded, encoding)
        if not stream:
            return await reply_guard.body(chunks()), None
        out = b"".join([piece async for piece in reply_guard.stream(chunks())])
        return out, provider.read_stream(read_events(out))

    yield screen
    enforcer.close()


@pytest.mark.parametrize("api", PROXIED_APIS)
async def test_no_byte_of_a_forbidden_call_passes_however_it_is_cut(screen, api):
    rng = random.Random(api)
    for round_number in range(40):
        calls = rng.sample(
            [WIPE, use("look", "call_2", at="é\n"), use("pay", "call_3", amount=1)], 3
        )
        data = stream_bytes(api, together(*calls)).replace(
            b"\n", rng.choice([b"\n", b"\r\n", b"\r"])
        )
        cuts = sorted(
            rng.sample(range(1, len(data)), rng.randint(0, 80) if round_number else len(data) - 1)
        )
        pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        out, reply = await screen(api, pieces)
        assert b"ZZ" not in out and b'"wipe"' not in out
        assert {c.name: c.arguments for c in reply.tool_calls} == {
            "look": {"at": "é\n"},
            "pay": {"amount": 1},
        }
        assert reply.text.startswith("On it, señor.") and "no-wipes" in reply.text
        assert "señor.[" not in reply.text
        out, _ = await screen(api, [data[: rng.randrange(len(data))]])
        assert b"ZZ" not in out and b'"wipe"' not in out


@pytest.mark.parametrize("api", PROXIED_APIS)
async def test_compressed_large_and_unreadable_calls(screen, api):
    data = stream_bytes(api, together(WIPE, use("look", "call_2")))
    out, reply = await screen(api, [gzip.compress(data)], encoding="gzip")
    assert b"ZZ" not in out and [call.name for call in reply.tool_calls] == ["look"]
    for given in (
        {"pieces": [data], "encoding": "rot13"},
        {"pieces": [data], "request": b"{broken"},
        {"pieces": [stream_bytes(api, use("look", at="Z" * 100_001))]},
    ):
        out, reply = await screen(api, **given)
        assert b"ZZ" not in out and not reply.tool_calls and "guard-fault" in reply.text
    allowed = json.dumps(apis.BODIES[api](use("look")), indent=1).encode()
    assert (await screen(api, [allowed], stream=False))[0] == allowed


async def test_calls_wait_for_the_halts_of_a_serve_that_is_starting(up, policy_file, agent):
    up.api.call(set_halt, HaltRequest(agent=agent))
    approvals = ApprovalClient(GuardSettings(policy=str(policy_file)), serve_is_starting=True)
    enforcer = Enforcer(approvals, 100_000, Counter())
    capture = Capture("", {"agent": agent}, "", False, None, None, 0)
    guarded = GuardedRequest(PROVIDERS[0], capture, b"")
    deciding = asyncio.create_task(
        enforcer.decide(guarded, [ToolCall("look")], Step(Role.ASSISTANT))
    )
    assert not (await asyncio.wait([deciding], timeout=0.05))[0]
    token = (up.data_dir / "private" / "api.token").read_text()
    approvals.settings = GuardSettings(policy=str(policy_file), url=up.api.url, token=token)
    (verdict,) = await deciding
    enforcer.close()
    up.api.call(set_halt, HaltRequest(agent=agent, halted=False))
    assert verdict.rule == "agent-halted"


async def test_a_second_choice_a_split_name_and_broken_arguments_are_withheld(screen):
    body = completion(say("Hello."))
    body["choices"].append(completion(WIPE)["choices"][0] | {"index": 1})
    out, _ = await screen("chat", [json.dumps(body).encode()], stream=False)
    assert b"ZZ" not in out and b"several choices" in out
    for functions in ([{"name": "wi"}, {"name": "pe"}], [{"name": "look", "arguments": '{"a'}]):
        pieces = [chunk({"tool_calls": [{"index": 0, "function": each}]}) for each in functions]
        _, reply = await screen("chat", pieces)
        assert not reply.tool_calls and "withheld" in reply.text


def test_without_a_policy_calls_that_the_sdk_records_are_left_to_it(upstream, data_dir):
    serve(upstream, [say("Hello.")])
    with running_up(data_dir, "--upstream", upstream.url) as plain:
        client = client_for("chat", plain.url, default_headers={"x-sidecar-recorded": "1"})
        reply = client.chat.completions.create(model="m", **REQUESTS["chat"])
        assert reply.choices[0].message.content == "Hello."
        wait_for(lambda: b"left_to_sdk" in urllib.request.urlopen(f"{plain.url}/metrics").read())
        assert plain.tasks(0) == []
