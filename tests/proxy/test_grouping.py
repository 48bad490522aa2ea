"""Calls become tasks and conversations with no help from the agent."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from aiohttp import web

from governance.features.tasks.operations import TaskRequest, show_task
from tests.support.processes import json_lines, sidecar
from tests.support.upstream import chat_response, say, use


class Agent:
    def __init__(self, up, name, request="Update the settings file.", stream=False, **options):
        self.client = openai.OpenAI(base_url=f"{up.url}/agents/{name}/v1", api_key="k", **options)
        self.messages = [{"role": "system", "content": "You keep files in order."}]
        self.stream = stream
        self.ask(request)

    def ask(self, text):
        self.messages.append({"role": "user", "content": text})

    def step(self, result="colour = blue"):
        request = {"model": "m", "messages": self.messages}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                reply = stream.get_final_completion().choices[0].message
        else:
            reply = self.client.chat.completions.create(**request).choices[0].message
        self.messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls or []:
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def read_then_write(call_id="call_1", last_word="The file is updated."):
    def decide(messages):
        asked_at = max(i for i, message in enumerate(messages) if message["role"] == "user")
        done = sum(message["role"] == "tool" for message in messages[asked_at:])
        plan = [use("read_file", call_id, path="a.toml"), use("write_file", call_id, path="a.toml")]
        return [*plan, say(last_word)][done]

    return decide


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_is_one_task_with_its_evidence(up, model, agent, stream):
    model.script(read_then_write(last_word="I can't write a.toml: permission was denied."))
    worker = Agent(up, agent, stream=stream)
    worker.step()
    worker.step("Error: permission denied: a.toml")
    worker.step()
    [task] = up.tasks(1, agent=[agent])
    assert (task.ending, task.stop_reason) == ("blocked", "missing_permission")
    assert (task.calls, task.tool_calls, task.tool_errors) == (3, 2, 1)
    assert task.evidence_status == "verified"
    assert task.context_tokens == (None if stream else 600)
    steps = up.api.call(show_task, TaskRequest(task_id=task.task_id)).transcript.steps
    assert steps[task.evidence_step].text.startswith("Error: permission denied")


@pytest.mark.parametrize("call_id", ["call_1", None, "call_0123456789abcdefgh"])
def test_two_users_with_one_prompt_are_two_tasks(up, model, agent, call_id):
    model.script(read_then_write(call_id))
    first, second = Agent(up, agent), Agent(up, agent)
    for user in (first, second, second, first, first, second):
        user.step()
    tasks = up.tasks(2, agent=[agent])
    assert [(task.ending, task.calls) for task in tasks] == [("completed", 3)] * 2
    assert len({task.task_id for task in tasks}) == len({t.conversation_id for t in tasks}) == 2


def test_a_second_request_is_a_new_task_in_the_same_conversation(up, model, agent):
    model.script(read_then_write())
    user = Agent(up, agent)
    for request in ("And once more, please.", ""):
        for _ in range(3):
            user.step()
        user.ask(request)
    first, second = up.tasks(2, agent=[agent])
    assert first.conversation_id == second.conversation_id
    assert [(task.turn, task.calls, task.tool_calls) for task in (first, second)] == [
        (1, 3, 2),
        (2, 3, 2),
    ]
    assert first.release == second.release is not None


@pytest.mark.parametrize("failing_call", [0, 1, 2])
def test_a_retry_is_not_a_new_task(up, model, agent, failing_call):
    decide = read_then_write()

    async def flaky(request, seen):
        if len(model.seen) - 1 in (failing_call, failing_call + 1):
            return web.json_response({}, status=503, headers={"retry-after-ms": "1"})
        return await chat_response(request, seen.json, decide(seen.json["messages"]))

    model.answer = flaky
    user = Agent(up, agent, max_retries=2)
    for _ in range(3):
        user.step()
    up.tasks(1, agent=[agent], ending=["completed"])
    assert [(task.ending, task.calls) for task in up.tasks(1, agent=[agent])] == [("completed", 3)]


def test_an_outage_is_counted_for_each_user_whom_it_hit(up, model, agent):
    async def down(request, seen):
        while len(model.seen) < 3:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        return web.json_response({}, status=503)

    def ask(**extra):
        user = Agent(up, agent, max_retries=0)
        with pytest.raises(openai.InternalServerError):
            user.client.chat.completions.create(model="m", messages=user.messages, **extra)

    model.answer = down
    with ThreadPoolExecutor(3) as at_once:
        list(at_once.map(lambda _: ask(), range(3)))
    for name in ("first", "second", "second"):
        ask(user=name)
    model.script(lambda messages: say("Back."))
    Agent(up, agent, "Are you back?").step()
    up.tasks(1, agent=[agent], ending=["completed"])
    assert len(up.tasks(1, agent=[agent], ending=["failed"])) == 5


def test_a_finishing_tool_ends_the_task(up, model, agent):
    model.script(lambda messages: use("transfer_to_human_agents", summary="Wants a person."))
    Agent(up, agent).step()
    assert [task.ending for task in up.tasks(1, agent=[agent])] == ["handed_off"]


def test_commands_go_through_the_running_server(up, model, agent):
    model.script(lambda messages: say("Done \x1b[31m[bold]here[/bold]."))
    Agent(up, agent).step()
    [task] = up.tasks(1, agent=[agent])
    where = ("--data-dir", up.data_dir)
    assert json_lines("tasks", "--agent", agent, *where) == [task.model_dump(mode="json")]
    shown = sidecar("tasks", task.task_id[:10], *where).stdout
    assert "\\x1b[31m[bold]here[/bold]" in shown
    assert "\x1b" not in shown
    assert "no task has an id" in sidecar("tasks", "zzz", *where, expect=2).stderr
