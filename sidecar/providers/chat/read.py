"""Reads requests, replies and streams of OpenAI Chat Completions."""

from collections.abc import Iterable
from typing import Any

from sidecar.parsing import as_count, as_dict, as_dicts, as_name
from sidecar.providers.base import (
    Request,
    content_text,
    tool_arguments,
)
from sidecar.providers.errors import error_finish
from sidecar.providers.sse import DONE, Json
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, response_digest
from sidecar.vocabulary import Finish

_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "tool": Role.TOOL,
    "function": Role.TOOL,
}
_KINDS = ("function", "custom")
_FINISHES = {
    "stop": Finish.STOP,
    "tool_calls": Finish.STOP,
    "function_call": Finish.STOP,
    "length": Finish.TRUNCATED,
    "content_filter": Finish.FILTERED,
    "error": Finish.ERROR,
}


def read_message(message: dict[str, Any]) -> Step:
    role = _ROLES.get(str(message.get("role")).lower())
    if role is None:
        raise ValueError(f"a message's role must be one of {', '.join(_ROLES)}")
    content = message.get("content")
    step = Step(role, content_text(content))
    if role is Role.TOOL:
        step.call_id = as_name(message.get("tool_call_id"))
        step.tool_name = as_name(message.get("name"))
    elif role is Role.ASSISTANT:
        step.tool_calls = [_read_tool_call(call) for call in as_dicts(message.get("tool_calls"))]
        if legacy_call := as_dict(message.get("function_call")):
            step.tool_calls.append(_read_tool_call(legacy_call))
        refusal = content_text(message.get("refusal") or None)
        step.declined = bool(refusal) or any(p.get("type") == "refusal" for p in as_dicts(content))
        step.text = "\n".join(text for text in (step.text, refusal) if text)
        step.reasoning = content_text(message.get("reasoning_content") or message.get("reasoning"))
    return step


def _read_tool_call(call: dict[str, Any]) -> ToolCall:
    function = as_dict(call.get("function")) or as_dict(call.get("custom")) or call
    return ToolCall(
        name=as_name(function.get("name")) or "",
        arguments=tool_arguments(function.get("arguments", function.get("input"))),
        id=as_name(call.get("id")),
    )


def read_tools(tools: object) -> list[ToolSpec]:
    specs = []
    for tool in as_dicts(tools):
        function = as_dict(tool.get("function")) or as_dict(tool.get("custom")) or tool
        if name := as_name(function.get("name")) or as_name(tool.get("type")):
            description = content_text(function.get("description"))
            specs.append(ToolSpec(name, description, as_dict(function.get("parameters"))))
    return specs


def read_finish(reason: object) -> Finish | None:
    return _FINISHES.get(str(reason), Finish.OTHER) if reason else None


def read_request(body: Any) -> Request:
    body = as_dict(body)
    if not (messages := as_dicts(body.get("messages"))):
        raise ValueError("the request has no messages")
    return Request(
        steps=[read_message(message) for message in messages],
        tools=read_tools(body.get("tools") or body.get("functions")),
        model=as_name(body.get("model")),
    )


def read_reply(body: Any) -> Step:
    body = as_dict(body)
    if body.get("error") and not body.get("choices"):
        return Step(Role.ASSISTANT, finish=error_finish(body))
    if "choices" not in body:
        raise ValueError("the reply has no choices")
    choice = next(iter(as_dicts(body["choices"])), {})
    step = read_message(as_dict(choice.get("message")) | {"role": "assistant"})
    step.finish = read_finish(choice.get("finish_reason"))
    _note_model_and_usage(step, body)
    return step


def read_stream(events: Iterable[Json]) -> Step:
    message = _StreamedChoice()
    facts: dict[str, Any] = {}
    finish = None
    for chunk in events:
        if chunk is DONE:
            finish = finish or Finish.STOP
            break
        if chunk.get("error"):
            finish = error_finish(chunk)
            break
        facts |= {key: chunk[key] for key in ("id", "model", "usage") if chunk.get(key)}
        for choice in as_dicts(chunk.get("choices")):
            if not choice.get("index"):
                message.add(as_dict(choice.get("delta")))
                finish = read_finish(choice.get("finish_reason")) or finish
    step = read_message(message.whole())
    step.finish = finish or Finish.INTERRUPTED
    _note_model_and_usage(step, facts)
    return step


def _note_model_and_usage(step: Step, body: dict[str, Any]) -> None:
    usage = as_dict(body.get("usage"))
    step.model, step.response = as_name(body.get("model")), response_digest(body.get("id"))
    # Servers that don't count tokens send zero, which no real prompt has.
    step.context_tokens = as_count(usage.get("prompt_tokens")) or None
    step.output_tokens = as_count(usage.get("completion_tokens"))


class _StreamedChoice:
    """Joins the deltas of one choice."""

    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {
            key: [] for key in ("content", "refusal", "reasoning_content", "reasoning")
        }
        self._calls = StreamedCalls()

    def add(self, delta: dict[str, Any]) -> None:
        for key, pieces in self._texts.items():
            if delta.get(key):
                pieces.append(content_text(delta[key]))
        for fragment in as_dicts(delta.get("tool_calls")):
            self._calls.add(fragment)
        if delta.get("function_call"):
            self._calls.add({"function": delta["function_call"]})

    def whole(self) -> dict[str, Any]:
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        return {"role": "assistant", "tool_calls": self._calls.whole(), **texts}


class StreamedCalls:
    """Joins the fragments of tool calls, alike for the recorder and the guard."""

    def __init__(self) -> None:
        self._calls: list[Json] = []
        self._at_index: dict[int | None, Json] = {}

    def add(self, fragment: Json) -> None:
        kind = "custom" if fragment.get("custom") else "function"
        index, call_id = as_count(fragment.get("index")), fragment.get("id")
        inner, call = as_dict(fragment.get(kind)), self._at_index.get(index)
        # Some servers give parallel calls one index, or none: a new id or name then opens a call.
        if call is None or (
            inner.get("name") and (index is None or (call_id and call_id != call.get("id")))
        ):
            call = self._at_index[index] = {}
            self._calls.append(call)
        call |= {k: v for k, v in fragment.items() if v and k not in (*call, *_KINDS, "index")}
        for key in ("name", "input" if kind == "custom" else "arguments"):
            pieces = call.setdefault(kind, {}).setdefault(key, [])
            # Some servers repeat the whole name in each fragment.
            if inner.get(key) and not (key == "name" and pieces == [inner[key]]):
                pieces.append(content_text(inner[key]))

    def whole(self) -> list[Json]:
        """The calls as a reply that isn't streamed would list them."""
        return [
            call | {kind: _joined(call[kind]) for kind in _KINDS if kind in call}
            for call in self._calls
        ]


def _joined(fields: dict[str, list[str]]) -> dict[str, str]:
    return {key: "".join(pieces) for key, pieces in fields.items()}
