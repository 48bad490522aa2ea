"""Writes requests of OpenAI Responses. Each holds the whole history, and none is stored."""

import json
from urllib.parse import urlsplit

from sidecar.parsing import as_dicts
from sidecar.providers.sse import Json
from sidecar.providers.writing import (
    NO_RESULT,
    ModelOptions,
    Prompt,
    RequestWriter,
    bearer,
    parameter_schema,
    turns,
    with_call_ids,
)

API = "responses"


def _write_request(prompt: Prompt, model: ModelOptions) -> Json:
    items: list[Json] = []
    own = prompt.own_parts(API)
    for index, step, calls in turns(prompt.steps, own):
        if parts := with_call_ids(own.get(index), "function_call", "call_id", calls):
            items += parts
        else:
            items += [{"role": step.role.value, "content": step.text}] if step.text else []
            items += [
                {
                    "type": "function_call",
                    "call_id": call_id,
                    "name": each.call.name,
                    "arguments": json.dumps(each.call.arguments, ensure_ascii=False),
                }
                for call_id, each in calls.items()
            ]
        for call_id, each in calls.items():
            output = each.result.text if each.result else NO_RESULT
            items.append({"type": "function_call_output", "call_id": call_id, "output": output})
    tools = [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": parameter_schema(tool),
            "strict": False,
        }
        for tool in prompt.tools
    ]
    return {
        "model": model.name,
        "temperature": model.temperature,
        "input": items,
        "tools": tools or None,
        "max_output_tokens": model.max_tokens,
        "reasoning": {"effort": model.reasoning_effort} if model.reasoning_effort else None,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }


def _amend(error: str, sent: Json) -> Json:
    """Models that don't reason reject the request for their reasoning."""
    return {"include": None} if "include" in sent and "encrypted" in error.lower() else {}


WRITER = RequestWriter(
    api=API,
    path=lambda base, model: (base.removesuffix("/responses") if base else "/v1") + "/responses",
    headers=bearer,
    fields=_write_request,
    own_parts=lambda reply: as_dicts(reply.get("output")),
    is_default_for=lambda endpoint: urlsplit(endpoint).path.rstrip("/").endswith("/responses"),
    amend=_amend,
)
