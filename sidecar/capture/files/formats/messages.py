"""A conversation as a list of OpenAI or Anthropic messages, bare or under `messages`."""

import re
from typing import Any

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    first_name,
    has_keys,
    logged_time,
    pick,
    token_count,
    whole_records,
    with_plain_keys,
    word,
)
from sidecar.parsing import as_dict, as_dicts, parse_json
from sidecar.providers import anthropic, chat, responses
from sidecar.providers.base import content_text
from sidecar.task import Origin
from sidecar.transcript import Role, Step, ToolSpec, Transcript

CONVERSATION_KEYS = ("conversation_id", "session_id", "thread_id", "chat_id", "run_id")
_ROLE_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant", "ipython": "tool"}
_LIST_KEYS = ("messages", "conversation", "history", "chat", "items")
_CALL_WORDS = re.compile(r"(?i)(tool|function)[ _.-]?(call|use|invocation|request)s?")
_NO_CALLS: tuple[object, ...] = ([], {}, "", "[]", "null", "None")
_SHAPE_KEYS = {*_LIST_KEYS, "tools", "functions", "system"}


class UnreadCallsError(ValueError):
    """A message only resembles a known format: reading it would lose its tool calls."""


def read_steps(messages: object) -> list[Step]:
    if isinstance(messages, str):  # Table exports keep the list as JSON text.
        try:
            messages = parse_json(messages)
        except ValueError:
            messages = None
    if not isinstance(messages, list):
        raise ValueError("the messages must be a list")
    if any(map(_is_responses_item, messages)):
        return responses.read_items(item for item in as_dicts(messages) if not _is_reference(item))
    steps = []
    for number, message in enumerate(messages, 1):
        try:
            steps += read_logged_message(message)
        except ValueError as error:
            raise ValueError(f"message {number}: {error}") from None
    return steps


def _is_responses_item(item: object) -> bool:
    kind = str(as_dict(item).get("type"))
    return not has_keys(item, "role") and (kind.endswith("_call") or kind == "reasoning")


def _is_reference(item: dict[str, Any]) -> bool:
    return item.get("type") == "item_reference" or not ("type" in item or "role" in item)


def read_bare_message(message: dict[str, Any]) -> Step:
    """The role and text of a message whose tool calls have a shape of their own."""
    fields = pick(message, "content", "tool_call_id")
    return chat.read_message(fields | {"role": word(message.get("role"))})


def read_logged_message(message: object) -> list[Step]:
    """A message of either API, with the time, model and usage that loggers add to it."""
    if not isinstance(message, dict):
        raise ValueError("a message must be an object")
    message = as_dict(with_plain_keys(message))
    role = word(message.get("role"))
    message = message | {"role": _ROLE_ALIASES.get(role, role)}
    if anthropic.has_own_blocks(message) and role != "tool" and not message.get("tool_calls"):
        steps = anthropic.read_message(message)
    else:
        steps = [chat.read_message(message)]
    _refuse_unread_parts(message, steps)
    for step in steps:
        step.time = logged_time(message)
        if step.role is Role.ASSISTANT and step is steps[-1]:
            note_reply(step, message)
        elif step.role is Role.TOOL and isinstance(message.get("is_error"), bool):
            step.is_error = bool(message["is_error"])
    return steps


def _refuse_unread_parts(message: dict[str, Any], steps: list[Step]) -> None:
    """Without its tool calls, an agent that worked would seem to have made its results up."""
    calls = [call for step in steps for call in step.tool_calls]
    if message["role"] == "assistant" and (place := None if calls else _unread_calls(message)):
        raise UnreadCallsError(f"its tool calls, under `{place}`, are in no known format")
    if not all(call.name for call in calls):
        raise UnreadCallsError("a tool call has no name under `function.name` or `name`")
    if message.get("parts") and not message.get("content") and not calls:
        raise UnreadCallsError("it has `parts` instead of `content`, which is no known format")


def _unread_calls(message: dict[str, Any]) -> str | None:
    for key, value in (message | as_dict(message.get("additional_kwargs"))).items():
        if isinstance(value, list | dict | str) and value not in _NO_CALLS and names_call(key):
            return key
        for block in as_dicts(value) if key in ("content", "parts") else ():
            if any(map(names_call, [block["type"]] if "type" in block else block)):
                return key
    return None


def names_call(name: object) -> bool:
    """Whether a key or a type is some log's word for a tool call, such as `tool-invocation`."""
    return isinstance(name, str) and bool(_CALL_WORDS.fullmatch(name))


def note_reply(step: Step, fields: dict[str, Any]) -> None:
    """Fill in what `fields` say of the call behind an assistant's step."""
    usage = as_dict(fields.get("usage"))
    stated = Step(Role.ASSISTANT, finish=chat.read_finish(fields.get("finish_reason")))
    anthropic.note_reply(stated, fields)
    prompt, written = (
        token_count(usage.get("prompt_tokens")),
        token_count(usage.get("completion_tokens")),
    )
    step.model = step.model or stated.model
    step.finish = step.finish or stated.finish
    step.context_tokens = step.context_tokens or prompt or stated.context_tokens
    step.output_tokens = step.output_tokens or written or stated.output_tokens


def read_tools(fields: dict[str, Any]) -> list[ToolSpec] | None:
    tools = fields.get("tools", fields.get("functions"))
    if not isinstance(tools, list):
        return None
    is_anthropic = any(has_keys(tool, "input_schema") for tool in tools)
    return anthropic.read_tools(tools) if is_anthropic else chat.read_tools(tools)


def read_origin(record: Record, fields: dict[str, Any]) -> Origin:
    return record.origin(
        agent=first_name(fields, "agent", "agent_name"),
        category=first_name(fields, "category"),
        release=first_name(fields, "release"),
        subject=first_name(fields, "subject", "user_id"),
        model=first_name(fields, "model", "model_name"),
        conversation=first_name(fields, *CONVERSATION_KEYS),
    )


def _is_message_list(value: object) -> bool:
    return isinstance(value, list) and any(
        has_keys(with_plain_keys(item), "role") for item in value
    )


def _fields(value: object) -> dict[str, Any]:
    return as_dict(with_plain_keys(as_dict(value)))


def _list_key(fields: dict[str, Any]) -> str | None:
    key = next((key for key in _LIST_KEYS if _is_message_list(fields.get(key))), None)
    listed = fields.get("messages")
    if not key and (listed == [] or (isinstance(listed, str) and '"role"' in listed)):
        return "messages"
    return key


def _read(record: Record) -> LoggedConversation:
    fields = _fields(record.value) or {"messages": record.value}
    steps = read_steps(fields[_list_key(fields) or "messages"])
    if system := content_text(fields.get("system")):
        steps.insert(0, Step(Role.SYSTEM, system))
    if last_reply := next((s for s in reversed(steps) if s.role is Role.ASSISTANT), None):
        note_reply(last_reply, fields)
    return LoggedConversation(
        record.id,
        Transcript(steps, tools=read_tools(fields)),
        read_origin(record, fields),
        labels={key: value for key, value in fields.items() if key not in _SHAPE_KEYS},
        time=logged_time(fields),
    )


FORMAT = Format(
    matches=lambda value: _is_message_list(value) or bool(_list_key(_fields(value))),
    reader=whole_records(_read),
)
