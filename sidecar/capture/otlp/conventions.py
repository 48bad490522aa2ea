"""Finds a model call's messages wherever its instrumentor put them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sidecar.capture.otlp.messages import (
    join_replies,
    read_message,
    read_messages,
    read_tools,
    structured,
    visible_text,
)
from sidecar.capture.otlp.wire import Attributes, Span
from sidecar.parsing import as_dict, as_dicts, as_name
from sidecar.providers import providers_to_try
from sidecar.providers.base import reply_steps
from sidecar.task import normalised
from sidecar.transcript import Role, Step, ToolSpec

DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in Role}
_LIST_KEYS = {
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.definitions"),
    *("gen_ai.prompt", "gen_ai.completion"),
}
_LISTS = (
    "llm.input_messages.",
    "llm.output_messages.",
    "llm.tools.",
    "gen_ai.prompt.",
    "gen_ai.completion.",
    "llm.request.functions.",
)


@dataclass(slots=True)
class Text:
    """All the free text of a span or a log record."""

    history: list[Step] = field(default_factory=list)
    reply: Step | None = None
    tools: list[ToolSpec] | None = None
    is_normal: bool = False
    """Normalising it was found to change nothing."""

    def normalised(self, finishing_tools: Sequence[str]) -> "Text":
        """With tool use and compactions that were written as text read as what they are."""
        if self.is_normal:
            return self
        if not self.reply:
            return Text(normalised(self.history, finishing_tools), None, self.tools)
        *history, reply = normalised([*self.history, self.reply], finishing_tools)
        self.is_normal = reply is self.reply and history == self.history
        return Text(history, reply, self.tools)


@dataclass(slots=True)
class CallText:
    text: Text = field(default_factory=Text)
    reason: str | None = None
    """Why the reply ended, in the source's words."""


def read_call(span: Span) -> CallText:
    attributes = span.attributes
    said = CallText() if _LIST_KEYS.isdisjoint(attributes) else _read_lists(attributes)
    if not (said.text.history and said.text.reply):
        _fill(said, _read_flattened(attributes))
    if span.events and not (said.text.history and said.text.reply):
        _fill(said, _read_span_events(span.events))
    _read_bodies(said, span)
    return said


def read_event(name: str, body: Any, attributes: Attributes) -> CallText | None:
    """None where the event holds no message."""
    if name == DETAILS_EVENT or name.startswith("gen_ai.content."):
        return _read_lists(as_dict(body) | attributes)
    if name != "gen_ai.choice" and name not in _MESSAGE_EVENTS:
        return None
    fields = as_dict(structured(body or attributes.get("gen_ai.event.content"))) or attributes
    if name in _MESSAGE_EVENTS:
        return CallText(Text(read_message(fields, _MESSAGE_EVENTS[name])))
    if fields.get("index"):
        return None
    message = fields.get("message")
    message = message if isinstance(message, dict) else {"content": message}
    calls = {"tool_calls": fields.get("tool_calls")}
    return _with_reply(Text(), [calls | message | {"finish_reason": fields.get("finish_reason")}])


def _fill(said: CallText, more: CallText) -> None:
    said.text.history = said.text.history or more.text.history
    said.text.reply = said.text.reply or more.text.reply
    said.text.tools = said.text.tools or more.text.tools
    said.reason = said.reason or more.reason


def _with_reply(text: Text, outputs: list[dict[str, Any]]) -> CallText:
    # Several messages are alternative choices where each has a reason, and else one reply's parts.
    if len(outputs) > 1 and all(each.get("finish_reason") for each in outputs):
        wanting = [each for each in outputs if "tool" in str(each["finish_reason"])]
        outputs = outputs if wanting else outputs[:1]
    steps = read_messages(outputs, "assistant")
    text.reply = next((step for step in reversed(steps) if step.role is Role.ASSISTANT), None)
    if text.history and steps and steps[0].tool_calls and text.reply is steps[-1]:
        # The provider's own tools ran before the reply, and the next request repeats them so.
        text.history += steps[:-1]
    return CallText(text, as_name(outputs[-1].get("finish_reason")) if outputs else None)


def _read_lists(attributes: Attributes) -> CallText:
    """The GenAI conventions: lists of messages, as structures or as JSON text."""
    asked = attributes.get("gen_ai.input.messages") or attributes.get("gen_ai.prompt")
    answered = attributes.get("gen_ai.output.messages") or attributes.get("gen_ai.completion")
    text = Text(read_messages(_listed_messages(asked)) if asked else [])
    instructions = attributes.get("gen_ai.system_instructions")
    if instructions and text.history and text.history[0].role is not Role.SYSTEM:
        parts = as_dicts(structured(instructions)) or [{"content": instructions}]
        text.history[:0] = read_message({"parts": parts}, "system")
    if definitions := attributes.get("gen_ai.tool.definitions"):
        text.tools = _tools([definitions] if isinstance(definitions, str) else definitions)
    return _with_reply(text, _listed_messages(answered) if answered else [])


def _listed_messages(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, str) and not value.lstrip().startswith(("[", "{")):
        return [{"content": value}] if visible_text(value) else []
    messages = structured(value)
    return as_dicts(as_dict(messages).get("messages") or messages)


def _tools(definitions: object) -> list[ToolSpec] | None:
    if not isinstance(definitions, list) or not definitions:
        return None
    if all(isinstance(each, str) and len(each) < 200_000 for each in definitions):
        return _written_tools(tuple(definitions))
    return read_tools(definitions) or None


@lru_cache(maxsize=32)
def _written_tools(definitions: tuple[str, ...]) -> list[ToolSpec] | None:
    """An agent sends the same definitions with every call."""
    parsed = [structured(each) for each in definitions]
    listed = [tool for each in parsed for tool in (each if isinstance(each, list) else [each])]
    return read_tools(listed) or None


def _read_span_events(events: list[tuple[str, Attributes]]) -> CallText:
    said = CallText()
    for name, attributes in events:
        if event := read_event(name, None, attributes):
            said.text.history += event.text.history
            _fill(said, event)
    said.text.history = join_replies(said.text.history)
    return said


def flattened_replies(attributes: Attributes) -> list[Step]:
    """Each output message apart."""
    answered = _flattened_lists(attributes)[1]
    steps = (step for message in answered for step in read_message(message, "assistant"))
    return [step for step in steps if step.role is Role.ASSISTANT]


def _read_flattened(attributes: Attributes) -> CallText:
    """OpenInference and older OpenLLMetry: an attribute for each field of each message."""
    asked, answered, schemas, prompt, completion, functions = _flattened_lists(attributes)
    tools = _tools([schema.get("json_schema") for schema in schemas] or functions)
    return _with_reply(Text(read_messages(asked or prompt), tools=tools), answered or completion)


def _flattened_lists(attributes: Attributes) -> list[list[dict[str, Any]]]:
    lists: dict[str, dict[int, dict[str, Any]]] = {name: {} for name in _LISTS}
    for key, value in attributes.items():
        if place := _place(key[:200]):
            name, index, inner, inner_index, leaf = place
            item = lists[name].setdefault(index, {})
            if inner:
                item = item.setdefault(inner, {}).setdefault(inner_index, {})
            item[leaf] = value
    return [
        [_as_message(items[index]) for index in sorted(items)] if items else []
        for items in lists.values()
    ]


@lru_cache(maxsize=8192)
def _place(key: str) -> tuple[str, int, str, int, str] | None:
    """Split `llm.input_messages.2.message.tool_calls.0.tool_call.id` at its indexes."""
    if not (name := next((name for name in _LISTS if key.startswith(name)), None)):
        return None
    index, *path = key.removeprefix(name).split(".")
    if not index.isdecimal() or not path:
        return None
    for at, part in enumerate(path[1:-1], 1):
        if part.isdecimal():
            return name, int(index), f"{path[at - 1]}.", int(part), path[-1]
    if path[-1].isdecimal():  # Such as `message.content.0`.
        return name, int(index), "contents.", int(path[-1]), "text"
    if "function_call" in key:
        return name, int(index), "tool_calls.", 0, path[-1].removeprefix("function_call_")
    return name, int(index), "", 0, path[-1]


def _as_message(item: dict[str, Any]) -> dict[str, Any]:
    if calls := item.pop("tool_calls.", None):
        item["tool_calls"] = [
            {"arguments": calls[index].get("arguments_json")} | calls[index]
            for index in sorted(calls)
        ]
    if parts := item.pop("contents.", None):
        blocks = [{"type": "text"} | parts[at] for at in sorted(parts)]
        said = [block for block in blocks if block["type"] != "tool_use"]
        item["content"] = item.get("content") or visible_text(said)
        item.setdefault("tool_calls", [block for block in blocks if block["type"] == "tool_use"])
    return item


def _read_bodies(said: CallText, span: Span) -> None:
    """OpenInference keeps the provider's own bodies, which hold what its attributes lose."""
    text, is_cut = said.text, span.dropped_attributes > 0
    if (is_cut or not text.history) and (asked := span.attributes.get("input.value")):
        body = as_dict(structured(asked))
        for provider in providers_to_try(body, {}):
            with suppress(ValueError):
                request = provider.read_request(body)
                text.history, text.tools = request.steps, request.tools or text.tools
                break
    answered = span.attributes.get("output.value")
    is_empty = not text.reply or not (text.reply.text or text.reply.tool_calls)
    is_explained = said.reason or "llm.finish_reason" in span.attributes
    if answered and (is_cut or is_empty or not is_explained):
        body = as_dict(structured(answered))
        for provider in providers_to_try({}, body) if body else ():
            with suppress(ValueError):
                reply = reply_steps(provider.read_reply(body))[-1]
                if is_empty or reply.text or reply.tool_calls:
                    text.reply = reply
                break
