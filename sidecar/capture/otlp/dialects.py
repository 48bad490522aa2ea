"""Respells the spans of Vercel's AI SDK and of Langfuse's SDK in the GenAI conventions."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sidecar.capture.otlp.messages import structured
from sidecar.capture.otlp.wire import Attributes, Span
from sidecar.parsing import as_count, as_dict, as_dicts

_VERCEL_LABELS = {
    "gen_ai.agent.name": "ai.telemetry.functionId",
    "session.id": "ai.telemetry.metadata.sessionId",
    "user.id": "ai.telemetry.metadata.userId",
    **{
        f"sidecar.{label}": f"ai.telemetry.metadata.sidecar.{label}"
        for label in ("agent", "category", "release", "subject", "conversation")
    },
}
_LANGFUSE = "langfuse.observation."


def respelled(span: Span) -> Span:
    """The span's own standard attributes stay as they are."""
    attributes = span.attributes
    if "ai.operationId" in attributes and "openinference.span.kind" not in attributes:
        added = _vercel(attributes)
    elif f"{_LANGFUSE}type" in attributes:
        added = _langfuse(span)
    else:
        return span
    stated = {key: value for key, value in added.items() if value not in (None, "", [])}
    return replace(span, attributes=stated | attributes)


def _vercel(given: Attributes) -> Attributes:
    operation = str(given["ai.operationId"])
    labels = {label: given.get(key) for label, key in _VERCEL_LABELS.items()}
    if operation == "ai.toolCall":
        return labels | {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": given.get("ai.toolCall.name"),
            "gen_ai.tool.call.id": given.get("ai.toolCall.id"),
            "gen_ai.tool.call.result": given.get("ai.toolCall.result"),
        }
    if not operation.endswith((".doGenerate", ".doStream")):
        is_run = operation.endswith(("Text", "Object"))
        return labels | {"gen_ai.operation.name": "invoke_agent" if is_run else operation}
    text = given.get("ai.response.text") or given.get("ai.response.object")
    calls = as_dicts(structured(given.get("ai.response.toolCalls")))
    parts = [{"type": "text", "text": text}, *(call | {"type": "tool-call"} for call in calls)]
    reply = [_vercel_message({"role": "assistant", "content": parts})]
    tools = given.get("ai.prompt.tools")
    asked = as_dicts(structured(given.get("ai.prompt.messages")))
    return labels | {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": [_vercel_message(message) for message in asked],
        "gen_ai.output.messages": reply if calls or text is not None else None,
        "gen_ai.tool.definitions": tools,
        "gen_ai.response.finish_reasons": given.get("ai.response.finishReason"),
        "gen_ai.response.id": given.get("ai.response.id"),
        "gen_ai.response.model": given.get("ai.response.model"),
    }


def _vercel_message(message: dict[str, Any]) -> dict[str, Any]:
    content = message.get("content")
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else as_dicts(content)
    kept = (part for part in parts if not str(part.get("type")).startswith("tool-approval"))
    return {"role": message.get("role"), "parts": [_vercel_part(part) for part in kept]}


def _vercel_part(part: dict[str, Any]) -> dict[str, Any]:
    """Version 4 has `args` and `result`, where later ones have `input` and `output`."""
    named = {"id": part.get("toolCallId"), "name": part.get("toolName")}
    if part.get("type") == "tool-call":
        return named | {"type": "tool_call", "arguments": part.get("input", part.get("args"))}
    if part.get("type") != "tool-result":
        return part
    output = as_dict(part.get("output"))
    kind = str(output.get("type"))
    denial = "The user denied this call." if kind == "execution-denied" else None
    return named | {
        "type": "tool_call_response",
        "response": output.get("value", output.get("reason") or denial or part.get("result")),
        "is_error": kind.startswith("error") or part.get("isError") is True,
    }


def _langfuse(span: Span) -> Attributes:
    # Langfuse's exports hold the same inputs and outputs. Their readers are slow to import.
    from sidecar.capture.files import traced_calls

    given = span.attributes
    kind, written = str(given[f"{_LANGFUSE}type"]).lower(), given.get(f"{_LANGFUSE}output")
    output = structured(written) or written
    added = {
        "sidecar.release": given.get("langfuse.release") or span.resource.get("langfuse.release")
    }
    cause = str(given.get(f"{_LANGFUSE}status_message") or "error")
    if given.get(f"{_LANGFUSE}level") == "ERROR" and span.error is None:
        added["error.type"] = cause
    if kind == "tool":
        tool = traced_calls.tool_attributes(span.name, output)
        return added | {key: value for key, value in tool.items() if value}
    if kind == "agent":
        return added | {"gen_ai.operation.name": "invoke_agent", "agent.name": span.name}
    if kind != "generation" or "openinference.span.kind" in given:
        return added
    usage = as_dict(structured(given.get(f"{_LANGFUSE}usage_details")))
    added |= {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.model": given.get(f"{_LANGFUSE}model.name"),
        "gen_ai.usage.input_tokens": _tokens(usage, "prompt_tokens", "input"),
        "gen_ai.usage.output_tokens": _tokens(usage, "completion_tokens", "output"),
    }
    asked, fields = given.get(f"{_LANGFUSE}input"), as_dict(output)
    if "type" in fields and "id" in fields and fields["type"] != "ai":
        output = {"output": [fields]}  # A Responses reply of one item comes without its list.
    elif not (isinstance(output, list) or fields.keys() & {"role", "choices", "candidates", "lc"}):
        output = written  # A reply in JSON mode is text, though it parses.
    # What an application gave in a shape of its own is a call without content.
    with suppress(ValueError):
        added |= traced_calls.request_attributes(structured(asked) or asked)
        added |= traced_calls.reply_attributes(output)
    return added


def _tokens(usage: dict[str, Any], total: str, word: str) -> int | None:
    """OpenAI's totals hold their details. Langfuse's own keys each count other tokens."""
    if total in usage or f"{word}_tokens_details" in usage:
        return as_count(usage.get(total, usage.get(f"{word}_tokens")))
    return sum(as_count(count) or 0 for key, count in usage.items() if word in key) or None
