"""The task context, the tool decorator and other frameworks' messages."""

import asyncio
import inspect
import io
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from sidecar.capture.sdk.tools import Withheld
from tests.sdk.support import Stored
from tests.support.apis import client_for, run_agent, serve
from tests.support.upstream import say, use


def user(text):
    return {"role": "user", "content": text}


def result(text, call_id="call_1"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def counts(task):
    return task["ending"], task["calls"], task["tool_calls"], task["tool_errors"]


@pytest.fixture
def client(sidecar, upstream):
    return sidecar.wrap(client_for("chat", upstream.url))


@pytest.fixture
def ask(client):
    return lambda *messages: client.chat.completions.create(model="m", messages=list(messages))


def test_what_the_program_reports_reaches_the_record(sidecar, stored):
    task = sidecar.task(category="migration", subject="ada", acceptance_items=["schema", "copy"])
    known_at_once = task.id
    with task:
        assert sidecar.current_task is task
        task.phase = "copying"
        task.expect("switch")
        task.done("schema")
        task.record([user("Migrate."), say("The schema is in place.")])
        task.approach("online copy", "validated")
        task.report(risk="high", rubric_passed=1, rubric_total=3)
    sidecar.report(task.id, feedback="negative")

    found = stored()
    assert sidecar.current_task is None
    assert (found.task["task_id"], found.task["risk"]) == (known_at_once, "high")
    assert (found.task["category"], len(found.task["subject"])) == ("migration", 24)
    assert (found.task["phase"], found.task["remaining_items"]) == ("copying", 2)
    assert found.task["approaches"] == [{"approach": 1, "state": "validated", "step": 1}]
    assert found.bodies("transcript")[-1]["reported"] == {
        "phase": "copying",
        "acceptance_items": {"schema": True, "copy": False, "switch": False},
        "approaches": [{"name": "online copy", "state": "validated", "step": 1}],
        "risk": "high",
    }
    reports = found.bodies("task_report")
    assert [(r["rubric_total"], r["feedback"]) for r in reports] == [(3, None), (None, "negative")]


@pytest.mark.parametrize(
    ("error", "ending"),
    [(KeyError("x"), "failed"), (KeyboardInterrupt(), "failed"), (SystemExit(0), "completed")],
)
def test_an_exception_ends_the_task_and_propagates(error, ending, sidecar, stored):
    with pytest.raises(type(error)) as raised, sidecar.task() as task:
        task.record([user("Add 2 and 2."), say("It is 4.")])
        raise error
    assert raised.value is error
    assert counts(stored().task) == (ending, 1, 0, 0)


def test_a_task_without_calls_is_unknown_or_failed(sidecar, stored):
    with sidecar.task():
        pass
    with pytest.raises(ZeroDivisionError), sidecar.task():
        raise ZeroDivisionError("no budget")
    found = stored()
    assert [task["ending"] for task in found.tasks] == ["unknown", "failed"]
    assert "ZeroDivisionError: no budget" in found.text
    assert found.bodies("model_call") == []


async def test_concurrent_tasks_stay_apart_and_nested_ones_are_subagents(sidecar, stored):
    async def work(name):
        async with sidecar.task(agent=name) as task:
            await asyncio.sleep(0)
            await asyncio.to_thread(lambda: sidecar.current_task.record([user(name), say("Hi.")]))
        return task.id

    async with sidecar.task(category="research", subject="ada") as main:
        ids = await asyncio.gather(work("left"), work("right"))

    *children, parent = stored().tasks
    assert (parent["kind"], parent["task_id"]) == ("main", main.id)
    assert {(c["task_id"], c["agent"]) for c in children} == {(ids[0], "left"), (ids[1], "right")}
    for child in children:
        assert (child["kind"], child["parent_task_id"], child["calls"]) == ("subagent", main.id, 1)
        assert all(child[key] == parent[key] for key in ("category", "subject", "conversation_id"))


def test_trimmed_reworded_and_nudged_histories_are_one_task(sidecar, stored, upstream, ask):
    first, second = use("ls", "call_1"), use("cat", "call_2")
    serve(upstream, [first, second, say("<think>hm</think>Half done."), say("All done.")])
    with sidecar.task():
        ask(user("Tidy up."))
        ask(user("Tidy up."), first, result("a.txt"))
        trimmed = [user("Tidy up."), second, result("Error: locked", "call_2")]
        ask(*trimmed)
        ask(*trimmed, say("Half done."), user("Go on."))
    found = stored()
    assert counts(found.task)[1:] == (4, 2, 1)
    assert [step["role"][0] for step in found.steps] == list("uatataua")


def test_a_loop_of_identical_steps_is_counted_in_full(sidecar, stored, upstream, client):
    serve(upstream, [*[use("poll")] * 4, say("Done.")])
    with sidecar.task():
        run_agent(
            "chat", client, "Poll.", "Wait.", {"poll": sidecar.tool(lambda: "no", name="poll")}
        )
    assert counts(stored().task)[1:] == (5, 4, 0)


def test_a_title_and_a_compaction_leave_one_main_task(sidecar, stored, upstream, ask):
    summary = "The user wants the folder tidied. It holds a.txt."
    call = use("ls")
    serve(upstream, [call, say(summary), say("It is tidy."), say("Tidying")])
    with sidecar.task() as task:
        ask(user("Tidy up."))
        order = (
            "Summarize this conversation so that we can continue the work in a new context window."
        )
        ask(user("Tidy up."), call, result("a.txt"), user(order))
        ask(user(summary), call, result("a.txt"))
        ask(user("Generate a short title for this conversation: tidy up"))
    *sides, main = stored().tasks
    assert [(s["kind"], s["parent_task_id"]) for s in sides] == [("auxiliary", task.id)] * 2
    assert counts(main) == ("completed", 2, 1, 0)


def test_tools_called_in_plain_text_and_prefills_count_as_at_the_proxy(
    sidecar, stored, upstream, ask
):
    action = say('Thought: I should look.\nAction: ls\nAction Input: {"path": "/srv"}')
    ls = sidecar.tool(lambda path: DENIED, name="ls")

    def run():
        serve(upstream, [action, say(f" {GAVE_UP}")])
        ask(user("List /srv."))
        seen = user(f"Observation: {ls('/srv')}")
        ask(user("List /srv."), action, seen, say("Final Answer:"))

    run()
    with sidecar.task():
        run()
    assert [counts(task) for task in stored().tasks] == [("blocked", 2, 1, 1)] * 2


def test_earlier_turns_are_history(sidecar, stored, upstream, ask):
    serve(upstream, [say("Hello."), say("Bye.")])
    with sidecar.task(conversation="chat-1"):
        ask(user("Hi."))
    with sidecar.task(conversation="chat-1"):
        ask(user("Hi."), say("Hello."), user("Say bye."))
    first, second = stored().tasks
    assert (second["turn"], second["calls"]) == (2, 1)
    assert first["conversation_id"] == second["conversation_id"]


def test_a_tool_that_raises_is_an_error_whatever_the_model_is_told(sidecar, stored, upstream, ask):
    @sidecar.tool
    def refund(order: str, amount: int = 5) -> str:
        """Refunds."""
        raise PermissionError("locked")

    assert (refund.__doc__, list(inspect.signature(refund).parameters)) == (
        "Refunds.",
        ["order", "amount"],
    )
    call = use("issue_refund", order="A-17")
    serve(upstream, [call, say("Sorry.")])
    with sidecar.task():
        ask(user("Refund."))
        with pytest.raises(PermissionError):
            refund("A-17")
        ask(user("Refund."), call, result("That didn't go as hoped."))
    found = stored()
    assert counts(found.task)[1:] == (2, 1, 1)
    assert [each["is_error"] for each in found.bodies("tool_result")] == [True]


def test_a_task_left_at_a_tool_request_is_abandoned_once(sidecar, stored, upstream, ask):
    serve(upstream, [use("ls")])
    with sidecar.task():
        ask(user("Tidy up."))
        assert stored().bodies("model_call")[0]["awaits"]
        sidecar.tool(lambda: "a.txt", name="ls")()
    found = stored()
    assert counts(found.task) == ("abandoned", 1, 1, 0)
    assert found.task["stopped_at"] == found.events("model_call")[0]["time"]
    assert found.steps[-1]["text"] == "a.txt"


async def test_tools_that_no_model_asked_for_count_and_are_no_model_calls(sidecar, stored):
    class Mailer:
        @sidecar.tool(name="send")
        async def deliver(self, to, *extra):
            return {"sent": inner()}

    inner = sidecar.tool(lambda: True)
    assert inspect.iscoroutinefunction(Mailer.deliver)
    assert await Mailer().deliver("nobody") == {"sent": True}
    async with sidecar.task() as task:
        task.record([user("What is 2 + 2?"), say("It is 4.")])
        await Mailer().deliver("ops", 1)
    found = stored()
    assert counts(found.task) == ("completed", 1, 1, 0)
    assert found.steps[-2]["tool_calls"] == [
        {"name": "send", "arguments": {"to": "ops", "args": [1]}}
    ]
    assert found.steps[-1]["text"] == '{"sent": true}'


def test_a_model_call_inside_a_tool_is_a_task_below(sidecar, stored, upstream, client, ask):
    serve(upstream, [use("translate"), say("Hallo."), say("It is Hallo.")])
    translate = sidecar.tool(lambda: ask(user("In German: hello")) and "Hallo.", name="translate")
    with sidecar.task() as task:
        run_agent("chat", client, "Help.", "Translate hello.", {"translate": translate})
    side, main = stored().tasks
    assert (side["kind"], side["parent_task_id"]) == ("auxiliary", task.id)
    assert counts(main) == ("completed", 2, 1, 0)


def test_later_changes_leave_the_record_alone(sidecar, stored):
    messages, rows, found = [user("Count."), say("Three.")], [1, 2], ["kept"]
    count = sidecar.tool(lambda rows: rows.clear() or found, name="count")
    with sidecar.task() as task:
        task.record(messages)
        count(rows)
        messages[1]["content"] = found[0] = "changed"
        messages.clear()
    record = stored()
    assert "changed" not in record.text
    assert record.steps[2]["tool_calls"][0]["arguments"] == {"rows": [1, 2]}


def test_awkward_values_are_recorded_and_left_usable(sidecar, stored):
    class Rude:
        def __repr__(self):
            raise RuntimeError

    @dataclass
    class Point:
        x: float

    loop = []
    loop.append(loop)
    rows, file = iter([1, 2]), io.StringIO("text")
    echo = sidecar.tool(lambda value: value, name="echo")
    values = [Rude(), Point(float("nan")), loop, rows, file, {(1, 2): b"\0"}, "\ud83d", 10**30]
    with sidecar.task(category="\ud83d", subject=7):
        assert all(echo(value) is value for value in values)
    assert (list(rows), file.read()) == ([1, 2], "text")
    assert stored().task["tool_calls"] == len(values)


class LangChainMessage(BaseModel):
    """The fields that LangChain's messages have."""

    type: str
    content: str
    tool_calls: list = []
    tool_call_id: str | None = None
    status: str | None = None


DENIED, GAVE_UP = "Error: permission denied", "I couldn't list it: permission denied."
FRAMEWORKS = {
    "chat": [user("List /srv."), use("ls", path="/srv"), result(DENIED), say(GAVE_UP)],
    "anthropic": [
        user("List /srv."),
        say([{"type": "tool_use", "id": "c", "name": "ls", "input": {"path": "/srv"}}]),
        user([{"type": "tool_result", "tool_use_id": "c", "content": DENIED}]),
        say(GAVE_UP),
    ],
    "responses": [
        user("List /srv."),
        {"type": "function_call", "call_id": "c", "name": "ls", "arguments": '{"path": "/srv"}'},
        {"type": "function_call_output", "call_id": "c", "output": DENIED},
        {"type": "message"} | say([{"type": "output_text", "text": GAVE_UP}]),
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "List /srv."}]},
        {"role": "model", "parts": [{"function_call": {"name": "ls", "args": {"path": "/srv"}}}]},
        {"parts": [{"function_response": {"name": "ls", "response": {"error": DENIED}}}]},
        {"role": "model", "parts": [{"text": GAVE_UP}]},
    ],
    "langchain": [
        LangChainMessage(type="human", content="List /srv."),
        LangChainMessage(
            type="ai", content="", tool_calls=[{"name": "ls", "args": {"path": "/srv"}, "id": "c"}]
        ),
        LangChainMessage(type="tool", content=DENIED, tool_call_id="c", status="error"),
        LangChainMessage(type="ai", content=GAVE_UP),
    ],
}


@pytest.mark.parametrize("messages", FRAMEWORKS.values(), ids=FRAMEWORKS)
def test_any_frameworks_messages_at_once_or_step_by_step(messages, sidecar, stored):
    ls = sidecar.tool(lambda path: DENIED, name="ls")
    with sidecar.task() as task:
        ls("/srv")
        task.record(messages)
    with sidecar.task() as task:
        for end in (1, 2, 2, 3, 4, 4):
            task.record(messages[:end])
    found = stored()
    assert [counts(task) for task in found.tasks] == [("blocked", 2, 1, 1)] * 2
    assert (len(found.bodies("model_call")), len(found.bodies("tool_result"))) == (4, 2)


def test_recording_what_a_wrapped_client_saw_adds_nothing(sidecar, stored, upstream, ask):
    messages = FRAMEWORKS["chat"]
    serve(upstream, messages[1::2])
    with sidecar.task() as task:
        ask(*messages[:1])
        ask(*messages[:3])
        task.record(messages)
    assert counts(stored().task) == ("blocked", 2, 1, 1)


def test_wrong_values_are_counted_and_explained(sidecar, data_dir, caplog):
    assert sidecar.wrap("no client") == "no client"
    with sidecar.task(acceptance_items=5) as task:
        task.approach("guess", "brilliant")
        task.report(feedback="meh")
        task.record("not a list")
    with task:
        pass
    assert not sidecar.flush()
    assert sidecar.losses == {"dropped_sdk_invalid": 4, "unassessed_unparsed": 1}
    assert Stored(data_dir).counters == sidecar.losses
    assert "can't wrap str" in caplog.text
    assert "acceptance_items must be" in caplog.text


def test_a_guard_is_asked_first_with_the_history_so_far(sidecar, stored, upstream, client):
    class Guard:
        seen = []

        def check(self, call, history):
            self.seen.append((call.name, [step.role[0] for step in history.steps]))
            return Withheld("no-wipes", "Withheld by policy.") if call.name == "wipe" else None

    sidecar._guard, sidecar._shared.keeps_history = Guard(), True
    ran = []
    tools = {n: sidecar.tool(lambda n=n: ran.append(n) or "ok", name=n) for n in ("ls", "wipe")}
    serve(upstream, [use("ls", "call_1"), use("wipe", "call_2"), say("Listed.")])
    with sidecar.task():
        run_agent("chat", client, "Tidy.", "Go.", tools)
    assert ran == ["ls"]
    assert Guard.seen == [("ls", list("sua")), ("wipe", list("suata"))]
    assert stored().steps[-2]["withheld_by"] == "no-wipes"
