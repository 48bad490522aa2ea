"""OpenAI Chat Completions, as OpenAI, Azure and compatible servers speak it."""

from collections.abc import Iterable
from typing import Any

from sidecar.capture.providers.base import (
    Provider,
    Request,
    content_text,
    error_finish,
    tool_arguments,
)
from sidecar.parsing import as_count, as_dict, as_dicts, as_name, parse_json
from sidecar.transcript import Role, Step, ToolCall, ToolSpec
from sidecar.vocabulary import Finish

_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "tool": Role.TOOL,
    "function": Role.TOOL,
}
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


def read_stream(events: Iterable[bytes]) -> Step:
    message = _StreamedMessage()
    facts: dict[str, Any] = {}
    finish = None
    for data in events:
        if data.strip() == b"[DONE]":
            finish = finish or Finish.STOP
            break
        try:
            chunk = as_dict(parse_json(data))
        except ValueError:
            continue  # A keep-alive, or the stump of a cut stream.
        if chunk.get("error"):
            finish = error_finish(chunk)
            break
        facts |= {key: chunk[key] for key in ("model", "usage") if chunk.get(key)}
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
    step.model = as_name(body.get("model"))
    # Servers that don't count tokens send zero, which no real prompt has.
    step.context_tokens = as_count(usage.get("prompt_tokens")) or None
    step.output_tokens = as_count(usage.get("completion_tokens"))


class _StreamedMessage:
    """Joins the deltas of one choice."""

    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {
            key: [] for key in ("content", "refusal", "reasoning_content", "reasoning")
        }
        self._calls: list[dict[str, Any]] = []
        self._call_at: dict[int | None, dict[str, Any]] = {}

    def add(self, delta: dict[str, Any]) -> None:
        for key, pieces in self._texts.items():
            if delta.get(key):
                pieces.append(content_text(delta[key]))
        for fragment in as_dicts(delta.get("tool_calls")):
            self._add_call(fragment)
        if delta.get("function_call"):
            self._add_call({"function": delta["function_call"]})

    def _add_call(self, fragment: dict[str, Any]) -> None:
        function = as_dict(fragment.get("function")) or as_dict(fragment.get("custom"))
        index, call_id = as_count(fragment.get("index")), as_name(fragment.get("id"))
        name = as_name(function.get("name"))
        call = self._call_at.get(index)
        # Some servers give parallel calls one index, or none: a new id or name then opens a call.
        if call is None or (name and (index is None or call_id not in (None, call["id"]))):
            call = self._call_at[index] = {"id": None, "name": None, "pieces": []}
            self._calls.append(call)
        call["id"] = call["id"] or call_id
        call["name"] = call["name"] or name
        call["pieces"].append(content_text(function.get("arguments", function.get("input"))))

    def whole(self) -> dict[str, Any]:
        calls = [call | {"arguments": "".join(call["pieces"])} for call in self._calls]
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        return {"role": "assistant", "tool_calls": calls, **texts}


CHAT = Provider(
    name="chat",
    matches=lambda path: path.endswith("/chat/completions"),
    read_request=read_request,
    read_reply=read_reply,
    read_stream=read_stream,
)
