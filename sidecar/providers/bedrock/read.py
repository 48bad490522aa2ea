"""Reads requests, replies and streams of Converse, by respelling its blocks as Anthropic's."""

from collections.abc import Iterable
from typing import Any

from sidecar.parsing import as_count, as_dict, as_dicts, as_name
from sidecar.providers import anthropic
from sidecar.providers.base import ProviderReply, Request, content_text
from sidecar.providers.errors import error_finish
from sidecar.providers.sse import Json
from sidecar.transcript import Role, Step, ToolSpec
from sidecar.vocabulary import Finish

_FINISHES = {
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), Finish.STOP),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), Finish.TRUNCATED),
    **dict.fromkeys(("guardrail_intervened", "content_filtered"), Finish.FILTERED),
    **dict.fromkeys(("malformed_model_output", "malformed_tool_use"), Finish.MALFORMED),
}
_MEDIA = ("image", "document", "video", "audio")
_OWN_KEYS = {"text", "toolUse", "toolResult", "guardContent", "reasoningContent", *_MEDIA}
_CONTEXT_KEYS = (
    *("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
    *("cacheReadInputTokenCount", "cacheWriteInputTokenCount"),  # Nova's, by InvokeModel.
)


def has_own_blocks(message: object) -> bool:
    """Converse names a block by its only key, where other APIs give it a `type`."""
    blocks = as_dicts(as_dict(message).get("content"))
    return any(len(block) == 1 and block.keys() <= _OWN_KEYS for block in blocks)


def is_hosted(tool_use: object) -> bool:
    return as_dict(tool_use).get("type") == "server_tool_use"


def _text(blocks: object) -> str:
    return "\n".join(text for block in as_dicts(blocks) if (text := _block_text(block)))


def _block_text(block: Json) -> str:
    if "text" in block or "json" in block:
        return content_text(block.get("text", block.get("json")))
    if guarded := as_dict(block.get("guardContent")):
        return _block_text(as_dict(guarded.get("text")) or guarded)
    if cited := as_dict(block.get("citationsContent") or block.get("searchResult")):
        return _text(cited.get("content"))
    return next((f"[{kind}]" for kind in _MEDIA if kind in block), "")


def _respelled(block: Json, is_assistant: bool) -> Json:
    if use := as_dict(block.get("toolUse")):
        return use | {"type": "tool_use", "id": use.get("toolUseId")}
    if result := as_dict(block.get("toolResult")):
        return {
            "type": "mcp_tool_result" if is_assistant else "tool_result",
            "tool_use_id": result.get("toolUseId"),
            "content": _text(result.get("content")),
            # Frameworks say `success` of whatever didn't raise, so it proves nothing.
            "is_error": result.get("status") == "error" or None,
        }
    if reasoning := as_dict(block.get("reasoningContent")):
        return {"type": "thinking", "thinking": as_dict(reasoning.get("reasoningText")).get("text")}
    return {"type": "text", "text": _block_text(block)}


def _read_message(message: Json) -> list[Step]:
    role, content = message.get("role"), message.get("content")
    if not isinstance(content, list) or any("type" in block for block in as_dicts(content)):
        raise ValueError("a message's content isn't a list of Converse's blocks")
    blocks = [_respelled(block, role == "assistant") for block in as_dicts(content)]
    return anthropic.read_message({"role": role, "content": blocks})


def _read_tools(config: object) -> list[ToolSpec]:
    specs = []
    for tool in as_dicts(as_dict(config).get("tools")):
        spec = as_dict(tool.get("toolSpec") or tool.get("systemTool"))
        if name := as_name(spec.get("name")):
            schema = as_dict(as_dict(spec.get("inputSchema")).get("json"))
            specs.append(ToolSpec(name, content_text(spec.get("description")), schema))
    return specs


def read_request(body: Any) -> Request:
    body = as_dict(body)
    messages, variables = as_dicts(body.get("messages")), as_dict(body.get("promptVariables"))
    if not (messages or variables):
        raise ValueError("the request has no messages")
    steps = [Step(Role.SYSTEM, system)] if (system := _text(body.get("system"))) else []
    if variables:  # Of a managed prompt, whose own text the request doesn't show.
        steps.append(Step(Role.USER, _text(list(variables.values()))))
    steps += [step for message in messages for step in _read_message(message)]
    tools, model = _read_tools(body.get("toolConfig")), as_name(body.get("modelId"))
    return Request(steps, tools, model, uses_cache=bool(variables))


def read_reply(body: Any) -> Step:
    body = as_dict(body)
    if not (message := as_dict(as_dict(body.get("output")).get("message"))):
        raise ValueError("the reply has no message")
    reply, usage = (
        ProviderReply.of(_read_message(message | {"role": "assistant"})),
        body.get("usage"),
    )
    if reason := body.get("stopReason"):
        reply.finish = _FINISHES.get(str(reason), Finish.OTHER)
    counts = (as_count(as_dict(usage).get(key)) or 0 for key in _CONTEXT_KEYS)
    reply.context_tokens = as_count(sum(counts)) or None
    reply.output_tokens = as_count(as_dict(usage).get("outputTokens"))
    routed = as_dict(as_dict(body.get("trace")).get("promptRouter")).get("invokedModelId")
    reply.model = (as_name(routed) or "").rpartition("/")[2] or None
    return reply


def read_stream(events: Iterable[Json]) -> Step:
    blocks: dict[int | None, list[Json]] = {}
    facts: Json = {}
    fault = None
    for event in events:
        if event.get("error"):
            fault = error_finish(event)
            break
        facts |= as_dict(event.get("messageStop")) | as_dict(event.get("metadata"))
        if part := as_dict(event.get("contentBlockStart") or event.get("contentBlockDelta")):
            piece = as_dict(part.get("start") or part.get("delta"))
            blocks.setdefault(as_count(part.get("contentBlockIndex")), []).append(piece)
    content = [joined_block(pieces) for pieces in blocks.values()]
    reply = read_reply(facts | {"output": {"message": {"content": content}}})
    reply.finish = fault or reply.finish or Finish.INTERRUPTED
    return reply


def joined_block(pieces: list[Json]) -> Json:
    """A whole block, from its start and its deltas. A call's `input` stays JSON text."""

    def joined(kind: str, key: str) -> str:
        return "".join(content_text(as_dict(piece.get(kind)).get(key)) for piece in pieces)

    first = pieces[0]
    if "toolUse" in first:
        return {"toolUse": as_dict(first["toolUse"]) | {"input": joined("toolUse", "input")}}
    if "toolResult" in first:
        content = [part for piece in pieces for part in as_dicts(piece.get("toolResult"))]
        return {"toolResult": as_dict(first["toolResult"]) | {"content": content}}
    if "reasoningContent" in first:
        return {"reasoningContent": {"reasoningText": {"text": joined("reasoningContent", "text")}}}
    if "image" in first:
        return first
    return {"text": "".join(content_text(piece.get("text")) for piece in pieces)}
