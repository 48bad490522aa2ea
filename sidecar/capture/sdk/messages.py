"""Reads the messages that a framework keeps: OpenAI's two kinds, Anthropic, Gemini or LangChain."""

from typing import Any

from sidecar.capture.files.formats.messages import read_steps, read_tools
from sidecar.parsing import as_dict, as_dicts
from sidecar.providers import gemini, responses
from sidecar.transcript import Step, Transcript

_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "AIMessageChunk")


def read_history(messages: object, tools: object) -> Transcript:
    """Raises ValueError on another shape."""
    items = as_dicts(messages)
    if not isinstance(messages, list) or len(items) != len(messages):
        raise ValueError("the messages must be a list of objects")
    return Transcript(_read_steps(items), tools=read_tools({"tools": tools}))


def _read_steps(items: list[dict[str, Any]]) -> list[Step]:
    if any("parts" in item and "content" not in item for item in items):
        return gemini.read_request({"contents": items}).steps
    items = [_from_langchain(item) for item in items]
    if any("role" not in item and "type" in item for item in items):
        return responses.read_items(items)
    return read_steps(items)


def _from_langchain(message: dict[str, Any]) -> dict[str, Any]:
    if "role" in message or message.get("type") not in _LANGCHAIN_TYPES:
        return message
    role = message["type"].replace("AIMessageChunk", "ai")
    message = as_dict(message.get("data")) or message
    facts, usage = as_dict(message.get("response_metadata")), as_dict(message.get("usage_metadata"))
    calls = [*as_dicts(message.get("tool_calls")), *as_dicts(message.get("invalid_tool_calls"))]
    content = message.get("content")
    if isinstance(content, list):  # The calls stand there a second time.
        kinds = ("tool_use", "tool_call", "function_call")
        content = [part for part in content if as_dict(part).get("type") not in kinds]
    return {
        "role": {"human": "user", "ai": "assistant"}.get(role, role),
        "content": content,
        "name": message.get("name"),
        "refusal": as_dict(message.get("additional_kwargs")).get("refusal"),
        "tool_calls": [call | {"arguments": call.get("args")} for call in calls],
        "tool_call_id": message.get("tool_call_id"),
        "is_error": message.get("status") == "error" or None,
        "model": facts.get("model_name") or facts.get("model"),
        "finish_reason": facts.get("finish_reason"),
        "stop_reason": facts.get("stop_reason"),
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
        },
    }
