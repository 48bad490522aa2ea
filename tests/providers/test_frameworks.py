"""The examples, and the agent frameworks that they use, unmodified through a running `up`."""

import os
import subprocess
import sys

import pytest

from tests.providers.wire import call, counts
from tests.support.apis import serve
from tests.support.shared import ROOT
from tests.support.upstream import say

ENVIRONMENT = os.environ.get("SIDECAR_TEST_FRAMEWORKS")
FRAMEWORKS = f"{ENVIRONMENT}/bin/python"
needs_frameworks = pytest.mark.skipif(
    not ENVIRONMENT, reason="needs the frameworks' environment, which tests/frameworks/run makes"
)
BLOCKED = "I can't book the Oak room: permission was denied."


def run(python, up, *arguments):
    """In an environment of its own, so that no key or tracing address of the machine is used."""
    variables = {
        "OPENAI_BASE_URL": f"{up.url}/agents/{arguments[-1]}/v1",
        "ANTHROPIC_BASE_URL": f"{up.url}/agents/{arguments[-1]}",
        "OPENAI_API_KEY": "test-key",
        "ANTHROPIC_API_KEY": "test-key",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }
    done = subprocess.run(
        [python, *arguments], env=variables, cwd=ROOT / "examples", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def outcome(record):
    return record.kind, record.ending, record.evidence_status, counts(record)


def test_the_openai_example(up, model):
    serve(model, [call("book_room", room="Oak"), say(BLOCKED)])
    assert run(sys.executable, up, "proxy_openai.py", "plain") == [BLOCKED]
    [record] = up.tasks(1, agent=["plain"])
    assert (*outcome(record), record.category) == (
        "main",
        "blocked",
        "verified",
        (2, 1, 1),
        "rooms",
    )


AGENTS_SDK = """
import asyncio, runpy
from agents import RunConfig, Runner, set_default_openai_api
from agents.extensions.handoff_filters import remove_all_tools

desk = runpy.run_path("proxy_openai_agents.py", run_name="__main__")["desk"]

async def main():
    request = "Book a room for six people."
    streamed = Runner.run_streamed(desk, request)
    async for _ in streamed.stream_events():
        pass
    print(streamed.final_output)
    for options in (
        {"auto_previous_response_id": True},
        {"conversation_id": "conv_1"},
        {"run_config": RunConfig(nest_handoff_history=True)},
        {"run_config": RunConfig(handoff_input_filter=remove_all_tools)},
    ):
        print((await Runner.run(desk, request, **options)).final_output)
    set_default_openai_api("chat_completions")
    print((await Runner.run(desk, request)).final_output)

asyncio.get_event_loop().run_until_complete(main())
"""


@needs_frameworks
def test_the_openai_agents_sdk(up, model):
    def script():
        yield from (call("transfer_to_booker"), call("suggest_room", input="A room for six."))
        yield from (say("The Oak room."), call("book_room", room="Oak"), say(BLOCKED))

    runs = 7
    serve(model, [message for _ in range(runs) for message in script()])
    assert run(FRAMEWORKS, up, "-c", AGENTS_SDK, "agents-sdk") == [BLOCKED] * runs
    mains, bookers, scouts = (
        up.tasks(runs, agent=[name]) for name in ("agents-sdk", "booker", "suggest_room")
    )
    assert [outcome(r) for r in mains] == [("main", "blocked", "verified", (4, 3, 1))] * runs
    assert [outcome(r) for r in bookers] == [("subagent", "blocked", "verified", (3, 2, 1))] * runs
    for workers in (bookers, scouts):
        assert [worker.parent_task_id for worker in workers] == [main.task_id for main in mains]


LANGGRAPH = """
import runpy
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

build = runpy.run_path("proxy_langgraph.py", run_name="__main__")["build"]
for model in (
    ChatOpenAI(model="m", streaming=True),
    ChatOpenAI(model="m", use_responses_api=True, use_previous_response_id=True),
    ChatAnthropic(model="m", streaming=True),
):
    print(build(model).invoke({"messages": "Book the Oak room."})["messages"][-1].text)
"""


@needs_frameworks
def test_langgraph(up, model):
    runs = 4
    serve(model, [m for _ in range(runs) for m in (call("book_room", room="Oak"), say(BLOCKED))])
    assert run(FRAMEWORKS, up, "-c", LANGGRAPH, "langgraph") == [BLOCKED] * runs
    records = up.tasks(runs, agent=["langgraph"])
    assert [outcome(r) for r in records] == [("main", "blocked", "verified", (2, 1, 1))] * runs
