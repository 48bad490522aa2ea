"""A model call's input and output, as LangSmith and Langfuse keep them, as a span's attributes.

Both keep whatever the application gave them: LangChain's messages, or a provider's own bodies.
"""

from typing import Any

from sidecar.capture.files.base import has_keys
from sidecar.capture.files.fields import Fields, read_each
from sidecar.parsing import as_dict, as_dicts, as_name

_ROLES = {"human": "user", "ai": "assistant", "aimessagechunk": "assistant"}
_TOOL_NODE = "tools"
_BODY_KEYS = ("choices", "candidates", "output")


def request_attributes(given: Any) -> Fields:
    if not given:
        return {}
    body = {"messages": [{"role": "user", "content": given}]} if isinstance(given, str) else given
    body = {"messages": body} if isinstance(body, list) else as_dict(body)
    messages = body.get("messages")
    if isinstance(messages, list) and messages and isinstance(messages[0], list):
        messages = messages[0]  # LangChain's batch of one.
    if any("call_id" in message for message in as_dicts(messages)):
        return {"input.value": {"model": "", "input": messages}}  # Responses items.
    if messages is None and ("input" in body or "contents" in body):
        return {"input.value": body}
    if messages is None:
        raise ValueError("its input holds no messages in a known format")
    # Langfuse lists the tools that were offered among the messages.
    offered = [message["content"] for message in as_dicts(messages) if _is_definition(message)]
    said = read_each(messages, "message", lambda m: [] if _is_definition(m) else [plain_message(m)])
    return {
        "gen_ai.input.messages": said,
        "gen_ai.system_instructions": _instructions(body.get("system")),
        "gen_ai.tool.definitions": offered or body.get("tools"),
    }


def _instructions(system: object) -> object:
    return [{"type": "text", "content": block.get("text")} for block in as_dicts(system)] or system


def _is_definition(message: Fields) -> bool:
    content = as_dict(message.get("content"))
    is_tool = any(key in content for key in ("function", "input_schema", "parameters"))
    return is_tool and message.get("role") == "tool" and not message.get("tool_call_id")


def reply_attributes(output: Any) -> Fields:
    if not output:
        return {}
    fields = as_dict(output)
    if any(isinstance(fields.get(key), list) for key in _BODY_KEYS):
        return {"output.value": output}
    if any(has_keys(item, "type", "id") and "role" not in item for item in as_dicts(output)):
        return {"output.value": {"output": output}}  # Responses items.
    if isinstance(output, str):
        output = {"role": "assistant", "content": output}
    elif fields.keys() & {"output", "messages", "message"} and "role" not in fields:
        return reply_attributes(
            fields.get("output") or fields.get("messages") or fields.get("message")
        )
    replies = read_each(output if isinstance(output, list) else [output], "reply", _plain_reply)
    return {"gen_ai.output.messages": replies}


def _plain_reply(reply: Fields) -> list[Fields]:
    message = plain_message(reply)
    facts = as_dict(message.get("response_metadata")) | message
    reason = facts.get("finish_reason") or facts.get("stop_reason")
    return [message | {"finish_reason": reason}]


def plain_message(message: Fields) -> Fields:
    """One of LangChain's messages, serialised or dumped, in OpenAI's spelling. Others stay."""
    if has_keys(message, "lc", "kwargs"):
        path = message.get("id")
        name = str(path[-1]) if isinstance(path, list) and path else ""
        message = {"type": name.lower().partition("message")[0]} | as_dict(message["kwargs"])
    elif has_keys(message, "type", "data"):
        message = {"type": message["type"]} | as_dict(message["data"])
    role = (as_name(message.get("role") or message.get("type")) or "").lower()
    if not role or not message.keys() & {"content", "parts", "tool_calls", "function_call"}:
        raise ValueError("a message must have a role and content")
    extra = as_dict(message.get("additional_kwargs"))
    calls = as_dicts(message.get("tool_calls") or extra.get("tool_calls"))
    if not all(
        as_dict(call.get("function") or call.get("custom") or call).get("name") for call in calls
    ):
        raise ValueError("a tool call has no name")
    content = message.get("content")
    if calls and isinstance(content, list):  # Its blocks would repeat the calls.
        content = [block for block in as_dicts(content) if block.get("type") == "text"]
    return message | {
        "role": _ROLES.get(role, role),
        "content": content,
        "refusal": message.get("refusal") or extra.get("refusal"),
        "tool_calls": [{"arguments": call.get("args")} | call for call in calls],
    }


def tool_attributes(name: object, output: Any) -> Fields:
    """LangChain gives a tool's output as a message, whose status tells of a handled error."""
    message = as_dict(as_dict(output).get("kwargs", output))
    is_message = has_keys(message, "content", "tool_call_id")
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": message.get("tool_call_id"),
        "gen_ai.tool.call.result": message["content"] if is_message else output,
        "error.type": "ToolException" if is_message and message.get("status") == "error" else None,
    }


def graph_agent(metadata: Fields) -> str | None:
    """The agent of a LangGraph run: its own name, or else the node whose subgraph it is in."""
    namespace = str(metadata.get("langgraph_checkpoint_ns"))
    nodes = [part.partition(":")[0] for part in namespace.split("|") if ":" in part][:-1]
    node = nodes[-1] if nodes and nodes[-1] != _TOOL_NODE else None
    return as_name(metadata.get("lc_agent_name")) or node


def is_graph_signal(error: str) -> bool:
    """LangGraph hands over, and pauses for approval, by raising an exception."""
    return error.startswith(("ParentCommand", "GraphInterrupt", "NodeInterrupt"))
