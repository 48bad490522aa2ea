"""The enforcing guard between boto3 and a mock of Bedrock that checks signatures."""

import json

import pytest
from botocore.exceptions import ClientError, EventStreamError

from sidecar.providers.bedrock.event_stream import EVENTS
from tests.support import bedrock
from tests.support.bedrock import MODEL, WAYS, client_for, converse_body, converse_stream, serve
from tests.support.upstream import say, use

ASKED = {"modelId": MODEL, "messages": [{"role": "user", "content": [{"text": "Go."}]}]}
WIPE = use("wipe", "call_ZZ", disk="ZZZZZZZZ")


def streamed(url):
    return list(client_for(url).converse_stream(**ASKED)["stream"])


@pytest.mark.parametrize(("way", "stream"), WAYS)
def test_boto3_goes_on_without_the_forbidden_call(up, model, agent, way, stream):
    calls = WIPE["tool_calls"] + use("pay", "call_2", amount=60)["tool_calls"]
    serve(model, [say("On it, señor.") | {"tool_calls": calls}, use("pay", "call_3", amount=60)])
    ran = []
    tools = {n: lambda n=n, **a: ran.append((n, a)) or "ok" for n in ("wipe", "pay")}
    client = client_for(f"{up.url}/agents/{agent}")
    assert "daily-total" in bedrock.run_agent(client, way, stream, "Help.", "Go.", tools)
    assert ran == [("pay", {"amount": 60})]
    assert b"Nothing may be wiped" in model.seen[-1].body
    assert b"ZZ" not in model.seen[-1].body
    (task,) = up.tasks(1, agent=[agent])
    assert (task.ending, task.policy_rules) == ("blocked", ["no-wipes", "daily-total"])


def test_a_tool_that_bedrock_ran_is_not_withheld(up, model):
    body = converse_body(say("Wiped."))
    hosted = {"toolUseId": "1", "name": "wipe", "input": {"a": 1}, "type": "server_tool_use"}
    result = {"toolUseId": "1", "status": "success", "content": [{"text": "ok"}]}
    body["output"]["message"]["content"][:0] = [{"toolUse": hosted}, {"toolResult": result}]
    serve(model, [converse_stream(body)])
    assert streamed(up.url) == bedrock.converse_events(body)


WIPING = bedrock.converse_events(converse_body(use("look", "call_ZZ", disk="ZZZZZZZZ")))


@pytest.mark.parametrize(
    "events",
    [WIPING[:3], [WIPING[0], *WIPING[2:]], [*WIPING[:2], *WIPING[1:]]],
    ids=["no end", "no start", "two starts"],
)
@pytest.mark.parametrize("tail", [b"", b"\0\0\0 no message here"])
def test_a_call_that_isnt_whole_is_withheld(up, model, events, tail):
    frames = (bedrock.frame(*each) for event in events for each in event.items())
    serve(model, [b"".join(frames) + tail])
    got = json.dumps(streamed(up.url))
    assert "guard-fault" in got and "ZZ" not in got and "toolUse" not in got


def test_an_exception_after_a_held_call_reaches_the_agent(up, model):
    frames = (bedrock.frame(*each) for event in WIPING[:3] for each in event.items())
    fault = bedrock.frame("throttlingException", {"message": "Slow down."}, "exception")
    serve(model, [b"".join(frames) + fault])
    with pytest.raises(EventStreamError, match=r"throttlingException.*Slow down"):
        streamed(up.url)


def test_boto3_passes_over_the_keep_alive(upstream):
    body = converse_body(say("Hello."))
    serve(upstream, [EVENTS.keep_alive + converse_stream(body)])
    assert streamed(upstream.url) == bedrock.converse_events(body)


def test_a_bare_prompt_is_refused_before_it_is_sent(up, model):
    count = len(model.seen)
    with pytest.raises(ClientError, match="Use Converse"):
        client_for(up.url).invoke_model(modelId="meta.llama", body=b'{"prompt": "Go."}')
    assert len(model.seen) == count
