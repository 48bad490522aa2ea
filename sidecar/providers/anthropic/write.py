"""Writes requests of Anthropic Messages."""

from urllib.parse import urlsplit

from sidecar.parsing import as_dicts
from sidecar.providers.sse import Json
from sidecar.providers.writing import (
    DEFAULT_MAX_TOKENS,
    NO_RESULT,
    ModelOptions,
    Prompt,
    RequestWriter,
    parameter_schema,
    turns,
    with_call_ids,
)
from sidecar.transcript import Role, Step

API = "anthropic"


def _write_request(prompt: Prompt, model: ModelOptions) -> Json:
    messages: list[Json] = []

    def add(role: str, blocks: list[Json]) -> None:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    own = prompt.own_parts(API)
    for index, step, calls in turns(prompt.steps, own):
        if step.role is Role.SYSTEM:
            continue
        said: list[Json] = [{"type": "text", "text": step.text}] if step.text.strip() else []
        uses: list[Json] = [
            {"type": "tool_use", "id": call_id, "name": e.call.name, "input": e.call.arguments}
            for call_id, e in calls.items()
        ]
        add(step.role.value, with_call_ids(own.get(index), "tool_use", "id", calls) or said + uses)
        add("user", [_result_block(call_id, each.result) for call_id, each in calls.items()])
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": parameter_schema(tool)}
        for tool in prompt.tools
    ]
    return {
        "model": model.name,
        "temperature": model.temperature,
        "system": "\n\n".join(s.text for s in prompt.steps if s.role is Role.SYSTEM) or None,
        "messages": messages,
        "tools": tools or None,
        "max_tokens": model.max_tokens or DEFAULT_MAX_TOKENS,
        "output_config": {"effort": model.reasoning_effort} if model.reasoning_effort else None,
    }


def _result_block(call_id: str, result: Step | None) -> Json:
    text = result.text if result else NO_RESULT
    block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": text}
    return block | ({"is_error": True} if result and result.is_error and text else {})


def _own_parts(reply: Json) -> list[Json]:
    """The API can write an empty text block, but takes none."""
    blocks = as_dicts(reply.get("content"))
    return [block for block in blocks if block.get("type") != "text" or block.get("text")]


def _is_anthropic(endpoint: str) -> bool:
    parts = urlsplit(endpoint)
    return parts.hostname == "api.anthropic.com" or parts.path.endswith("/messages")


WRITER = RequestWriter(
    api=API,
    path=lambda base, model: base.removesuffix("/messages").removesuffix("/v1") + "/v1/messages",
    headers=lambda key: {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {}),
    fields=_write_request,
    own_parts=_own_parts,
    is_default_for=_is_anthropic,
)
