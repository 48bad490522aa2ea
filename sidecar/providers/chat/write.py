"""Writes requests of OpenAI Chat Completions."""

import json
from urllib.parse import urlsplit

from sidecar.providers.sse import Json
from sidecar.providers.writing import (
    NO_RESULT,
    ModelOptions,
    Prompt,
    RequestWriter,
    parameter_schema,
    turns,
)


def _write_request(prompt: Prompt, model: ModelOptions) -> Json:
    messages: list[Json] = []
    for _, step, calls in turns(prompt.steps):
        messages.append({"role": step.role.value, "content": step.text or (None if calls else "")})
        if calls:
            messages[-1]["tool_calls"] = [
                {
                    "id": call_id,
                    "type": "function",
                    "function": {
                        "name": each.call.name,
                        "arguments": json.dumps(each.call.arguments, ensure_ascii=False),
                    },
                }
                for call_id, each in calls.items()
            ]
        for call_id, each in calls.items():
            text = each.result.text if each.result else NO_RESULT
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
    tools = [
        {
            "type": "function",
            "function": {
                "name": t.name,
                "description": t.description,
                "parameters": parameter_schema(t),
            },
        }
        for t in prompt.tools
    ]
    return {
        "model": model.name,
        "temperature": model.temperature,
        "messages": messages,
        "tools": tools or None,
        _output_limit_field(model.endpoint): model.max_tokens,
        "reasoning_effort": model.reasoning_effort,
    }


def _output_limit_field(endpoint: str) -> str:
    """OpenAI's reasoning models reject the old name, and many other servers ignore the new one."""
    is_openai = (urlsplit(endpoint).hostname or "").endswith((".openai.com", ".azure.com"))
    return "max_completion_tokens" if is_openai else "max_tokens"


WRITER = RequestWriter(
    api="openai",
    path=lambda base: (
        (base.removesuffix("/chat/completions") if base else "/v1") + "/chat/completions"
    ),
    headers=lambda key: {"Authorization": f"Bearer {key}"} if key else {},
    fields=_write_request,
)
