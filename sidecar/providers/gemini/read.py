"""Reads requests, replies and streams of Gemini's generateContent."""

from collections.abc import Iterable
from copy import deepcopy
from functools import cache
from itertools import groupby
from typing import Any

import re2

from sidecar.parsing import as_count, as_dict, as_dicts, as_name
from sidecar.providers.base import (
    ProviderReply,
    Request,
    content_text,
    tool_arguments,
)
from sidecar.providers.errors import error_finish
from sidecar.providers.sse import Json
from sidecar.transcript import Role, Step, ToolCall, ToolSpec, response_digest
from sidecar.vocabulary import Finish

Part = dict[str, Any]

_FILTERS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
    *("MODEL_ARMOR", "ESCALATION", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_MALFORMED = (
    *("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE"),
    *("UNEXPECTED_TOOL_CALL", "MISSING_THOUGHT_SIGNATURE"),
)
_FINISHES = {
    "STOP": Finish.STOP,
    "MAX_TOKENS": Finish.TRUNCATED,
    "TOO_MANY_TOOL_CALLS": Finish.TRUNCATED,
    "CONTINUATION": Finish.PAUSED,
    "PUP_LIMITED_DISABLED": Finish.ERROR,
    **dict.fromkeys(_FILTERS, Finish.FILTERED),
    **dict.fromkeys(_MALFORMED, Finish.MALFORMED),
}
_ROLES = {"model": Role.ASSISTANT, "assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_RESULT_KEYS = ("output", "result", "content", "error")
_CODE_TOOL = "code_execution"
_PATH_KEY = re2.compile(r"[^.\[\]$']+")


@cache
def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


def _get(fields: object, name: str) -> Any:
    """The API takes each field in two spellings."""
    fields = as_dict(fields)
    return fields[name] if name in fields else fields.get(_snake_case(name))


def _listed(value: object) -> list[Any]:
    """The API also takes one item where it asks for a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _parts(content: object) -> list[Part]:
    parts = _listed(content.get("parts") if isinstance(content, dict) else content)
    return [{"text": part} if isinstance(part, str) else as_dict(part) for part in parts]


def read_contents(contents: object) -> list[Step]:
    steps: list[Step] = []
    by_role = groupby(_listed(contents), lambda c: _ROLES.get(str(as_dict(c).get("role")).lower()))
    for role, group in by_role:
        if role is Role.ASSISTANT:
            # A chat keeps each chunk of a streamed reply as a content of its own.
            steps += _model_steps([part for content in group for part in _parts(content)])
            continue
        for parts in map(_parts, group):
            results = [_result(r) for part in parts if (r := _get(part, "functionResponse"))]
            text = _text(parts)
            steps += [*results, Step(role or Role.USER, text)] if text or not results else results
    return steps


def ends_run(content: Json) -> bool:
    return _ROLES.get(str(content.get("role")).lower()) is not Role.ASSISTANT


def _text(parts: list[Part]) -> str:
    return "\n".join(text for part in parts if (text := _part_text(part)))


def _part_text(part: Part) -> str:
    if media := _get(part, "inlineData") or _get(part, "fileData"):
        kind = str(_get(media, "mimeType")).partition("/")[0]
        return f"[{kind if kind in ('image', 'audio', 'video') else 'file'}]"
    return content_text(part.get("text"))


def _result(result: object) -> Step:
    response = _get(result, "response")
    fields = as_dict(response)
    # The API wants an object, so clients wrap a tool's plain answer in one.
    if len(fields) == 1 and next(iter(fields)) in _RESULT_KEYS:
        (response,) = fields.values()
    return Step(
        Role.TOOL,
        content_text(response),
        call_id=as_name(_get(result, "id")),
        tool_name=as_name(_get(result, "name")),
        is_error=True if fields.get("error") else None,
    )


def _model_steps(parts: list[Part]) -> list[Step]:
    """One step, and further ones around each piece of code that the provider ran."""
    steps: list[Step] = []
    said: list[Part] = []
    for part in parts:
        if ran := _get(part, "codeExecutionResult"):
            failed = _get(ran, "outcome") not in (None, "OUTCOME_OK")
            output = content_text(_get(ran, "output"))
            result = Step(Role.TOOL, output, tool_name=_CODE_TOOL, is_error=failed)
            steps += [_model_step(said), result]
            said = []
        else:
            said.append(part)
    return [*steps, _model_step(said)]


def _model_step(parts: list[Part]) -> Step:
    step = Step(Role.ASSISTANT)
    step.text = "".join(_part_text(part) for part in parts if not part.get("thought"))
    step.reasoning = "".join(_part_text(part) for part in parts if part.get("thought"))
    for part in parts:
        if code := _get(part, "executableCode"):
            step.tool_calls.append(ToolCall(_CODE_TOOL, {"code": _get(code, "code")}))
        call = _get(part, "functionCall")
        if name := as_name(_get(call, "name")):
            arguments = tool_arguments(_get(call, "args"))
            # Later parts add to these, and the guard reads a stream twice.
            arguments = deepcopy(arguments) if _get(call, "willContinue") else dict(arguments)
            step.tool_calls.append(ToolCall(name, arguments, as_name(_get(call, "id"))))
        for piece in as_dicts(_get(call, "partialArgs")) if step.tool_calls else ():
            _add_partial(step.tool_calls[-1].arguments, piece)
    return step


def _add_partial(arguments: dict[str, Any], piece: Part) -> None:
    """Vertex AI can stream arguments as values at paths such as `$.files[0].name`."""
    keys = _PATH_KEY.findall(str(_get(piece, "jsonPath"))[:200])
    values = (_get(piece, name) for name in ("stringValue", "numberValue", "boolValue"))
    value = next((each for each in values if each is not None), None)
    holder: Any = arguments
    for key, following in zip(keys, [*keys[1:], None], strict=False):
        slot: Any = key
        if isinstance(holder, list):
            slot = min(int(key), len(holder)) if key.isdecimal() else len(holder)
            holder += [None] * (slot == len(holder))
        held = holder[slot] if isinstance(holder, list) else holder.get(slot)
        if following is None:
            is_more = isinstance(held, str) and isinstance(value, str | None)
            holder[slot] = f"{held}{value or ''}" if is_more else value
        elif not isinstance(held, dict | list):
            holder[slot] = [] if following.isdecimal() else {}
        holder = holder[slot]


def read_tools(tools: object) -> list[ToolSpec]:
    specs = []
    for tool in map(as_dict, _listed(tools)):
        for function in _listed(_get(tool, "functionDeclarations")):
            if name := as_name(_get(function, "name")):
                schema = _get(function, "parametersJsonSchema") or _get(function, "parameters")
                description = content_text(_get(function, "description"))
                specs.append(ToolSpec(name, description, as_dict(schema)))
        specs += [ToolSpec(key) for key in tool if not key.startswith("function")]
    return specs


def read_request(body: Any) -> Request:
    model = as_name(as_dict(body).get("model"))
    body = _get(body, "request") or body  # Code Assist wraps the request and the reply.
    if not (steps := read_contents(_get(body, "contents"))):
        raise ValueError("the request has no contents")
    if system := _text(_parts(_get(body, "systemInstruction"))):
        steps.insert(0, Step(Role.SYSTEM, system))
    return Request(
        steps,
        read_tools(_get(body, "tools")),
        model and model.removeprefix("models/"),
        uses_cache=bool(_get(body, "cachedContent")),
    )


def read_reply(body: Any) -> Step:
    """Also takes the JSON array that a stream is without `alt=sse`."""
    if isinstance(body, list):
        return _join(as_dicts(body), Finish.INTERRUPTED)
    known = ("candidates", "promptFeedback", "usageMetadata", "error")
    if not any(_get(_get(body, "response") or body, key) is not None for key in known):
        raise ValueError("the reply has no candidates")
    return _join([body], None)


def read_stream(events: Iterable[Json]) -> Step:
    return _join(events, Finish.INTERRUPTED)


def _join(chunks: Iterable[dict[str, Any]], finish: Finish | None) -> Step:
    """`finish` stands unless a chunk gives a reason."""
    parts: list[Part] = []
    model = usage = response_id = None
    for wrapped in chunks:
        chunk = as_dict(wrapped.get("response")) or wrapped
        if chunk.get("error"):
            finish = error_finish(chunk)
            break
        model = as_name(_get(chunk, "modelVersion")) or model
        response_id = _get(chunk, "responseId") or response_id
        if _get(_get(chunk, "usageMetadata"), "promptTokenCount"):
            usage = _get(chunk, "usageMetadata")
        if _get(_get(chunk, "promptFeedback"), "blockReason"):
            finish = Finish.FILTERED
        for candidate in as_dicts(chunk.get("candidates"))[:1]:
            if not candidate.get("index"):
                parts += _parts(candidate.get("content"))
                if reason := _get(candidate, "finishReason"):
                    finish = _FINISHES.get(str(reason), Finish.OTHER)
    reply = ProviderReply.of(_model_steps(parts))
    reply.finish, reply.model, reply.api = finish, model, "gemini"
    reply.response = response_digest(response_id)
    reply.context_tokens = as_count(_get(usage, "promptTokenCount"))
    written = [as_count(_get(usage, key)) for key in ("candidatesTokenCount", "thoughtsTokenCount")]
    if written != [None, None]:
        reply.output_tokens = as_count(sum(count or 0 for count in written))
    return reply
