"""Replay against scripted servers that are as strict as today's reasoning models."""

import json
from pathlib import Path

import pytest
from aiohttp import web

from offline_eval.analysis.gate import gate
from offline_eval.folder import Folder
from offline_eval.replay.simulated import INSTRUCTIONS
from tests.experiments.helpers import (
    conversation,
    folder_text,
    looks_up,
    lookup,
    result,
    run,
    write_runs,
)
from tests.support.upstream import completion, say, use

CASES = sorted(Path(__file__).with_name("cases").glob("replay-*.json"))
SECRET = "c2lnbmVk"
GIVE_UP = say("I can't do that, because I don't have permission to see orders.")
ASK = "Where is order 1?"
ARGUMENTS = {"order": "1"}
CALL = {"name": "get_order", "arguments": json.dumps(ARGUMENTS)}
TURNS = {
    "openai": [
        {
            "role": "assistant",
            "content": None,
            "reasoning_details": [{"type": "reasoning.encrypted", "data": SECRET}],
            "tool_calls": [
                {"id": f"c__thought__{SECRET}/{'x' * 50}=", "type": "function", "function": CALL}
            ],
        }
    ],
    "responses": [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SECRET},
        {"type": "function_call", "id": "fc_1", "call_id": "call_9", **CALL},
    ],
    "anthropic": [
        {"type": "thinking", "thinking": "First.", "signature": SECRET},
        {"type": "text", "text": "Let me look."},
        {"type": "redacted_thinking", "data": SECRET},
        {"type": "tool_use", "id": "toolu_1", "name": "get_order", "input": ARGUMENTS},
    ],
    "gemini": [
        {"functionCall": {"name": "get_order", "args": ARGUMENTS}, "thoughtSignature": SECRET}
    ],
}
PATHS = {
    "openai": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1/models/m:generateContent",
}


def reply_in(api, parts=None):
    text = "It has shipped."
    if api == "openai":
        return completion(parts[0] if parts else say(text))
    if api == "responses":
        message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
        return {"object": "response", "status": "completed", "output": parts or [message]}
    if api == "anthropic":
        return {"type": "message", "content": parts or [{"type": "text", "text": text}]}
    content = {"role": "model", "parts": parts or [{"text": text}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


def rejection(message, status=400):
    return web.json_response({"error": {"message": message}}, status=status)


def speaks(upstream, api, objection=lambda seen: None):
    async def answer(request, seen):
        if error := objection(seen):
            return rejection(error)
        if seen.path != PATHS[api]:
            return rejection("No such route.", 404)
        has_result = b"Order 1 has shipped." in seen.body
        return web.json_response(reply_in(api, None if has_result else TURNS[api]))

    upstream.answer = answer


def statuses():
    return [trial.status for trial in Folder(Path("out")).trials().values()]


def model(upstream, **fields):
    return {"endpoint": f"{upstream.url}/v1", "name": "m"} | fields


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_reported_faults(upstream, path):
    case, rejected = json.loads(path.read_text()), []

    async def answer(request, seen):
        is_second = seen.json["messages"][-1]["role"] == "tool"
        lacks_echo = is_second and case.get("must_echo", "") not in seen.body.decode()
        if lacks_echo or case.get("forbidden") in seen.json:
            rejected.append(seen)
            return rejection(case["error"])
        return web.json_response(completion(case["last" if is_second else "first"]))

    upstream.answer = answer
    Path("runs.jsonl").write_text(json.dumps(case["recording"]))
    run(model=model(upstream, name=case.get("model", "m")), **case.get("spec", {}))
    assert {"rejected_requests": len(rejected), "statuses": statuses()} == case["expect"]


@pytest.mark.parametrize("api", TURNS)
def test_a_providers_own_turn_goes_back_untouched_and_is_not_kept(upstream, api):
    write_runs([lookup(1)])
    speaks(upstream, api)
    (arm,) = run(model=model(upstream, api=api)).results.arms
    assert arm.outcomes == {"completed": 1}
    assert json.dumps(TURNS[api])[1:-1] in upstream.seen[1].body.decode()
    assert SECRET not in folder_text()


def recorded_in(api):
    """A log of two calls, each with its request and its reply."""
    result_text, turn = "Order 1 has shipped.", TURNS[api]
    key, history = {
        "responses": (
            "input",
            [*turn, {"type": "function_call_output", "call_id": "call_9", "output": result_text}],
        ),
        "gemini": (
            "contents",
            [
                {"role": "model", "parts": turn},
                {
                    "role": "user",
                    "parts": [
                        {
                            "functionResponse": {
                                "name": "get_order",
                                "response": {"output": result_text},
                            }
                        }
                    ],
                },
            ],
        ),
    }[api]
    ask = {"role": "user"} | ({"parts": [{"text": ASK}]} if api == "gemini" else {"content": ASK})
    calls = [
        {"request": {"model": "m", key: [ask]}, "response": reply_in(api, turn)},
        {"request": {"model": "m", key: [ask, *history]}, "response": reply_in(api)},
    ]
    Path("runs.jsonl").write_text("".join(json.dumps(call) + "\n" for call in calls))


@pytest.mark.parametrize("api", ["responses", "gemini"])
def test_replay_speaks_the_recorded_api_or_else_chat(upstream, api):
    recorded_in(api)
    speaks(upstream, api)
    run(upstream)
    assert [seen.path for seen in upstream.seen] == [PATHS[api]] * 2
    upstream.seen.clear()
    speaks(upstream, "openai")
    (arm,) = run(upstream, "other", repeats=2, limits={"concurrency": 1}).results.arms
    assert [seen.path for seen in upstream.seen] == [PATHS[api], *[PATHS["openai"]] * 4]
    assert arm.outcomes == {"completed": 2}


@pytest.mark.parametrize("fields", [{"api": "gemini"}, {"name": "google/gemini-3-pro"}])
def test_recorded_calls_get_geminis_placeholder_signature(upstream, fields):
    write_runs([lookup(1)])
    speaks(upstream, fields.get("api", "openai"))
    run(model=model(upstream, **fields), replay={"mode": "last_decision"})
    assert b"skip_thought_signature_validator" in upstream.seen[0].body


def test_errors_are_followed_to_another_limit_another_api_and_no_encrypted_reasoning(upstream):
    def objection(seen):
        if "max_tokens" in seen.json:
            return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        if "messages" in seen.json:
            return "Function tools are not supported for this model here. Use /v1/responses."
        return "include" in seen.json and "Encrypted content is not supported with this model."

    write_runs([lookup(1)])
    speaks(upstream, "responses", objection)
    run(model=model(upstream, max_tokens=500), repeats=2, limits={"concurrency": 1})
    assert statuses() == ["finished"] * 2
    assert len(upstream.seen) == 3 + 4
    assert (upstream.seen[-1].json["max_output_tokens"], upstream.seen[-1].json["store"]) == (
        500,
        False,
    )


def test_the_user_can_name_the_limit(upstream):
    write_runs([lookup(1)])
    speaks(upstream, "openai")
    run(model=model(upstream, api="openai", max_tokens=9, parameters={"max_completion_tokens": 70}))
    assert "max_tokens" not in upstream.seen[0].json


def test_a_shorter_context_than_recorded_is_said(upstream):
    request = {"model": "m", "messages": conversation(ASK)}
    Path("runs.jsonl").write_text(
        json.dumps({"request": request, "response": completion(GIVE_UP, 90_000)})
    )
    upstream.script(lambda messages: GIVE_UP)
    notes = " ".join(run(upstream).results.notes)
    assert "Shorter context than recorded in 1 task: about 200 tokens against 90,000." in notes


def give_ups():
    return [conversation(f"Where is order {number}?", GIVE_UP) for number in range(12)]


def run_fix(upstream, simulate, tool="no JSON"):
    def decide(messages):
        if messages[0]["content"] == INSTRUCTIONS:
            return say(tool)
        return looks_up(messages) if "Try" in messages[0]["content"] else GIVE_UP

    upstream.script(decide)
    vary = {"system_prompt": {"current": None, "fix": {"append": "Try first."}}}
    fix = run(upstream, vary=vary, replay={"simulate": simulate}, repeats=2).results.arms[1]
    lasts = (seen.json["messages"][-1] for seen in upstream.seen)
    return fix, {last["content"] for last in lasts if last["role"] == "tool"}


def test_another_result_of_the_tool_answers_with_this_calls_arguments(upstream):
    write_runs([lookup(99), *give_ups()])
    fix, results = run_fix(upstream, True)
    assert fix.answers == {"exact": 2, "other_results": 24}
    assert "Order 7 has shipped." in results
    found = gate(Path("out"))
    assert found.verdict == "pass"
    assert found.notes[0].startswith("Simulated: 24 of 26 tool results")


@pytest.mark.parametrize(
    ("recorded", "answer"), [({"order": "6"}, "Error: down"), ({"id": 5}, "Order 5 has shipped.")]
)
def test_a_failing_tool_still_fails_a_call_of_the_same_form(upstream, recorded, answer):
    failure = (use("get_order", **recorded), result("Error: down"))
    write_runs([lookup(99), conversation("Where is order 5?", *failure, GIVE_UP)])
    assert run_fix(upstream, "other_results")[1] == {"Order 99 has shipped.", answer}


def test_a_model_answers_each_call_once_and_blind_to_the_arm(upstream):
    write_runs([lookup(99), *give_ups()])
    fix, results = run_fix(upstream, "model", '{"tool_result": {"state": "shipped"}}')
    assert (fix.answers["model"], '{"state": "shipped"}' in results) == (24, True)
    asked = [seen.body for seen in upstream.seen if b"stand in for" in seen.body]
    assert len(asked) == 12
    assert all(b"Order 99 has shipped." in body and b"Try first" not in body for body in asked)


def test_an_unusable_simulated_answer_leaves_the_trial_open(upstream):
    write_runs([lookup(99), *give_ups()])
    assert run_fix(upstream, "model")[0].outcomes == {"went_on": 24, "completed": 2}
