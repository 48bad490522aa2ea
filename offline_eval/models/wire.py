"""Writes a transcript as a request in each API's format."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from offline_eval.spec import ModelSpec
from sidecar.endpoints import output_limit_field
from sidecar.transcript import Exchange, Role, Step, ToolSpec, exchanges

DEFAULT_MAX_TOKENS = 4096
_NO_RESULT = "(no result was recorded)"
_USUAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")

Json = dict[str, Any]


@dataclass(slots=True)
class Prompt:
    steps: list[Step]
    tools: list[ToolSpec] = field(default_factory=list)
    seed: int = 0
    """Given to a Python function, so that a simulated model can be repeatable."""
    thinking: dict[int, list[Json]] = field(default_factory=dict)
    """Signed reasoning blocks by step, which Anthropic wants back. They are never stored."""


def api_of(model: ModelSpec) -> str:
    parts = urlsplit(model.endpoint or "")
    is_anthropic = parts.hostname == "api.anthropic.com" or parts.path.endswith("/messages")
    return model.api or ("anthropic" if is_anthropic else "openai")


def url_for(model: ModelSpec) -> str:
    parts = urlsplit(model.endpoint or "")
    path = parts.path.rstrip("/")
    if api_of(model) == "anthropic":
        path = path.removesuffix("/messages").removesuffix("/v1") + "/v1/messages"
    else:
        path = (path.removesuffix("/chat/completions") if path else "/v1") + "/chat/completions"
    return parts._replace(path=path).geturl()


def api_key(model: ModelSpec) -> str:
    return os.environ.get(model.api_key_env or "", "").strip()


def headers_for(model: ModelSpec) -> dict[str, str]:
    headers, key = {"Content-Type": "application/json"}, api_key(model)
    if api_of(model) == "anthropic":
        return headers | {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    return headers | ({"Authorization": f"Bearer {key}"} if key else {})


def request_for(model: ModelSpec, prompt: Prompt) -> Json:
    write = _anthropic_request if api_of(model) == "anthropic" else _chat_request
    body = {"model": model.name, "temperature": model.temperature} | write(model, prompt)
    return {key: value for key, value in (body | model.parameters).items() if value is not None}


def _turns(steps: list[Step]) -> Iterator[tuple[int, Step, dict[str, Exchange]]]:
    """Each step but tool results, with its calls under ids that are present and unique.

    Logs lack ids, repeat them and lose results, and providers reject all three.
    """
    paired = exchanges(steps)
    answered = {each.result_step for each in paired}
    made: dict[int, dict[str, Exchange]] = {}
    used: set[str] = set()
    for number, each in enumerate(paired):
        call_id = each.call.id or ""
        if call_id in used or not _USUAL_ID.fullmatch(call_id):
            call_id = f"call{number:05}"
        used.add(call_id)
        made.setdefault(each.call_step, {})[call_id] = each
    for index, step in enumerate(steps):
        if step.role is not Role.TOOL:
            yield index, step, made.get(index, {})
        elif index not in answered:
            yield index, Step(Role.USER, step.text), {}


def _schema(tool: ToolSpec) -> Json:
    return tool.parameters or {"type": "object", "properties": {}}


def _chat_request(model: ModelSpec, prompt: Prompt) -> Json:
    messages: list[Json] = []
    for _, step, calls in _turns(prompt.steps):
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
            text = each.result.text if each.result else _NO_RESULT
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
    tools = [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": _schema(t)},
        }
        for t in prompt.tools
    ]
    return {
        "messages": messages,
        "tools": tools or None,
        output_limit_field(model.endpoint or ""): model.max_tokens,
        "reasoning_effort": model.reasoning_effort,
    }


def _anthropic_request(model: ModelSpec, prompt: Prompt) -> Json:
    messages: list[Json] = []

    def add(role: str, blocks: list[Json]) -> None:
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    for index, step, calls in _turns(prompt.steps):
        if step.role is Role.SYSTEM:
            continue
        said = [{"type": "text", "text": step.text}] if step.text.strip() else []
        uses = [
            {"type": "tool_use", "id": call_id, "name": e.call.name, "input": e.call.arguments}
            for call_id, e in calls.items()
        ]
        add(step.role.value, [*prompt.thinking.get(index, []), *said, *uses])
        add("user", [_result_block(call_id, each.result) for call_id, each in calls.items()])
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": _schema(tool)}
        for tool in prompt.tools
    ]
    return {
        "system": "\n\n".join(s.text for s in prompt.steps if s.role is Role.SYSTEM) or None,
        "messages": messages,
        "tools": tools or None,
        "max_tokens": model.max_tokens or DEFAULT_MAX_TOKENS,
        "output_config": {"effort": model.reasoning_effort} if model.reasoning_effort else None,
    }


def _result_block(call_id: str, result: Step | None) -> Json:
    text = result.text if result else _NO_RESULT
    block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": text}
    return block | ({"is_error": True} if result and result.is_error and text else {})
