"""What each convention's spans mean."""

import json
from datetime import UTC, datetime

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from sidecar.capture.live import LiveRecorder
from sidecar.grouping import Call
from sidecar.providers.chat import CHAT
from sidecar.recording import Recorder
from sidecar.task import Origin
from sidecar.vocabulary import Via
from tests.otlp.rig import BLOCKED, reading, spooled
from tests.otlp.spans import (
    TOOLS,
    Run,
    blocked_messages,
    bodies_only,
    each_call,
    genai,
    new_id,
    no_content,
    openinference,
    openllmetry,
    pairs,
    result,
    with_parts,
)
from tests.support.upstream import completion, say, use

ASK = [{"role": "user", "content": "What is the soup of the day?"}]
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 99_999}


def structured(history, reply):
    spelled = genai(history, reply)
    return spelled | {key: json.loads(spelled[key]) for key in spelled if "messages" in key}


@pytest.mark.parametrize("convention", [genai, structured, openinference, openllmetry, bodies_only])
@pytest.mark.parametrize("outcome", ["Error: permission denied", "saved"])
def test_a_task_reads_as_it_does_through_the_proxy(rig, convention, outcome):
    messages = blocked_messages(outcome=outcome)
    tracker = LiveRecorder(Recorder.load(rig.settings))
    for history, reply in each_call(messages):
        request = CHAT.read_request({"messages": history, "tools": TOOLS})
        answer = CHAT.read_reply(completion(reply, 100 * len(history)))
        proxied = tracker.observe(Call(request, answer, Origin(Via.PROXY), datetime.now(UTC)))
    expected = proxied.record.model_dump(mode="json")

    task = rig.send(*Run().calls(messages, convention)).task
    assert reading(task) == reading(expected)
    for name in ("stop_reason", "effective_actions", "findings", "evidence_step", "model", "kind"):
        assert task[name] == expected[name]


def test_flattened_indexes_are_sorted_as_numbers(rig):
    messages = list(ASK)
    for page in range(12):
        messages += [reply := use("open_menu", f"c{page}", page=page), result(reply, f"p{page}")]
    backwards = dict(sorted(openinference(messages, say("Leek.")).items(), reverse=True))
    rig = type(rig)(rig.data_dir, keep_share=1).send(Run().span(backwards))
    (kept,) = [item for item in spooled(rig.data_dir) if item.get("kind") == "transcript"]
    results = [step["text"] for step in kept["body"]["steps"] if step["role"] == "tool"]
    assert results == [f"p{page}" for page in range(12)]


def test_a_history_that_the_attribute_cap_cut_is_made_whole_from_earlier_calls(rig):
    *early, last = Run().calls(blocked_messages(), openllmetry)
    del last.attributes[:12]
    last.dropped_attributes_count = 12
    assert reading(rig.send(*early, last).task)[:5] == BLOCKED[:5]


@pytest.mark.parametrize("rootless", [False, True])
def test_requests_that_hold_only_what_is_new_are_chained_by_response_id(rig, rootless):
    run, spans, seen = Run(rootless), [], 0
    for number, (history, reply) in enumerate(each_call(blocked_messages("call_1"))):
        ids = {"gen_ai.response.id": f"resp_{number}"}
        ids |= {"gen_ai.request.previous_response.id": f"resp_{number - 1}"} if number else {}
        spans.append(run.span(genai(history[seen:], reply) | no_content(history, reply) | ids))
        seen = len(history) + 1
    assert reading(rig.send(*spans).task) == BLOCKED


def test_messages_in_a_details_event_join_their_span(rig):
    messages = blocked_messages()
    spans = Run().calls(messages, no_content)
    named = {"event.name": "gen_ai.client.inference.operation.details"}
    logs = [
        LogRecord(trace_id=s.trace_id, span_id=s.span_id, attributes=pairs(structured(*c) | named))
        for s, c in zip(spans, each_call(messages), strict=True)
    ]
    assert reading(rig.send(*logs).send(*spans).task) == BLOCKED


def test_messages_in_span_events_are_read_with_bedrocks_blocks(rig):
    span = Run().span(no_content(ASK, say("")))
    answer = {"toolUseId": "1", "status": "error", "content": [{"text": "closed"}]}
    for role, block in [
        ("user", {"text": "Add soup."}),
        ("assistant", {"toolUse": {"toolUseId": "1", "name": "save_menu", "input": {}}}),
        ("tool", {"toolResult": answer}),
    ]:
        content = pairs({"content": json.dumps([block])})
        span.events.add(name=f"gen_ai.{role}.message", attributes=content)
    span.events.add(name="gen_ai.choice", attributes=pairs({"message": '[{"text": "Done."}]'}))
    assert reading(rig.send(span).task)[2:5] == (2, 1, 1)


@pytest.mark.parametrize(
    ("reason", "ending"),
    [
        ("length", "truncated"),
        ("FinishReason.MAX_TOKENS", "truncated"),
        ("content_filter", "filtered"),
        ("refusal", "filtered"),
        ("SAFETY", "filtered"),
        ("MALFORMED_FUNCTION_CALL", "failed"),
        ("a_reason_from_the_future", "completed"),
    ],
)
def test_stop_reasons(rig, reason, ending):
    attributes = genai(ASK, say("Leek.")) | {"gen_ai.response.finish_reasons": [reason]}
    assert rig.send(Run().span(attributes)).task["ending"] == ending


@pytest.mark.parametrize(
    ("error", "finish"),
    [
        ("Error code: 400 - {'error': {'code': 'content_filter'}}", "filtered"),
        ("prompt is too long: 210000 tokens", "overflow"),
        ("Connection error.", "error"),
    ],
)
def test_a_failed_call_is_told_by_its_error(rig, error, finish):
    attributes = genai(ASK, say("")) | {"gen_ai.output.messages": None, "error.type": "APIError"}
    task = rig.send(Run().span(attributes, error=error)).task
    assert task["ending"] == ("filtered" if finish == "filtered" else "failed")
    assert rig.events("model_call")[0]["body"]["finish"] == finish


def test_a_tool_span_gives_the_result_that_no_request_holds(rig):
    run, messages = Run(), blocked_messages()
    rig.send(*run.calls(messages[:5]), run.tool(messages[4], error="denied"))
    assert reading(rig.wait(1800).task)[2:5] == (2, 2, 1)


def test_only_the_first_of_several_choices_counts(rig):
    choices = [
        with_parts(say(text)) | {"finish_reason": "stop"} for text in ("Leek.", "I can't help")
    ]
    attributes = genai(ASK, say("")) | {"gen_ai.output.messages": json.dumps(choices)}
    assert rig.send(Run().span(attributes)).task["ending"] == "completed"


def test_without_content_the_ending_is_unknown_and_the_counts_stand(rig):
    run, messages, spans = Run(), blocked_messages(), []
    for history, reply in each_call(messages):
        spans.append(run.span(no_content(history, reply)))
        if reply.get("tool_calls"):
            spans.append(run.tool(reply, error="" if reply is messages[4] else None))
    assert reading(rig.send(*spans).task) == ("unknown", "unknown", 3, 2, 1, 600)


@pytest.mark.parametrize(
    "lost",
    [{"gen_ai.output.messages": '[{"role": "assis'}, {"gen_ai.input.messages": "__REDACTED__"}],
)
def test_cut_or_hidden_content_is_unknown(rig, lost):
    assert rig.send(Run().span(genai(ASK, say("Leek.")) | lost)).task["ending"] == "unknown"


def test_calls_without_content_or_a_root_are_linked_by_their_session(rig):
    spans = Run(rootless=True).calls(blocked_messages(), no_content)
    for span in spans:
        rig.send(span, resource={"gen_ai.conversation.id": "table-9"})
    assert rig.wait(1800).task["calls"] == 3


def test_a_nested_agent_is_a_subagent_and_agent_spans_add_no_tokens(rig):
    run, outer, inner = Run(), new_id(8), new_id(8)
    first, *rest = each_call(blocked_messages())
    opening = run.span(genai(*first), parent=outer)
    helping = run.span(genai(ASK, say("Leek.")), parent=inner)
    closing = [run.span(genai(*call), parent=outer) for call in rest]
    named = AGENT | {"gen_ai.agent.name": "cook"}
    rig.send(opening, helping, run.span(named, span_id=inner, parent=outer, around=[helping]))
    rig.wait(600).send(*closing, run.span(AGENT, span_id=outer, around=[opening, *closing]))
    subagent, main = rig.tasks
    assert (reading(main), main["kind"], main["agent"]) == (BLOCKED, "main", "cafe")
    assert (subagent["kind"], subagent["agent"]) == ("subagent", "cook")
    assert subagent["parent_task_id"] == main["task_id"]


@pytest.mark.parametrize("wrapper", [no_content, openinference])
@pytest.mark.parametrize("is_nested", [True, False])
def test_a_call_that_two_instrumentors_saw_counts_once(rig, wrapper, is_nested):
    run = Run()
    for number, call in enumerate(each_call(blocked_messages())):
        outer, named = new_id(8), {"gen_ai.response.id": f"r{number}"}
        inner = run.span(genai(*call) | named, parent=outer if is_nested else None)
        rig.send(inner, scope="client")
        rig.send(run.span(wrapper(*call) | named, span_id=outer, around=[inner]), scope="framework")
    assert reading(rig.wait(1800).task) == BLOCKED


def test_spans_that_arent_agent_turns_give_no_task(rig):
    run = Run()
    others = [{"gen_ai.operation.name": "embeddings"}, {"http.method": "GET"}, AGENT]
    assert not rig.send(*map(run.span, others)).wait(1800).tasks


def test_a_session_names_the_conversation(rig):
    for _ in range(2):
        rig.send(Run().span(genai(ASK, say("Leek.")) | {"session.id": "table-9"}))
    first, second = rig.tasks
    assert first["conversation_id"] == second["conversation_id"]


def test_a_span_with_no_clock_that_is_its_own_parent_is_still_recorded(rig):
    span = Run().span(genai(ASK, say("Leek.")), span_id=b"12345678", parent=b"12345678")
    span.start_time_unix_nano = span.end_time_unix_nano = 0
    assert rig.send(span).task["stopped_at"].startswith("2027-")


@pytest.mark.parametrize("rootless", [False, True])
@pytest.mark.parametrize("is_taught", [False, True])
def test_tools_that_are_called_in_plain_text_stay_in_one_task(rig, rootless, is_taught):
    lesson = "Write Action: and Action Input:, then wait for the Observation." * is_taught
    messages = [
        {"role": "user", "content": f"Add soup. {lesson}"},
        say("Thought: save it.\nAction: save_menu\nAction Input: soup"),
        {"role": "user", "content": "Observation: Error: permission denied"},
        say("Final Answer: I couldn't save the menu: permission was denied."),
    ]
    for span in Run(rootless).calls(messages):
        rig.send(span)
    assert reading(rig.wait(1800).task)[:5] == ("blocked", "verified", 2, 1, 1)


def test_a_title_and_a_compaction_leave_one_main_task(rig):
    def user(text):
        return {"role": "user", "content": text}

    def bare(history, reply):
        return run.span(genai(history, reply) | {"gen_ai.tool.definitions": None})

    run, messages = Run(), blocked_messages()
    squeeze = user("Summarize this conversation, so that we can continue the work.")
    summary = user("Here is a summary of the conversation so far: the menu is open.")
    spans = [
        *run.calls(messages[:3]),
        bare([user("Write a title for this conversation: soup")], say("Soup")),
        bare([*messages[:4], squeeze], say("The menu is open.")),
        *run.calls([messages[0], summary, *messages[4:]]),
    ]
    title, compaction, main = rig.send(*spans).wait(1800).tasks
    assert (main["kind"], reading(main)[:5]) == ("main", BLOCKED[:5])
    for side in (title, compaction):
        assert (side["kind"], side["parent_task_id"]) == ("auxiliary", main["task_id"])
