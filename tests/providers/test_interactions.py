"""Gemini's Interactions. `test_official_clients.py` runs Google's client on it."""

import json

import pytest

from tests.providers.wire import read
from tests.support.apis import interactions_body, interactions_events, sse
from tests.support.processes import json_lines
from tests.support.upstream import say

ASKED = {"model": "m", "input": "Count the sheep."}


def both_ways(body):
    return [read("interactions", ASKED, r).reply for r in (body, sse(*interactions_events(body)))]


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ("Hello.", "Hello."),
        ({"type": "text", "text": "Hello."}, "Hello."),
        ([{"type": "text", "text": "See."}, {"type": "image", "data": "AAAA"}], "See.\n[image]"),
        ([{"type": "user_input", "content": [{"type": "text", "text": "Hello."}]}], "Hello."),
    ],
)
def test_each_form_of_input(given, text):
    (step,) = read("interactions", {"input": given}, interactions_body(say("Hi."))).request.steps
    assert (step.role, step.text) == ("user", text)


def test_googles_own_tools_are_calls_with_results():
    body = interactions_body(say("It failed."))
    body["steps"][1:1] = [
        {"type": "code_execution_call", "id": "1", "arguments": {"code": "1/0"}},
        {"type": "code_execution_result", "call_id": "1", "result": "Boom", "is_error": True},
    ]
    for reply in both_ways(body):
        called, result = reply.earlier
        assert [(c.name, c.arguments) for c in called.tool_calls] == [
            ("code_execution", {"code": "1/0"})
        ]
        assert (result.text, result.is_error, reply.text) == ("Boom", True, "It failed.")
        assert (reply.context_tokens, reply.output_tokens) == (100, 5)


@pytest.mark.parametrize(
    ("status", "finish"),
    [("incomplete", "truncated"), ("failed", "error"), ("requires_continuation", "paused")],
)
def test_statuses(status, finish):
    body = interactions_body(say("One, two")) | {"status": status}
    assert [reply.finish for reply in both_ways(body)] == [finish] * 2


def test_cut_streams_errors_background_calls_and_the_retired_schema():
    events = interactions_events(interactions_body(say("One, two")))[:-1]
    assert read("interactions", ASKED, sse(*events)).reply.finish == "interrupted"
    error = {"event_type": "error", "error": {"code": "gateway_timeout", "message": "Late."}}
    assert read("interactions", ASKED, sse(*events, error)).reply.finish == "error"
    assert read("interactions", ASKED, {"id": "v1_1", "status": "in_progress"}).reply.is_pending
    with pytest.raises(ValueError, match="steps"):
        read("interactions", ASKED, {"id": "v1_1", "status": "completed", "outputs": []})


def test_a_log_of_interactions_is_read(tmp_path):
    record = {"request": ASKED, "response": interactions_body(say("There are three sheep."))}
    (tmp_path / "calls.jsonl").write_text(json.dumps(record))
    (task,) = json_lines("analyze", "calls.jsonl")
    assert (task["ending"], task["context_tokens"]) == ("completed", 100)
