"""Spans outside the usual conventions, exceptions and pauses.

`cases/` holds whole requests. Strands' and Vercel's came from those libraries on a scripted model.
"""

import json
from pathlib import Path

import pytest

from tests.frameworks.script import verdict
from tests.otlp.rig import BLOCKED, bytes_on_disk, reading
from tests.otlp.spans import (
    DENIED,
    GAVE_UP,
    TOOLS,
    Run,
    blocked_messages,
    each_call,
    flattened,
    genai,
    new_id,
    pairs,
)
from tests.support.upstream import say

AGENT_SDK = "openinference.instrumentation.claude_agent_sdk"
CASES = sorted(Path(__file__).with_name("cases").glob("*.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_case_gets_its_expected_record(rig, path):
    case = json.loads(path.read_text())
    assert rig.post(json.dumps(case["otlp"]).encode(), is_json=True).status == 200
    record = rig.wait(1).task
    record["findings"] = [finding["kind"] for finding in record["findings"]]
    assert {key: record[key] for key in case["expect"]} == case["expect"]


def raising(span, kind="ValueError"):
    fields = {"exception.type": kind, "exception.message": "It broke."}
    span.events.add(name="exception", attributes=pairs(fields))
    span.status.code = 1
    return span


def test_a_call_with_an_exception_event_has_failed(rig):
    *earlier, last = Run().calls(blocked_messages())
    assert rig.send(*earlier, raising(last)).task["ending"] == "failed"


@pytest.mark.parametrize("attributes", [{"gen_ai.operation.name": "invoke_agent"}, {}])
def test_an_exception_around_a_running_task_ends_it_at_once(rig, attributes):
    run = Run()
    calls = run.calls(blocked_messages())[:2]
    assert not rig.send(*calls).tasks
    outer = raising(run.span(attributes, span_id=run.root, around=calls), "MaxTurnsExceeded")
    assert rig.send(outer).task["ending"] == "failed"


def test_an_exception_that_arrives_after_the_answer_corrects_the_record(rig):
    run = Run()
    calls = run.calls(blocked_messages())
    assert rig.send(*calls).task["ending"] == "blocked"
    task = rig.send(raising(run.span({}, span_id=run.root, around=calls))).task
    assert (task["ending"], task["revision"]) == ("failed", 2)


@pytest.mark.parametrize("kind", ["langgraph.errors.GraphInterrupt", "ApprovalRequired"])
def test_a_tool_that_fails_after_its_approval_is_one_error(rig, kind):
    messages, before, after = blocked_messages(outcome="Try later."), Run(), Run()
    *earlier, last = each_call(messages)
    calls = [before.span(genai(*call)) for call in earlier]
    paused = raising(before.tool(messages[4]), kind)
    root = raising(before.span({}, span_id=before.root, around=calls), kind)
    assert not rig.send(*calls, paused, root).tasks
    resumed = after.tool(messages[4], error="The disk is full.")
    task = rig.send(resumed, after.span(genai(*last))).task
    assert (task["calls"], task["tool_calls"], task["tool_errors"]) == (3, 2, 1)


def langfuse(asked, answered, usage):
    fields = {"input": asked, "output": answered, "usage_details": usage}
    return {"langfuse.observation.type": "generation", "langfuse.release": "v7"} | {
        f"langfuse.observation.{key}": json.dumps(value) for key, value in fields.items()
    }


def as_items(message):
    if message["role"] == "tool":
        output = {"call_id": message["tool_call_id"], "output": message["content"]}
        return {"type": "function_call_output"} | output
    for call in message.get("tool_calls", ()):
        return {"type": "function_call", "id": "item", "call_id": call["id"]} | call["function"]
    parts = [{"type": "output_text", "text": message["content"]}]
    is_reply = message["role"] == "assistant"
    return message | ({"type": "message", "id": "item", "content": parts} if is_reply else {})


def by_chat(history, reply):
    usage = {"prompt_tokens": 100 * len(history), "prompt_tokens_details": {"cached_tokens": 50}}
    return langfuse({"messages": history, "tools": TOOLS}, reply, usage)


def by_responses(history, reply):
    usage = {"input": 100 * len(history) - 50, "input_cached_tokens": 50}
    return langfuse({"input": list(map(as_items, history))}, as_items(reply), usage)


@pytest.mark.parametrize("convention", [by_chat, by_responses])
def test_langfuses_generations(rig, convention):
    task = rig.send(*Run().calls(blocked_messages(), convention)).task
    assert (reading(task), task["release"]) == (BLOCKED, "v7")


def test_a_langfuse_tool_with_the_level_error_has_failed(rig):
    run = Run()
    first, second, third = each_call(blocked_messages(outcome="Try later."))
    calls = [run.span(by_chat(*first)), run.span(by_chat(*second))]
    tool = run.span({"langfuse.observation.type": "tool", "langfuse.observation.level": "ERROR"})
    tool.name = "save_menu"
    assert rig.send(*calls, tool, run.span(by_chat(*third))).task["tool_errors"] == 1


@pytest.mark.parametrize(
    "attributes",
    [
        langfuse({"question": 7}, {"score": [1]}, "many"),
        {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": '[{"role": "us'},
    ],
)
def test_a_call_in_a_shape_of_its_own_is_unknown(rig, attributes):
    assert rig.send(Run().span(attributes)).task["ending"] == "unknown"


def agent_span(run, *blocks, prompt="Add soup to the menu.", **options):
    """A block is a text, or a tool's name, id and arguments."""
    messages = []
    for block in blocks:
        if isinstance(block, str):
            message = {"content": [block]}
        else:
            function = {"name": block[0], "arguments": json.dumps(block[2])}
            message = {"tool_calls": [{"tool_call": {"id": block[1], "function": function}}]}
        messages.append({"message": message | {"role": "assistant"}})
    attributes = {"openinference.span.kind": "AGENT", "llm.model_name": "served-model"}
    attributes |= flattened("input.value", prompt) | flattened("llm.output_messages", messages)
    return run.span(attributes | {"llm.token_count.prompt": 9000}, span_id=run.root, **options)


def tool_span(run, block, output=None, **options):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": block[0], "tool.id": block[1]}
    attributes |= {"input.value": json.dumps(block[2])}
    return run.span(
        attributes | ({"output.value": json.dumps(output)} if output else {}), **options
    )


OPENING = ("open_menu", "toolu_1", {"file": "menu.txt"})
SAVING = ("save_menu", "toolu_2", {"file": "menu.txt"})


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(GAVE_UP, ("blocked", "verified", False)), ("I saved the menu.", ("completed", "none", True))],
)
def test_an_agent_span_that_holds_the_messages(rig, answer, expected):
    run = Run()
    tools = [tool_span(run, OPENING, "tea, scones"), tool_span(run, SAVING, error=DENIED)]
    assert not rig.send(*tools, scope=AGENT_SDK).tasks
    task = rig.send(agent_span(run, "Let me look.", OPENING, SAVING, answer), scope=AGENT_SDK).task
    assert verdict(task) == expected
    assert reading(task)[2:] == (3, 2, 1, None)
    assert task["model"] == "served-model"


def test_a_subagent_within_an_agent_span(rig):
    run, tool_id, inner_id = Run(), new_id(8), new_id(8)
    delegating = ("Task", "toolu_0", {"subagent_type": "chef", "prompt": "Put soup on the menu."})
    answer = {"status": "completed", "content": [{"type": "text", "text": GAVE_UP}]}
    rig.send(
        tool_span(run, SAVING, error=DENIED, parent=inner_id),
        run.span({"openinference.span.kind": "AGENT"}, span_id=inner_id, parent=tool_id),
        tool_span(run, delegating, answer, span_id=tool_id),
        scope=AGENT_SDK,
    )
    assert b"Put soup" not in bytes_on_disk(rig.data_dir)
    chef, main = (
        rig.wait(120).send(agent_span(run, delegating, "Anything else?"), scope=AGENT_SDK).tasks
    )
    assert (chef["agent"], chef["parent_task_id"], chef["calls"]) == ("chef", main["task_id"], 2)
    assert verdict(chef) == verdict(main) == ("blocked", "verified", False)


@pytest.mark.parametrize("lost", ["results", "prompt"])
def test_no_finding_rests_on_what_a_run_has_lost(rig, lost):
    run = Run()
    if lost == "results":
        rig.send(tool_span(run, SAVING, error=DENIED), scope=AGENT_SDK).crash()
        span = agent_span(run, SAVING, GAVE_UP)
    else:
        span = agent_span(run, GAVE_UP, prompt=None)
        span.dropped_attributes_count = 9
    task = rig.send(span, scope=AGENT_SDK).task
    assert (task["ending"], task["uncertain"], task["findings"]) == ("blocked", True, [])


def test_a_run_that_has_lost_its_end_is_unknown(rig):
    span = agent_span(Run(), OPENING, "Next I'll save it.")
    span.dropped_attributes_count = 9
    assert rig.send(span, scope=AGENT_SDK).task["ending"] == "unknown"


def test_a_run_out_of_turns_is_truncated(rig):
    span = agent_span(Run(), OPENING, error="Result error: error_max_turns")
    assert rig.send(span, scope=AGENT_SDK).task["ending"] == "truncated"


def test_a_run_counts_once_where_its_calls_have_spans_too(rig):
    run = Run()
    rig.send(run.span(genai(blocked_messages()[:2], say(GAVE_UP))))
    assert rig.send(agent_span(run, GAVE_UP), scope=AGENT_SDK).task["context_tokens"] == 200


ODD_VALUES = (7, True, "", "[", "null", "[1, null]", '{"role": 1}', '[{"content": [[]]}]', ["x", 2])
ODD_VALUES += (
    '{"type": "x", "id": []}',
    '[{"role": "tool", "content": [{"type": "tool-result"}]}]',
)


def test_no_odd_value_of_one_attribute_costs_a_request(rig):
    history, reply = each_call(blocked_messages())[1]
    vercel = json.loads(CASES[-1].read_text())["otlp"]["resourceSpans"][0]["scopeSpans"][0]
    samples = [
        {pair["key"]: pair["value"].get("stringValue", 1) for pair in span["attributes"]}
        for span in vercel["spans"][:2]
    ]
    samples += [by_chat(history, reply), by_responses(history, reply)]
    samples.append(by_chat(history, reply) | {"langfuse.observation.type": "tool"})
    run = {"openinference.span.kind": "AGENT", "input.value": "Go.", "output.value": "Done."}
    tool = {"openinference.span.kind": "TOOL", "tool.name": "Task", "tool.id": "toolu_1"}
    samples += [run | {"llm.output_messages.0.message.content.0": "Done."}]
    samples += [run | tool | {"input.value": '{"prompt": "Go on."}'}]
    for sample in samples:
        scope = AGENT_SDK if "input.value" in sample else "scripted"
        odd = [sample | {key: value} for key in sample for value in ODD_VALUES]
        rig.send(*(Run().span(attributes) for attributes in odd), scope=scope)
    assert rig.tasks
