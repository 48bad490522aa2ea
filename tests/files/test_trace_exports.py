"""Exports of LangSmith, Langfuse and Phoenix."""

import json

import pytest

from sidecar.capture.files.base import snake_case
from sidecar.transcript import exchanges
from sidecar.vocabulary import Finish
from tests.files import tool_logs as logs
from tests.files.logs import ITEMS, read, shape, tasks_of, write
from tests.files.tool_logs import ANSWER, ASKED, CHAT, LANGCHAIN, LANGSMITH, OBSERVATIONS


def test_a_trace_may_be_spread_over_files_in_any_order(tmp_path):
    [whole] = tasks_of(write(tmp_path / "whole", *LANGSMITH))
    for number, run in enumerate(reversed(LANGSMITH)):
        write(tmp_path / f"parts/{number}.json", run)
    [task] = tasks_of(tmp_path / "parts")
    assert (task.id, task.transcript, task.origin.agent) == (whole.id, whole.transcript, "porter")


@pytest.mark.parametrize(
    ("metadata", "agent"),
    [
        ({"lc_agent_name": "billing"}, "billing"),
        ({"langgraph_checkpoint_ns": "billing:1|agent:2"}, "billing"),
        ({"langgraph_checkpoint_ns": "agent:2"}, "porter"),
    ],
)
def test_an_agent_of_a_graph_is_named(tmp_path, metadata, agent):
    runs = [LANGSMITH[0], *(run | {"extra": {"metadata": metadata}} for run in LANGSMITH[1:])]
    observations = [each | {"metadata": metadata} for each in OBSERVATIONS]
    tasks = tasks_of(write(tmp_path / "log", *runs, logs.LANGFUSE | {"observations": observations}))
    assert [task.origin.agent for task in tasks] == [agent, agent]


@pytest.mark.parametrize(
    ("error", "is_error"), [("OSError('no shed')", True), ("GraphInterrupt(())", None)]
)
def test_a_tool_that_raised_has_failed_unless_it_paused(tmp_path, error, is_error):
    tool = logs.run(2, "tool", "find", error=error)
    [task] = tasks_of(write(tmp_path / "log", *LANGSMITH[:2], tool, LANGSMITH[3]))
    assert exchanges(task.transcript.steps)[0].result.is_error is is_error


def test_phoenix_gives_langchains_agent_and_its_handled_errors(tmp_path):
    output = json.dumps({"type": "tool", "data": LANGCHAIN[2]["kwargs"]})
    tool = logs.PHOENIX[1] | {"status_code": "OK", "attributes.output.value": output}
    named = {"attributes.metadata": {"lc_agent_name": "billing"}}
    rows = [row | named for row in (logs.PHOENIX[0], tool, logs.PHOENIX[2])]
    [task] = tasks_of(write(tmp_path / "log", *rows))
    assert task.origin.agent == "billing"
    assert exchanges(task.transcript.steps)[0].result.is_error


def test_a_model_call_that_raised_ends_its_task(tmp_path):
    failed = LANGSMITH[3] | {"outputs": None, "error": "BadRequestError('prompt is too long')"}
    [task] = tasks_of(write(tmp_path / "log", *LANGSMITH[:3], failed))
    assert task.transcript.steps[-1].finish is Finish.OVERFLOW


def test_messages_that_were_kept_as_text_come_from_the_prompt_or_are_reported(tmp_path):
    call = LANGSMITH[3] | {"inputs": {"prompts": [f"Human: {ASKED}\nAI: [...]\nTool: ..."]}}
    prompt = logs.run(2, "chain", "Prompt", outputs={"output": LANGCHAIN[:3]})
    [task] = tasks_of(write(tmp_path / "log", call, prompt))
    assert shape(task) == ["user", "assistant", "tool", "assistant"]
    [task], [error] = read(write(tmp_path / "log", call))
    assert "line 1: the run has its messages only as text" in str(error)
    assert not task.transcript.has_content


_USE = {"type": "tool_use", "id": "c1", "name": "find", "input": logs.QUERY}
_RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": logs.FAILURE}
BODIES = [
    ({"messages": CHAT[:3]}, {"choices": [{"message": CHAT[3]}]}),
    ({"model": "m", "input": ITEMS[:3]}, {"object": "response", "output": ITEMS[3:]}),
    (
        {
            "system": logs.words("Be brief."),
            "messages": [CHAT[0], CHAT[3] | {"content": [_USE]}, CHAT[0] | {"content": [_RESULT]}],
        },
        {"role": "assistant", "content": logs.words(ANSWER), "stop_reason": "end_turn"},
    ),
]


@pytest.mark.parametrize(("request_body", "reply"), BODIES)
def test_the_bodies_of_a_wrapped_client_are_read(tmp_path, request_body, reply):
    run = logs.run(1, "llm", "client", inputs=request_body, outputs=reply)
    generation = logs.observation(1, "GENERATION", input=request_body, output=reply)
    first, second = tasks_of(write(tmp_path / "log", run, generation))
    assert shape(first) == shape(second) == ["user", "assistant", "tool", "assistant"]
    assert first.transcript.steps[-1].text == second.transcript.steps[-1].text == ANSWER


def test_a_langfuse_reply_in_json_mode_stays_text(tmp_path):
    generation = logs.observation(1, "GENERATION", input=CHAT[:1], output='{"found": false}')
    [task] = tasks_of(write(tmp_path / "log", generation))
    assert task.transcript.steps[-1].text == '{"found": false}'


def test_langfuse_rows_in_storage_read_as_the_apis_do(tmp_path):
    rows = [{snake_case(key): value for key, value in each.items()} for each in OBSERVATIONS]
    [task] = tasks_of(write(tmp_path / "log", *rows))
    assert [task] == tasks_of(write(tmp_path / "log", *OBSERVATIONS))
    assert [tool.name for tool in task.transcript.tools] == ["find"]


def test_an_export_without_text_is_counted_but_not_judged(tmp_path):
    masked = [each | {"input": None, "output": None} for each in OBSERVATIONS]
    tasks = tasks_of(write(tmp_path / "log", *masked))
    assert {task.transcript.has_content for task in tasks} == {False}
