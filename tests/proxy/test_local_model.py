"""An agent on a real model. Opt in by naming a server that can call tools, such as llama.cpp's."""

import json
import os

import openai
import pytest

from tests.support.processes import running_up
from tests.support.upstream import say, use

MODEL_URL = os.environ.get("SIDECAR_TEST_MODEL_URL")
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": CITY}}]


def worked_example(city):
    """A tiny model calls tools only after it has seen that done."""
    return [
        {"role": "user", "content": f"What is the weather in {city}?"},
        use("get_weather", f"call_{city}", city=city),
        {"role": "tool", "tool_call_id": f"call_{city}", "content": "sunny"},
        say(f"It is sunny in {city}."),
    ]


@pytest.mark.skipif(not MODEL_URL, reason="needs a model server (SIDECAR_TEST_MODEL_URL)")
@pytest.mark.timeout(600)
def test_an_agent_on_a_real_model_shows_up_as_a_task(data_dir):
    messages = [*worked_example("Oslo"), *worked_example("Lima")]
    messages.append({"role": "user", "content": "What is the weather in Rome?"})
    request = {"model": "local", "tools": TOOLS, "max_tokens": 48, "temperature": 0}
    with running_up(data_dir, "--upstream", MODEL_URL) as up:
        client = openai.OpenAI(base_url=up.url + "/v1", api_key="none")
        with client.chat.completions.stream(messages=messages, **request) as stream:
            [call] = stream.get_final_completion().choices[0].message.tool_calls
        messages += [
            use(call.function.name, call.id, **json.loads(call.function.arguments)),
            {"role": "tool", "tool_call_id": call.id, "content": "rainy"},
        ]
        reply = client.chat.completions.create(messages=messages, tool_choice="none", **request)
        [task] = up.tasks(1)
    assert (task.calls, task.tool_calls) == (2, 1)
    assert (task.model, task.context_tokens) == (reply.model, reply.usage.prompt_tokens)
