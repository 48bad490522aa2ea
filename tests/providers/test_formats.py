"""What each API says about a call, in the shapes that have tripped other tools."""

import gzip
import json

import pytest

from sidecar.capture.compression import TooLargeError
from sidecar.providers import model_in_path, provider_for
from sidecar.providers.base import reply_steps
from sidecar.providers.sse import read_events
from tests.providers.wire import counts, read, user
from tests.support.apis import APIS, BODIES, gemini_body, gemini_events, sse, stream_bytes
from tests.support.upstream import say, use

ASK = {"model": "m", "messages": [user("Hi")], "input": "Hi", "contents": "Hi"}
VERTEX = "/v1/projects/p/locations/eu/publishers"


def reply(api, body, status=200, **facts):
    return read(api, ASK, body, status, **facts).reply


@pytest.mark.parametrize(
    ("path", "api", "model"),
    [
        ("/openai/deployments/prod/chat/completions", "chat", "prod"),
        ("/openai/v1/responses/", "responses", None),
        ("/v1beta/openai/chat/completions", "chat", None),
        ("/anthropic/v1/messages", "anthropic", None),
        (f"{VERTEX}/anthropic/models/claude@1:streamRawPredict", "anthropic", "claude@1"),
        (f"{VERTEX}/google/models/gemini-2.5:generateContent", "gemini", "gemini-2.5"),
        ("/v1beta/models/g%3AstreamGenerateContent", "gemini", "g"),
        ("/v1/projects/p/locations/eu/endpoints/42:generateContent", "gemini", "42"),
    ],
)
def test_paths_name_the_api_and_the_model(path, api, model):
    assert (provider_for(path).name, model_in_path(path)) == (api, model)


@pytest.mark.parametrize(
    "path",
    [
        "/v1/messages/count_tokens",
        "/v1/messages/batches",
        "/v1/threads/thread_1/messages",
        "/v1/responses/input_tokens",
        "/v1/responses/compact",
        "/v1/responses/resp_1/cancel",
        "/v1/chat/completions/chatcmpl-1",
        "/v1/embeddings",
        "/v1beta/models/g:countTokens",
        "/v1beta/models/g:batchGenerateContent",
        f"{VERTEX}/anthropic/models/count-tokens:rawPredict",
    ],
)
def test_other_paths_are_no_model_calls(path):
    assert provider_for(path) is None


@pytest.mark.parametrize("api", APIS)
def test_a_stream_reads_like_the_whole_reply(api):
    message = use("read", "call_1", path="ä.txt") | {"content": "Reading both 🙂 files."}
    message["tool_calls"] += use("read", "call_2", path="b.txt")["tool_calls"]
    stream = stream_bytes(api, message)
    variants = (stream, stream.replace(b"\n", b"\r\n"), b": keep-alive\n\n" + stream.rstrip())
    for body in (BODIES[api](message), *variants):
        step = reply(api, body)
        assert (step.text, step.finish) == (message["content"], "stop")
        assert [call.arguments["path"] for call in step.tool_calls] == ["ä.txt", "b.txt"]
        assert (step.context_tokens, step.output_tokens) == (100, 5)  # Half of them cached.


@pytest.mark.parametrize("api", APIS)
def test_a_cut_stream_is_interrupted_wherever_it_is_cut(api):
    stream = stream_bytes(api, say("A sentence of some length, in pieces."))
    for end in range(0, len(stream) // 2, 37):
        assert reply(api, stream[:end], is_complete=False).finish == "interrupted"


def test_an_event_may_have_several_data_lines():
    assert list(read_events(b'event: a\ndata: {"n":\ndata:1}\n\n: note\n\ndata: {}')) == [
        {"type": "a", "n": 1},
        {},
    ]


def error(**fields):
    return {"error": fields}


@pytest.mark.parametrize(
    ("body", "finish"),
    [
        (error(code="context_length_exceeded"), "overflow"),
        (error(message="This model's maximum context length is 8192 tokens."), "overflow"),
        (error(message="prompt is too long: 210000 tokens > 200000 maximum"), "overflow"),
        (error(message="input length and `max_tokens` exceed context limit"), "overflow"),
        ([error(message="The input token count (9) exceeds the maximum allowed (8).")], "overflow"),
        (error(message="The input token count exceeds the maximum number of tokens"), "overflow"),
        (b"Input is too long for requested model.", "overflow"),
        (sse(error(code="context_length_exceeded")), "overflow"),
        (error(message="Quota exceeded for input token count per minute."), "error"),
        (error(code="content_filter"), "filtered"),
        (error(code="BadRequest", innererror={"code": "ResponsibleAIPolicyViolation"}), "filtered"),
        (error(code="cyber_policy"), "filtered"),
        (error(code="invalid_prompt", message="It may violate our usage policy."), "filtered"),
        (error(message="Output blocked by content filtering policy"), "filtered"),
        (error(code="invalid_prompt", message="Bad variable."), "error"),
        (b"<html>Bad Request</html>", "error"),
    ],
)
def test_overflows_and_filters_are_told_from_other_errors(body, finish):
    assert {reply(api, body, 400).finish for api in APIS} == {finish}


def candidate(reason, *parts):
    return {
        "candidates": [{"finishReason": reason} | ({"content": {"parts": parts}} if parts else {})]
    }


def incomplete(reason):
    return {"output": [], "status": "incomplete", "incomplete_details": {"reason": reason}}


@pytest.mark.parametrize(
    ("api", "body", "finish"),
    [
        ("gemini", {"promptFeedback": {"blockReason": "OTHER"}}, "filtered"),
        ("gemini", sse({"promptFeedback": {"blockReason": "SAFETY"}}), "filtered"),
        ("gemini", candidate("RECITATION"), "filtered"),
        ("gemini", candidate("MAX_TOKENS"), "truncated"),
        ("gemini", candidate("MALFORMED_FUNCTION_CALL"), "malformed"),
        ("gemini", candidate("SOMETHING_NEW"), "other"),
        ("gemini", {"response": candidate("STOP", {"text": "Wrapped."})}, "stop"),
        ("gemini", [candidate(None, {"text": "So"}), error(code=503)], "error"),
        ("responses", incomplete("max_output_tokens"), "truncated"),
        ("responses", incomplete("content_filter"), "filtered"),
        ("responses", sse({"type": "error", "code": "context_length_exceeded"}), "overflow"),
        ("responses", sse({"type": "error", **error(code="server_error")}), "error"),
        (
            "responses",
            sse({"type": "response.failed", "response": error(code="bio_policy")}),
            "filtered",
        ),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, "filtered"),
        ("chat", sse({"choices": [{"finish_reason": "content_filter"}]}), "filtered"),
        ("chat", sse(error(message="Overloaded")), "error"),
    ],
)
def test_status_200_proves_nothing(api, body, finish):
    assert reply(api, body).finish == finish


def test_azures_annotations_are_no_filter():
    notes = [{"content_filter_results": {"hate": {"filtered": False}}}]
    opening = sse({"id": "", "model": "", "choices": [], "prompt_filter_results": notes})
    step = reply("chat", opening + stream_bytes("chat", say("Hello.")))
    assert (step.text, step.finish, step.model) == ("Hello.", "stop", "served-model")


def test_null_argument_fragments_are_skipped():
    pieces = [{"name": "read", "arguments": None}, {"arguments": '{"a": 1}'}, {"arguments": None}]
    deltas = [{"tool_calls": [{"index": 0, "function": piece}]} for piece in pieces]
    stream = sse(*({"choices": [{"delta": delta}]} for delta in deltas)) + b"data: [DONE]\n\n"
    assert [(call.name, call.arguments) for call in reply("chat", stream).tool_calls] == [
        ("read", {"a": 1})
    ]


def test_gemini_streams_as_a_json_array_too():
    whole = json.dumps(gemini_events(gemini_body(say("One two three four five six.")))).encode()
    assert (reply("gemini", whole).text, reply("gemini", whole).finish) == (
        "One two three four five six.",
        "stop",
    )
    cut = reply("gemini", whole[: len(whole) // 2], is_complete=False)
    assert (cut.text, cut.finish) == ("One two three ", "interrupted")


def test_vertex_streams_arguments_in_pieces():
    def piece(path, **value):
        return {"functionCall": {"partialArgs": [{"jsonPath": path, **value}]}}

    parts = [
        {"functionCall": {"name": "edit", "willContinue": True}},
        piece("$.files[0].name", stringValue="a."),
        piece("$.files[0].name", stringValue="txt"),
        piece("$.force", boolValue=False),
    ]
    stream = sse(*(candidate(None, part) for part in parts), candidate("STOP"))
    [call] = reply("gemini", stream).tool_calls
    assert (call.name, call.arguments) == ("edit", {"files": [{"name": "a.txt"}], "force": False})


def test_gemini_requests_in_snake_case_with_media_thoughts_and_errors():
    failure = {"function_response": {"name": "look", "response": {"error": "No such page."}}}
    thought = {"text": "Private.", "thought": True}
    contents = [
        {"parts": [{"text": "See"}, {"inline_data": {"mime_type": "image/png", "data": "QUJD"}}]},
        {"role": "model", "parts": [thought, {"function_call": {"name": "look"}}]},
        {"role": "user", "parts": [failure]},
    ]
    body = {"system_instruction": {"parts": {"text": "Be brief."}}, "contents": contents}
    request = read("gemini", body, candidate("STOP")).request
    assert [(step.role, step.text) for step in request.steps] == [
        ("system", "Be brief."),
        ("user", "See\n[image]"),
        ("assistant", ""),
        ("tool", "No such page."),
    ]
    assert (request.steps[-1].is_error, request.model) == (True, "asked-model")


def message(*parts):
    return {"type": "message", "role": "assistant", "content": list(parts)}


def test_a_refusal_part_is_the_models_own_refusal(wire):
    output = [message({"type": "refusal", "refusal": "Not that."})]
    assert (
        wire.send("responses", ASK, {"output": output, "status": "completed"}).record.ending
        == "refused"
    )


def test_a_stream_whose_last_event_lacks_the_output_still_has_it():
    item = message({"type": "output_text", "text": "Here."})
    done = {"type": "response.output_item.done", "item": item}
    step = reply("responses", sse(done, {"type": "response.completed", "response": {"output": []}}))
    assert (step.text, step.finish, step.context_tokens) == ("Here.", "stop", None)


BLOCKED = "I couldn't read the ledger: permission was denied."
DENIED = "Error: permission denied"
SHELL_RUN = {"stdout": "", "stderr": DENIED, "outcome": {"type": "exit", "exit_code": 1}}


@pytest.mark.parametrize(
    "items",
    [
        [{"type": "mcp_call", "id": "m", "name": "ledger", "arguments": "{}", "error": DENIED}],
        [
            {"type": "shell_call", "call_id": "s", "action": {"commands": ["cat ledger"]}},
            {"type": "shell_call_output", "call_id": "s", "output": [SHELL_RUN]},
        ],
    ],
)
def test_a_built_in_tool_can_be_the_evidence(wire, items):
    output = [{"type": "mcp_list_tools"}, *items, message({"type": "output_text", "text": BLOCKED})]
    record = wire.send("responses", ASK, {"output": output, "status": "completed"}).record
    assert (record.ending, record.evidence_status) == ("blocked", "verified")
    assert counts(record) == (2, 1, 1)
    assert [body.is_error for body in wire.bodies("tool_result")] == [True]


def test_geminis_code_execution_is_a_tool(wire):
    ran = {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": DENIED}}
    body = candidate("STOP", {"executableCode": {"code": "open('ledger')"}}, ran, {"text": BLOCKED})
    record = wire.send("gemini", ASK, body).record
    assert (record.evidence_status, counts(record)) == ("verified", (2, 1, 1))


def test_a_function_call_before_a_built_in_one_still_waits_for_the_agent(wire):
    function = {"type": "function_call", "call_id": "c", "name": "save", "arguments": "{}"}
    image = {"type": "image_generation_call", "id": "i", "result": "QUJD" * 100}
    body = {"output": [function, image], "status": "completed"}
    assert wire.send("responses", ASK, body).record is None
    assert [step.text for step in reply_steps(reply("responses", body))] == ["", "[image]", ""]


def test_a_cut_reply_past_the_limit_is_too_large_not_interrupted():
    with pytest.raises(TooLargeError):
        reply("chat", gzip.compress(b" " * (2 << 20)), reply_encoding="gzip", is_complete=False)
