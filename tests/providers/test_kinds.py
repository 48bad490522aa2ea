"""Subagents, side calls, handoffs and shortened histories, as agents put them on the wire."""

import pytest

from tests.providers.wire import Wire, call, counts, result, system, user
from tests.support.apis import anthropic_body, responses_body
from tests.support.upstream import say

DENIED = "Error: permission denied: deploy.toml"
BLOCKED = say("I can't change deploy.toml: permission was denied.")
REMINDER = "<system-reminder>\nThe to-do list is empty at the moment.\n</system-reminder>"
SUMMARISE = "Create a detailed summary of the conversation so far, to continue the work from."
SUMMARY = "The user wants the port changed in deploy.toml.\nThe tests of the loader were read."
CONTINUED = "This session is being continued from a previous conversation. Summary:\n"


def opening():
    return [system("You are a coding agent."), user("Change the port in deploy.toml.")]


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


class Coder:
    """Speaks Anthropic Messages, with reminders beside the request and the tool results."""

    def __init__(self, wire, prompt, request, tools):
        self.wire, self.messages = wire, [user(blocks(REMINDER, request))]
        self.fixed = {"system": blocks(prompt), "tools": [{"name": name} for name in tools]}

    def step(self, message, *outputs):
        body = anthropic_body(message)
        tracked = self.wire.send("anthropic", self.fixed | {"messages": self.messages}, body)
        results = [
            {"type": "tool_result", "tool_use_id": block["id"], "content": output}
            for block, output in zip(body["content"], outputs, strict=False)
        ]
        self.messages += [say(body["content"]), user(results + blocks(REMINDER))]
        return tracked


def test_a_coding_run_with_two_subagents_a_title_and_a_compaction_is_one_main_task(wire):
    request = "Change the port in deploy.toml."
    Coder(wire, "Write a 3-6 word title for this conversation.", request, []).step(say("Port"))
    main = Coder(wire, "You are a coding agent.", request, ["Task", "Edit"])
    main.step(call("Edit", path="deploy.toml"), DENIED)

    prompts = ["Find where the port is read.\nReport the file.", "List the tests of the loader."]
    delegate = call("Task", description="Port", prompt=prompts[0])
    delegate["tool_calls"] += call("Task", description="Tests", prompt=prompts[1])["tool_calls"]
    main.step(delegate, "In loader.py.", "test_loader.py")
    helpers = [Coder(wire, "You search code.", prompt, ["Grep"]) for prompt in prompts]
    for helper in helpers:
        helper.step(call("Grep", pattern="port"), "loader.py")
    for helper in helpers:
        helper.step(say("It is in loader.py."))

    main.messages[-1]["content"] += blocks(SUMMARISE)
    main.step(
        say(f"<analysis>Going through it all in order.</analysis><summary>\n{SUMMARY}\n</summary>")
    )
    main.messages = [user(blocks(REMINDER, CONTINUED + SUMMARY))]
    main.step(call("Edit", path="notes.md"), "saved")
    main.step(BLOCKED)

    title, one, two, summary, task = wire.stops
    kinds = [record.kind for record in wire.stops]
    assert kinds == ["auxiliary", "subagent", "subagent", "auxiliary", "main"]
    assert {record.parent_task_id for record in (one, two, summary)} == {task.task_id}
    assert (counts(task), counts(one), counts(summary)) == ((4, 4, 1), (2, 1, 0), (1, 0, 0))
    assert (task.ending, task.evidence_status, title.parent_task_id) == (
        "blocked",
        "verified",
        None,
    )
    assert len(wire.task_ids) == 5
    assert sum(body.task_id == task.task_id for body in wire.bodies("tool_result")) == 4


def assert_one_whole_task(wire, expected):
    [record] = [record for record in wire.stops if record.kind == "main"]
    assert (counts(record), record.evidence_status) == (expected, "verified")
    assert {b.task_id for b in wire.bodies("model_call") if b.kind == "main"} == {record.task_id}


SHORTENINGS = {
    "window": lambda messages: messages[:1] + messages[-2:],
    "request kept": lambda messages: messages[:2] + messages[-2:],
    "summary and tail": lambda messages: [*messages[:2], user("STATE: half done"), *messages[-2:]],
    "results blanked": lambda messages: [
        *(m | {"content": "[cleared]"} if m["role"] == "tool" else m for m in messages[:-1]),
        messages[-1],
    ],
    "new prompt": lambda messages: [system(f"Step {len(messages)}."), *messages[1:]],
}


@pytest.mark.parametrize("way", SHORTENINGS)
def test_counts_survive_a_shortened_history(wire, way):
    messages = opening()
    for output in (DENIED, "one", "two"):
        reply = call("shell", command=output)
        wire.chat(SHORTENINGS[way](messages) if len(messages) > 2 else messages, reply)
        messages += [reply, result(reply, output)]
    wire.chat(SHORTENINGS[way](messages), BLOCKED)
    assert_one_whole_task(wire, (4, 3, 1))


def test_a_summary_in_any_words_is_known_by_the_call_that_wrote_it(wire):
    messages = opening()
    wire.work(messages, DENIED)
    for summary in (SUMMARY, "Everything but the port has been looked at."):
        wire.chat([*messages, user(SUMMARISE)], say(summary))
        messages = [*opening(), user(f"Earlier: {summary}")]
        wire.work(messages, "fine")
    wire.chat(messages, BLOCKED)
    assert_one_whole_task(wire, (4, 3, 1))


@pytest.mark.parametrize(
    "request_", ["Summarize the conversation so far.", "Fasse alles zusammen."]
)
def test_a_summary_asked_for_in_mid_work_is_a_compaction(wire, request_):
    messages = opening()
    wire.work(messages, DENIED)
    wire.chat([*messages, user(request_)], say(SUMMARY), ["shell"])
    wire.chat([opening()[0], user(f"Bisher:\n{SUMMARY}")], BLOCKED, ["shell"])
    assert_one_whole_task(wire, (2, 1, 1))
    assert len(wire.bodies("tool_result")) == 1


def test_quoting_an_answer_doesnt_reopen_its_task(wire):
    messages = opening()
    wire.work(messages, "fine")
    messages.append(user("Stop there, and tell me where you are."))
    wire.chat(messages, say(SUMMARY), ["shell"])
    wire.chat([system("You translate."), user(SUMMARY)], say("Der Port."))
    wire.chat([*messages, say(SUMMARY), user(f"You said:\n{SUMMARY}")], say("I did."), ["shell"])
    assert [record.calls for record in wire.stops] == [2, 1, 1]


def test_a_compaction_by_the_provider_continues_the_task(wire):
    request = {"input": [user("Change the port.")], "store": False}
    first = responses_body(call("shell", command="edit"))
    wire.send("responses", request, first)
    compacted = [*request["input"], {"type": "compaction", "encrypted_content": "QUJD"}]
    wire.send("responses", request | {"input": compacted}, responses_body(say("It is changed.")))
    assert [(record.kind, record.calls, record.tool_calls) for record in wire.stops] == [
        ("main", 2, 1)
    ]


@pytest.mark.parametrize("remedy", ["summary", "window"])
def test_an_overflow_that_the_agent_mends_is_no_failure(wire, remedy):
    messages = opening()
    wire.work(messages, DENIED, "long")
    wire.send("chat", {"messages": messages}, {"error": {"code": "context_length_exceeded"}}, 400)
    assert [record.ending for record in wire.stops] == ["failed"]
    if remedy == "summary":
        wire.chat([*messages, user(SUMMARISE)], say(SUMMARY))
    wire.chat([user(CONTINUED + SUMMARY)] if remedy == "summary" else messages[-2:], BLOCKED)
    assert_one_whole_task(wire, (3, 2, 1))
    assert len(wire.bodies("tool_result")) == 2


def test_a_compaction_between_requests_keeps_the_conversation(wire):
    wire.chat(opening(), say("Done."))
    wire.chat([*opening(), say("Done."), user(SUMMARISE)], say(SUMMARY))
    wire.chat([user(CONTINUED + SUMMARY), user("Now the host.")], say("Done too."))
    assert [record.kind for record in wire.stops] == ["main", "auxiliary", "main"]
    assert len({record.conversation_id for record in wire.stops}) == 1


def test_a_compaction_after_a_restart_leaves_the_evidence_unknown(wire):
    record = wire.chat([user(CONTINUED + SUMMARY)], BLOCKED).record
    assert (record.kind, record.evidence_status, record.uncertain) == ("main", "unknown", True)


def test_a_suggestion_on_the_side_doesnt_disturb_a_running_task(wire):
    messages = opening()
    wire.work(messages, DENIED)
    wire.chat([*messages, user("[SUGGESTION MODE: guess the next input]")], say("retry"), ["shell"])
    wire.chat(messages, BLOCKED)
    assert_one_whole_task(wire, (2, 1, 1))


@pytest.mark.parametrize("history", ["kept", "filtered"])
def test_a_handoff_between_agents_is_one_task(wire, history):
    messages = opening()
    wire.work(messages, "{}", tool="transfer_to_ops", tools=["transfer_to_ops"])
    messages = [system("You run servers."), *messages[1 : None if history == "kept" else 2]]
    wire.work(messages, DENIED)
    wire.chat(messages, BLOCKED)
    assert_one_whole_task(wire, (3, 2, 1))


def test_a_call_that_another_replica_saw_is_answered_there(wire, data_dir):
    other, messages = Wire(data_dir), opening()
    wire.work(messages, "fine")
    other.work(messages, DENIED)
    wire.chat(messages, BLOCKED)
    assert_one_whole_task(wire, (3, 2, 1))
    assert wire.bodies("model_call")[-1].continues == other.bodies("model_call")[0].awaits
    assert [len(each.bodies("tool_result")) for each in (wire, other)] == [1, 1]


def test_a_worker_that_reports_back_to_a_supervisor_is_one_task(wire):
    messages = opening()
    wire.work(messages, "ok", tool="transfer_to_ops")
    working = list(messages)
    wire.work(working, DENIED)
    wire.chat(working, say("It was denied."))
    back = call("transfer_back_to_supervisor")
    wire.chat([*messages, say("It was denied."), back, result(back, "ok")], BLOCKED)
    assert_one_whole_task(wire, (5, 3, 1))


PROMPT = "Find out where the port is read."


@pytest.mark.parametrize(
    ("tool", "message", "tools", "facts", "kind"),
    [
        ("research", PROMPT, [], {}, "subagent"),
        ("research", PROMPT, [], {"labels": {"agent": "researcher"}}, "subagent"),
        ("research", f"Your manager says:\n{PROMPT}\nBe brief.", ["grep"], {}, "subagent"),
        ("fetch", f"Page: nothing much.\n---\n{PROMPT}", [], {}, "auxiliary"),
        ("search", PROMPT, ["search"], {}, "main"),
        ("research", PROMPT, [], {"labels": {"agent": "other"}, "client": "two"}, "main"),
        ("research", PROMPT, [], {"labels": {"subject": "other"}}, "main"),
        ("Task", "An unrelated question, asked at the same time.", [], {}, "main"),
    ],
)
def test_a_subagent_needs_its_prompt_in_a_running_tool_call(
    wire, tool, message, tools, facts, kind
):
    parent = wire.chat(opening(), call(tool, input=PROMPT), [tool]).task
    record = wire.chat([system("You look."), user(message)], say("Here."), tools, **facts).record
    assert (record.kind, record.parent_task_id) == (kind, None if kind == "main" else parent.id)


def test_runs_that_write_the_same_prompt_each_get_their_own_subagent(wire):
    for _ in range(2):
        runs = [[*opening(), call("Task", prompt=PROMPT)] for _ in range(2)]
        parents = {wire.chat(run[:-1], run[-1]).task.id for run in runs}
        helpers = [wire.chat([user(PROMPT)], say("Here.")).record for _ in runs]
        assert {helper.parent_task_id for helper in helpers} == parents
        for run in runs:
            wire.chat([*run, result(run[-1], "Here.")], say("Done."))


@pytest.mark.parametrize(("tool", "kind"), [("spawn_agent", "subagent"), ("search", "main")])
def test_only_a_delegating_tool_outlives_its_call(wire, tool, kind):
    reply = call(tool, message=PROMPT)
    wire.chat(opening(), reply)
    wire.work([*opening(), reply, result(reply, "started")], "waiting")
    assert wire.chat([system("You look."), user(PROMPT)], say("Here.")).record.kind == kind


@pytest.mark.parametrize(
    "messages",
    [
        [system("Summarize this coding conversation in under 50 characters."), user("Fix it")],
        [system("Decide whether this message opens a new conversation topic."), user("Fix it")],
        [system("You are a title generator. You output only a thread title."), user("Fix it")],
        [user("### Task:\nGenerate a short title with an emoji for the chat history.\nUSER: Hi")],
        [user("Hi"), say("Hello."), user("Give a title for this chat. Reply with the title only.")],
        [user("You are maintaining a context-aware state summary.\n<EVENT>ls</EVENT>")],
        [user("Hi"), say("Hello."), user("You are performing a CONTEXT CHECKPOINT COMPACTION.")],
        [user("Summarize these lines of conversation, adding onto the previous summary.")],
        [user("quota")],
    ],
)
def test_housekeeping_is_auxiliary(wire, messages):
    assert wire.chat(messages, say("Port")).record.kind == "auxiliary"


@pytest.mark.parametrize(
    "messages",
    [
        [user("What is the capital of France?")],
        [user("Write a title for my essay on bees.")],
        [user("Summarize this article: bees dance.")],
        [user("Hi"), say("Hello."), user("Summarize our conversation so far.")],
        [user("Hi"), say("Hello."), user("Suggest a title for this conversation.")],
        [user("How do I generate a title for a chat in my app?")],
        [user("What is my quota?")],
        [user("Write a title for my podcast session on bees.")],
        [user("Suggest a new conversation topic for dinner.")],
        [system("You are summarizing support conversations for managers."), user("A: hi\nB: bye")],
        [system("You are a title generator for news stories."), user("Bees dance.")],
        [
            system("You help. Long conversations are summarized to fit the context window."),
            user("Hi"),
        ],
    ],
)
def test_a_plain_chat_is_main(wire, messages):
    assert wire.chat(messages, say("Here it is.")).record.kind == "main"


def test_a_compaction_after_a_stop_leaves_the_next_request_a_task_of_its_own(wire):
    first = wire.chat(opening(), say("Done.")).record
    later = [*opening(), say("Done."), user(CONTINUED + SUMMARY), user("Now the host.")]
    second = wire.chat(later, say("Done too.")).record
    assert second.task_id != first.task_id
    assert (second.calls, second.turn, second.conversation_id) == (1, 2, first.conversation_id)
