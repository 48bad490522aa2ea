"""Turns one message, in any convention's spelling, into steps."""

from typing import Any

from sidecar.parsing import as_dict, as_dicts, as_name, parse_json
from sidecar.providers import anthropic, chat
from sidecar.providers.base import content_text, tool_arguments
from sidecar.transcript import Role, Step, ToolCall, ToolSpec

_ROLES = {
    **dict.fromkeys(("system", "developer"), Role.SYSTEM),
    **dict.fromkeys(("assistant", "model", "ai"), Role.ASSISTANT),
    **dict.fromkeys(("tool", "function", "tool-response"), Role.TOOL),
}
_PLAIN_KEYS = {"role", "content"}
_HIDDEN = ("__REDACTED__", "<elided>", "[REDACTED]")
"""What instrumentors write in place of content that they were told not to capture."""


def structured(value: Any) -> Any:
    """Attributes hold structures as they are, or as JSON text. None where that text was cut."""
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value)
    except ValueError:
        return None


def visible_text(content: object) -> str:
    text = content if isinstance(content, str) else content_text(content)
    return "" if text in _HIDDEN else text


def read_messages(messages: list[dict[str, Any]], usual_role: str = "user") -> list[Step]:
    return join_replies([step for each in messages for step in read_message(each, usual_role)])


def join_replies(steps: list[Step]) -> list[Step]:
    """The Responses API lists a reply's text and each of its calls apart, but they are one call."""
    joined: list[Step] = []
    for step in steps:
        if step.role is Role.ASSISTANT and joined and (last := joined[-1]).role is Role.ASSISTANT:
            joined[-1] = Step(
                Role.ASSISTANT,
                "\n".join(text for text in (last.text, step.text) if text),
                tool_calls=last.tool_calls + step.tool_calls,
                declined=last.declined or step.declined,
                reasoning=last.reasoning + step.reasoning,
            )
        else:
            joined.append(step)
    return joined


def read_message(message: dict[str, Any], usual_role: str) -> list[Step]:
    role = _ROLES.get(str(message.get("role") or usual_role).lower(), Role.USER)
    if "parts" in message:
        return _read_turn(role, as_dicts(message["parts"]))
    content = message.get("content")
    is_plain = isinstance(content, str) and not content.startswith("[")
    if is_plain and (role in (Role.USER, Role.SYSTEM) or message.keys() <= _PLAIN_KEYS):
        return [Step(role, visible_text(content))]  # Most of every history.
    if role is Role.TOOL and not _has_converse_blocks(blocks := _blocks(content)):
        call_id = as_name(message.get("tool_call_id") or message.get("id"))
        name = as_name(message.get("name"))
        return [Step(role, visible_text(blocks or content), call_id=call_id, tool_name=name)]
    blocks = _blocks(content)
    if _has_converse_blocks(blocks):
        return _read_parts(role, [_converse_part(block) for block in blocks])
    if blocks and anthropic.has_own_blocks(plain := {"role": role.value, "content": blocks}):
        return anthropic.read_message(plain)
    step = chat.read_message(message | {"role": role.value, "content": blocks or content})
    step.text = visible_text(step.text)
    return [step]


def _blocks(content: object) -> list[dict[str, Any]]:
    """A provider's own list of blocks, which flattened attributes hold as JSON text."""
    if isinstance(content, str):
        content = structured(content) if content.startswith("[{") else None
    blocks = as_dicts(content)
    return blocks if all(map(_is_block, blocks)) else []


_BLOCK_TYPES = ("text", "image", "audio", "file", "document", "tool_", "thinking", "refusal")
_CONVERSE_KEYS = {"text", "toolUse", "toolResult", "image", "document", "video", "reasoningContent"}


def _is_block(block: dict[str, Any]) -> bool:
    kind = block.get("type")
    if isinstance(kind, str):
        # A tool's own rows can have a type too, such as {"type": "file", "name": "a.txt"}.
        is_row = kind in ("file", "document") and not {"file", "source"} & block.keys()
        return kind == "reasoning" or (not is_row and any(word in kind for word in _BLOCK_TYPES))
    return len(block) == 1 and block.keys() <= _CONVERSE_KEYS


def _has_converse_blocks(blocks: list[dict[str, Any]]) -> bool:
    return any("type" not in block for block in blocks)


def _converse_part(block: dict[str, Any]) -> dict[str, Any]:
    """Bedrock's Converse API names a block by its only key. Strands mixes in typed blocks."""
    if "type" in block:
        return block
    kind, held = next(iter(block.items()))
    fields = as_dict(held)
    named = {"id": fields.get("toolUseId"), "name": fields.get("name")}
    if kind == "toolUse":
        return named | {"type": "tool_call", "arguments": fields.get("input")}
    if kind == "toolResult":
        shown = [b.get("text", b.get("json", "[media]")) for b in as_dicts(fields.get("content"))]
        flag = {"is_error": True} if fields.get("status") == "error" else {}
        return named | flag | {"type": "tool_call_response", "response": shown}
    return {"type": "reasoning" if kind == "reasoningContent" else kind, "content": held}


def _read_turn(role: Role, parts: list[dict[str, Any]]) -> list[Step]:
    """A tool that the provider ran is a call and its result, between the model's own steps."""
    steps: list[Step] = []
    said: list[dict[str, Any]] = []
    for part in parts:
        if part.get("type") == "server_tool_call_response":
            outcome = part.get("server_tool_call_response")
            inner = as_dict(as_dict(outcome).get("content")) or as_dict(outcome)
            has_failed = bool(inner.get("error") or inner.get("error_code"))
            steps += _read_parts(role, said) if said else []
            steps.append(_result(part | {"response": _untyped(outcome), "is_error": has_failed}))
            said = []
        elif part.get("type") == "server_tool_call":
            arguments = _untyped(part.get("server_tool_call"))
            said.append(part | {"type": "tool_call", "arguments": arguments})
        else:
            said.append(part)
    return steps + _read_parts(role, said) if said or role is Role.ASSISTANT or not steps else steps


def _untyped(details: object) -> object:
    """Their `type` only repeats which tool it was."""
    return {key: value for key, value in as_dict(details).items() if key != "type"} or details


def _read_parts(role: Role, parts: object) -> list[Step]:
    """Tool results come first, as steps of their own, whichever role carries them."""
    step = Step(role)
    results, texts = [], []
    for part in as_dicts(parts):
        kind = part.get("type")
        if kind == "tool_call":
            name, arguments = as_name(part.get("name")) or "", tool_arguments(part.get("arguments"))
            step.tool_calls.append(ToolCall(name, arguments, as_name(part.get("id"))))
        elif kind == "tool_call_response":
            results.append(_result(part))
        elif kind in ("reasoning", "thinking"):
            step.reasoning += content_text(part.get("content"))
        elif kind in ("text", "refusal", None):
            step.declined |= kind == "refusal"
            texts.append(visible_text(part.get("content", part.get("text"))))
        elif role is not Role.ASSISTANT:
            texts.append(f"[{str(part.get('modality') or kind)[:20]}]")
    step.text = "\n".join(filter(None, texts))
    return [*results, step] if step.text or step.tool_calls or not results else results


def _result(part: dict[str, Any]) -> Step:
    response = part.get("response", part.get("result"))
    blocks = _blocks(response) if isinstance(response, str) else None
    has_failed = part.get("is_error") is True or as_dict(response).get("isError") is True
    return Step(
        Role.TOOL,
        visible_text(blocks or response),
        call_id=as_name(part.get("id")),
        tool_name=as_name(part.get("name")),
        is_error=has_failed or None,
    )


def read_tools(definitions: list[Any]) -> list[ToolSpec]:
    tools = []
    for tool in as_dicts([structured(each) for each in definitions]):
        schema = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema")
        tools += chat.read_tools([tool | {"parameters": structured(schema)}])
    return tools
