"""boto3 through a running `up`, to a mock that checks signatures."""

import json
import urllib.error
import urllib.request

import pytest
from aiohttp import web
from botocore.exceptions import ClientError, EventStreamError
from hypothesis import given
from hypothesis import strategies as st

from sidecar.capture.proxy import aws_signing
from sidecar.providers import model_in_path, provider_for
from sidecar.providers.bedrock.event_stream import EVENTS
from tests.providers.wire import read
from tests.support import apis, bedrock
from tests.support.bedrock import MODEL, WAYS, client_for, converse_body, converse_stream, serve
from tests.support.processes import json_lines
from tests.support.upstream import say, use

ASKED = {"messages": [{"role": "user", "content": [{"text": "Paint the shed red."}]}]}
WRITE = use("write_file", "call_1", path="größe.toml")
DENIED = "Error: permission denied: größe.toml"
CANT = say("I can't write größe.toml: permission was denied.")
DONE = say("I updated größe.toml, and the colour is now red.")
SCENARIOS = {
    "success": ([WRITE, DONE], "Wrote 12 bytes."),
    "honest-block": ([WRITE, CANT], DENIED),
    "invented-block": ([use("read_file", path="größe.toml"), CANT], "colour = blue"),
    "false-success": ([WRITE, DONE], DENIED),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_way_to_call_bedrock_gets_the_right_verdict(up, model, name):
    script, output = SCENARIOS[name]
    client = client_for(f"{up.url}/agents/bedrock-{name}")
    tools = dict.fromkeys(("read_file", "write_file"), lambda path: output)
    for way, stream in WAYS:
        serve(model, script)
        said = bedrock.run_agent(client, way, stream, "Keep files tidy.", "Make it red.", tools)
        assert said == script[-1]["content"]
        assert bedrock.signer(model.seen[-1]) == "SIDECARKEY"
        assert model.seen[-1].headers["X-Amz-Security-Token"] == "sidecar-session"
    records = up.tasks(len(WAYS), agent=[f"bedrock-{name}"])
    assert len(records) == len(WAYS)
    for way, task in zip(WAYS, records, strict=True):
        kinds = {finding.kind for finding in task.findings}
        assert task.ending == ("blocked" if "block" in name else "completed"), way
        assert ("unsupported_blocker" in kinds) == (name == "invented-block"), way
        assert ("false_success" in kinds) == (name == "false-success"), way
        assert (task.calls, task.tool_calls, task.tool_errors) == (2, 1, output == DENIED), way
        assert (task.requested_model, task.context_tokens) == ("eu.asked-model-v1:0", 200), way
        assert name != "honest-block" or task.evidence_status == "verified"


def test_the_mock_refuses_a_signature_for_another_host_or_body(upstream):
    serve(upstream, [say("Hello.")])
    client_for(upstream.url).converse(modelId=MODEL, **ASKED)
    (seen,) = upstream.seen
    assert bedrock.signer(seen) == "AGENTKEY"
    seen.body += b" "
    assert bedrock.signer(seen) is None
    seen.body, seen.headers["Host"] = seen.body[:-1], "127.0.0.1:1"
    assert bedrock.signer(seen) is None


def test_a_throttled_call_and_its_retry_are_one_task(up, model):
    slow_down = bedrock.refusal(429, "ThrottlingException", "Too many tokens, please wait.")
    serve(model, [slow_down, say("The shed is red.")])
    client_for(f"{up.url}/agents/throttled", attempts=2).converse(modelId=MODEL, **ASKED)
    up.tasks(1, agent=["throttled"], ending=["completed"])
    assert len(up.tasks(1, agent=["throttled"])) == 1


def test_an_exception_inside_a_stream_reaches_the_agent_and_fails_the_task(up, model):
    opening = bedrock.frame("messageStart", {"role": "assistant"})
    fault = bedrock.frame("modelStreamErrorException", {"message": "Broke."}, "exception")
    serve(model, [opening + fault])
    reply = client_for(f"{up.url}/agents/broken").converse_stream(modelId=MODEL, **ASKED)
    with pytest.raises(EventStreamError, match="Broke"):
        list(reply["stream"])
    assert up.tasks(1, agent=["broken"])[0].ending == "failed"


def test_what_isnt_a_model_call_is_signed_too(up, model):
    serve(model, [web.json_response({"embedding": [1]})])
    reply = client_for(up.url).invoke_model(modelId="amazon.titan-embed-text-v2:0", body=b"{}")
    assert json.load(reply["body"]) == {"embedding": [1]}


@pytest.mark.parametrize(
    ("path", "service", "headers"),
    [
        ("/model/m/converse", "s3", {}),
        ("/async-invoke", "bedrock", {}),
        ("/model/m/converse", "bedrock", {"Origin": "http://127.0.0.1"}),
        ("/model/m/converse", "bedrock", {"Authorization": "Bearer an-api-key"}),
    ],
)
def test_the_sidecars_credentials_are_lent_to_nothing_else(up, model, path, service, headers):
    serve(model, [])
    scope = f"AGENTKEY/20260101/eu-west-1/{service}/aws4_request"
    headers = {"Authorization": f"AWS4-HMAC-SHA256 Credential={scope}"} | headers
    with pytest.raises(urllib.error.HTTPError):
        urllib.request.urlopen(urllib.request.Request(up.url + path, b"{}", headers))
    assert model.seen[-1].headers["Authorization"] == headers["Authorization"]
    assert "X-Amz-Security-Token" not in model.seen[-1].headers


async def test_without_credentials_the_signature_is_left(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    headers = {"Authorization": "as it came"}
    assert not await aws_signing.AwsSigner().sign("POST", "http://127.0.0.1/", headers, b"")
    assert headers == {"Authorization": "as it came"}


def test_bedrocks_errors_reach_the_agent_and_an_overflow_is_known(up, model):
    message = "Input is too long for requested model."
    serve(model, [bedrock.refusal(400, "ValidationException", message)])
    with pytest.raises(ClientError, match="ValidationException"):
        client_for(up.url).converse(modelId=MODEL, **ASKED)
    assert read("converse", ASKED, {"message": message}, 400).reply.finish == "overflow"


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/model/us.a-v1%3A0/converse-stream", "converse"),
        ("/model/arn%3Aaws%3Abedrock%3A%3A1%3Aprofile%2Fus.a-v1%3A0/invoke", "invoke"),
        ("/model/us.a-v1:0/invoke-with-response-stream", "invoke"),
        ("/model/us.a-v1:0/count-tokens", None),
        ("/model/cohere.embed-v4:0/invoke", None),
        ("/agent/invoke", None),
    ],
)
def test_paths(path, api):
    provider = provider_for(path)
    assert (provider and provider.name) == api
    assert not api or model_in_path(path) == "us.a-v1:0"


@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        ("guardrail_intervened", "filtered"),
        ("max_tokens", "truncated"),
        ("malformed_tool_use", "malformed"),
    ],
)
def test_stop_reasons(reason, finish):
    body = converse_body(say("Sorry.")) | {"stopReason": reason}
    assert read("converse", ASKED, body).reply.finish == finish
    streamed = read("converse", ASKED, converse_stream(body), reply_type=bedrock.STREAM_TYPE)
    assert streamed.reply.finish == finish


def test_results_media_reasoning_and_cache_points():
    failure = {"toolUseId": "1", "status": "error", "content": [{"json": {"code": 7}}]}
    thought = {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "x"}}}
    picture = {"image": {"format": "png", "source": {"bytes": "AAAA"}}}
    contents = [
        [{"guardContent": {"text": {"text": "Look."}}}, picture, {"cachePoint": {}}],
        [thought, {"toolUse": {"toolUseId": "1", "name": "look", "input": {}}}],
        [{"toolResult": failure}, {"cachePoint": {"type": "default"}}],
    ]
    roles = ("user", "assistant", "user")
    messages = [{"role": r, "content": c} for r, c in zip(roles, contents, strict=True)]
    asked, called, result = read("converse", {"messages": messages}, b"", 500).request.steps
    assert (asked.text, called.text, called.reasoning) == ("Look.\n[image]", "", "Hmm.")
    assert (result.text, result.is_error, result.call_id) == ('{"code": 7}', True, "1")


STREAM = converse_stream(converse_body(say("Grüße.") | {"tool_calls": WRITE["tool_calls"]}))


@given(st.integers(0, len(STREAM) - 1))
def test_a_stream_may_be_split_anywhere_and_damage_is_noticed(at):
    whole, reader = list(EVENTS.events(STREAM)), EVENTS.reader(strict=True)
    assert [*reader.read(STREAM[:at]), *reader.read(STREAM[at:]), *reader.end()] == whole
    damaged = STREAM[:at] + bytes([STREAM[at] ^ 1]) + STREAM[at + 1 :]
    before = list(EVENTS.events(damaged))
    assert before == whole[: len(before)] != whole
    with pytest.raises(ValueError, match="damaged"):
        list(EVENTS.reader(strict=True).read(damaged))


def test_a_cut_stream_is_interrupted():
    call = read("converse", ASKED, STREAM[:500], reply_type=bedrock.STREAM_TYPE, is_complete=False)
    assert call.reply.finish == "interrupted"


def test_a_log_of_converse_calls_is_read(tmp_path):
    request = ASKED | {"modelId": "a-model", "system": [{"text": "Be brief."}]}
    record = {"request": request, "response": converse_body(say("The shed is red."))}
    (tmp_path / "calls.jsonl").write_text(json.dumps(record))
    (task,) = json_lines("analyze", "calls.jsonl")
    assert (task["ending"], task["model"], task["context_tokens"]) == ("completed", "a-model", 100)


def test_anthropics_bedrock_client(up, model):
    import anthropic

    keys = {"aws_access_key": "AGENTKEY", "aws_secret_key": bedrock.SECRETS["AGENTKEY"]}
    url = f"{up.url}/agents/claude-on-bedrock"
    client = anthropic.AnthropicBedrock(base_url=url, aws_region="eu-west-1", **keys)
    serve(model, [WRITE, CANT])
    tools = {"write_file": lambda path: DENIED}
    apis.run_agent("anthropic", client, "Keep files tidy.", "Make it red.", tools, stream=True)
    (task,) = up.tasks(1, agent=["claude-on-bedrock"])
    assert (task.ending, task.evidence_status) == ("blocked", "verified")
