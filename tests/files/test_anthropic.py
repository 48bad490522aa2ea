import pytest

from sidecar.providers.anthropic import ANTHROPIC, read_message
from sidecar.providers.base import reply_steps
from sidecar.transcript import Role, ToolCall
from sidecar.vocabulary import Finish
from tests.files import logs
from tests.files.logs import result, said, text, use

USAGE = {"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": None}


def reply(*content, **more):
    return {"type": "message", "role": "assistant", "model": "m", "content": list(content)} | more


def delta(index, kind, **piece):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **piece}}


EVENTS = [
    {"type": "message_start", "message": reply(usage=USAGE | {"output_tokens": 1})},
    {"type": "content_block_start", "index": 0, "content_block": text("")},
    {"type": "ping"},
    delta(0, "text_delta", text="One mo"),
    delta(0, "text_delta", text="ment…"),
    {"type": "content_block_start", "index": 1, "content_block": use("a")},
    {"type": "content_block_start", "index": 2, "content_block": use("b")},
    delta(1, "input_json_delta", partial_json='{"q": "ki'),
    delta(2, "input_json_delta", partial_json=""),
    delta(1, "input_json_delta", partial_json='te"}'),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"input_tokens": None, "cache_read_input_tokens": 90, "output_tokens": 12},
    },
    {"type": "message_stop"},
]


def streamed(events):
    return ANTHROPIC.read_stream(events)


def test_a_request_has_its_system_text_tools_and_results():
    request = ANTHROPIC.read_request(logs.ANTHROPIC)
    assert [s.role for s in request.steps] == ["system", "user", "assistant", "tool", "assistant"]
    assert (request.steps[2].text, request.steps[2].reasoning) == ("", "Look it up.")
    assert (request.model, request.tools[0].parameters) == ("model-a", {"type": "object"})


def test_a_stream_reads_like_the_whole_reply():
    content = (text("One moment…"), use("a", q="kite"), use("b"))
    whole = reply(*content, stop_reason="tool_use", usage=USAGE | {"output_tokens": 12})
    step = streamed(EVENTS)
    assert step == ANTHROPIC.read_reply(whole)
    assert step.tool_calls == [ToolCall("find", {"q": "kite"}, "a"), ToolCall("find", {}, "b")]
    assert (step.context_tokens, step.output_tokens, step.finish) == (95, 12, Finish.STOP)


def test_a_cut_or_failed_stream_keeps_what_came():
    failed = streamed([*EVENTS[:4], {"type": "error", "error": {"type": "overloaded_error"}}])
    assert (failed.text, failed.finish) == ("One mo", Finish.ERROR)
    assert streamed(EVENTS[:-1]).finish is streamed([]).finish is Finish.INTERRUPTED


@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        ("refusal", Finish.FILTERED),
        ("model_context_window_exceeded", Finish.TRUNCATED),
        ("pause_turn", Finish.PAUSED),
        ("schema_enforcement_failed", Finish.MALFORMED),
        ("something_new", Finish.OTHER),
    ],
)
def test_stop_reasons(reason, finish):
    step = ANTHROPIC.read_reply(reply(stop_reason=reason))
    assert (step.finish, step.declined, step.context_tokens) == (finish, False, None)


def test_an_overflow_is_told_from_other_errors():
    error = {"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8"}
    assert ANTHROPIC.read_reply({"type": "error", "error": error}).finish is Finish.OVERFLOW


def test_context_is_the_last_sampling_of_a_server_loop():
    kinds = {"message": 70, "compaction": 3}
    iterations = [{"type": kind, "input_tokens": count} for kind, count in kinds.items()]
    usage = {"input_tokens": 500, "iterations": iterations}
    assert ANTHROPIC.read_reply(reply(usage=usage)).context_tokens == 70


def test_results_come_before_the_users_words_and_carry_their_status():
    image = {"type": "image", "source": {"data": "AAAA"}}
    blocks = [
        text("Hurry."),
        result([image], "a", status="failed"),
        result("half way", "b", status="running"),
        result("fine", "c"),
    ]
    steps = read_message(said("user", blocks))
    assert [(s.text, s.is_error) for s in steps] == [
        ("[image]", True),
        ("fine", None),
        ("Hurry.", None),
    ]


def test_the_providers_own_tools_await_nothing_and_are_evidence():
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    message = reply(
        use("s", "web_search", query="kite") | {"type": "server_tool_use"},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": failure},
        text("Search is down"),
        text("."),
    )
    step = ANTHROPIC.read_reply(message)
    assert (step.text, step.tool_calls) == ("Search is down.", [])
    call, outcome, last = reply_steps(step)
    assert read_message(message)[:2] == [call, outcome]
    assert (call.tool_calls[0].name, last.text) == ("web_search", "Search is down.")
    assert (outcome.role, outcome.text, outcome.is_error) == (Role.TOOL, "unavailable", True)


def test_compaction_and_fallback_blocks():
    paused = ANTHROPIC.read_reply(reply({"type": "compaction", "content": "So far."}))
    assert (paused.compaction, paused.text) == (True, "So far.")
    answered = ANTHROPIC.read_reply(reply({"type": "fallback", "to": {"model": "n"}}, text("Hi")))
    assert (answered.model, answered.text) == ("n", "Hi")


def test_only_model_calls_match():
    assert ANTHROPIC.matches("/agent/v1/messages")
    assert ANTHROPIC.matches("/v1/projects/p/publishers/anthropic/models/m:streamRawPredict")
    assert not ANTHROPIC.matches("/v1/messages/count_tokens")
    assert not ANTHROPIC.matches("/v1/threads/t/messages")
