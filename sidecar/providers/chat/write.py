"""Writes requests of OpenAI Chat Completions."""

import json
import re
from urllib.parse import urlsplit

from sidecar.parsing import as_dict, as_dicts
from sidecar.providers.sse import Json
from sidecar.providers.writing import (
    NO_RESULT,
    NO_THOUGHT_SIGNATURE,
    ModelOptions,
    Prompt,
    RequestWriter,
    bearer,
    parameter_schema,
    turns,
    with_call_ids,
)
from sidecar.transcript import Exchange, Step

API = "openai"
_OLD_LIMIT, _NEW_LIMIT = "max_tokens", "max_completion_tokens"
_OPENAI_REASONING_MODEL = re.compile(r"(?:.*/)?(?:o\d|gpt-[5-9])(?:[-.].*)?", re.IGNORECASE)


def _write_request(prompt: Prompt, model: ModelOptions) -> Json:
    messages: list[Json] = []
    own = prompt.own_parts(API)
    for index, step, calls in turns(prompt.steps, own):
        messages.append(_own_message(own.get(index), calls) or _message(step, calls, model))
        for call_id, each in calls.items():
            text = each.result.text if each.result else NO_RESULT
            messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
    tools = [
        {
            "type": "function",
            "function": {
                "name": t.name,
                "description": t.description,
                "parameters": parameter_schema(t),
            },
        }
        for t in prompt.tools
    ]
    return {
        "model": model.name,
        "temperature": model.temperature,
        "messages": messages,
        "tools": tools or None,
        _output_limit_field(model): model.max_tokens,
        "reasoning_effort": model.reasoning_effort,
    }


def _own_message(parts: list[Json] | None, calls: dict[str, Exchange]) -> Json | None:
    if not parts:
        return None
    message = {"role": "assistant", "content": None} | parts[0]
    made = with_call_ids(as_dicts(message.pop("tool_calls", None)), "function", "id", calls)
    # A Python function may write its calls loosely, and is then given them in the usual form.
    if made is None or not all(map(_is_well_formed, made)):
        return None
    return message | ({"tool_calls": made} if made else {"content": message.get("content") or ""})


def _is_well_formed(call: Json) -> bool:
    return "type" in call and isinstance(as_dict(call.get("function")).get("arguments"), str)


def _message(step: Step, calls: dict[str, Exchange], model: ModelOptions) -> Json:
    made: list[Json] = [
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
    if not made:
        return {"role": step.role.value, "content": step.text}
    if "gemini" in (model.name or "").lower():
        made[0]["extra_content"] = {"google": {"thought_signature": NO_THOUGHT_SIGNATURE}}
    return {"role": step.role.value, "content": step.text or None, "tool_calls": made}


def _output_limit_field(model: ModelOptions) -> str:
    """OpenAI's reasoning models reject the old name, and many other servers ignore the new one."""
    is_openai = (urlsplit(model.endpoint).hostname or "").endswith((".openai.com", ".azure.com"))
    is_new = is_openai or _OPENAI_REASONING_MODEL.fullmatch(model.name or "")
    return _NEW_LIMIT if is_new else _OLD_LIMIT


def _amend(error: str, sent: Json) -> Json:
    """A gateway's name for a model doesn't say which of the two limits it takes."""
    is_unknown = re.search(
        r"(?i)unsupported|not supported|unrecognized|unknown|not permitted", error
    )
    for name, other in ((_OLD_LIMIT, _NEW_LIMIT), (_NEW_LIMIT, _OLD_LIMIT)):
        if is_unknown and name in sent and name in error:
            return {name: None, other: sent[name]}
    return {}


def _own_parts(reply: Json) -> list[Json]:
    return [as_dict(choice.get("message")) for choice in as_dicts(reply.get("choices"))[:1]]


def _path(base: str, model: str) -> str:
    return (base.removesuffix("/chat/completions") if base else "/v1") + "/chat/completions"


WRITER = RequestWriter(
    api=API,
    path=_path,
    headers=bearer,
    fields=_write_request,
    own_parts=_own_parts,
    is_default_for=lambda endpoint: urlsplit(endpoint).path.endswith("/chat/completions"),
    amend=_amend,
)
