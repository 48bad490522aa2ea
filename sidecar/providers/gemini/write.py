"""Writes requests of Gemini's generateContent."""

from urllib.parse import quote, urlsplit

from sidecar.parsing import as_dict, as_dicts
from sidecar.providers.sse import Json
from sidecar.providers.writing import (
    NO_RESULT,
    NO_THOUGHT_SIGNATURE,
    ModelOptions,
    Prompt,
    RequestWriter,
    parameter_schema,
    turns,
)
from sidecar.transcript import Exchange, Role

API = "gemini"
_METHOD = ":generateContent"


def _write_request(prompt: Prompt, model: ModelOptions) -> Json:
    contents: list[Json] = []

    def add(role: str, parts: list[Json]) -> None:
        if contents and contents[-1]["role"] == role:
            contents[-1]["parts"] += parts
        elif parts:
            contents.append({"role": role, "parts": list(parts)})

    own = prompt.own_parts(API)
    for index, step, calls in turns(prompt.steps):
        if step.role is Role.SYSTEM:
            continue
        said = [{"text": step.text}] if step.text.strip() else []
        uses: list[Json] = [
            {"functionCall": {"name": each.call.name, "args": each.call.arguments}}
            for each in calls.values()
        ]
        if uses:
            uses[0]["thoughtSignature"] = NO_THOUGHT_SIGNATURE
        add("model" if step.role is Role.ASSISTANT else "user", own.get(index) or [*said, *uses])
        add("user", [_result_part(each, has_id=index in own) for each in calls.values()])
    system = "\n\n".join(step.text for step in prompt.steps if step.role is Role.SYSTEM)
    functions = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": schema}
        for tool in prompt.tools
        for schema in [_lower_case_types(parameter_schema(tool))]
    ]
    effort = model.reasoning_effort
    config = {
        "temperature": model.temperature,
        "maxOutputTokens": model.max_tokens,
        "thinkingConfig": {"thinkingLevel": effort} if effort else None,
    }
    return {
        "systemInstruction": {"parts": [{"text": system}]} if system else None,
        "contents": contents,
        "tools": [{"functionDeclarations": functions}] if functions else None,
        "generationConfig": {k: value for k, value in config.items() if value is not None} or None,
    }


def _lower_case_types(schema: object, key: str = "") -> object:
    """Gemini's own schemas are recorded with types such as `OBJECT`."""
    if isinstance(schema, dict):
        return {name: _lower_case_types(value, name) for name, value in schema.items()}
    if isinstance(schema, list):
        return [_lower_case_types(each) for each in schema]
    return schema.lower() if key == "type" and isinstance(schema, str) else schema


def _result_part(exchange: Exchange, *, has_id: bool) -> Json:
    call, result = exchange.call, exchange.result
    key = "error" if result and result.is_error else "output"
    answer = {"name": call.name, "response": {key: result.text if result else NO_RESULT}}
    return {"functionResponse": answer | ({"id": call.id} if has_id and call.id else {})}


def _own_parts(reply: Json) -> list[Json]:
    candidate = next(iter(as_dicts(reply.get("candidates"))), {})
    return as_dicts(as_dict(candidate.get("content")).get("parts"))


def _path(base: str, model: str) -> str:
    if base.endswith(_METHOD):
        base = base.rpartition("/")[0]
    name = quote(model.removeprefix("models/"), safe="")
    return f"{base.removesuffix('/models') or '/v1beta'}/models/{name}{_METHOD}"


def _is_gemini(endpoint: str) -> bool:
    parts = urlsplit(endpoint)
    is_native = (
        parts.hostname == "generativelanguage.googleapis.com" and "/openai" not in parts.path
    )
    return is_native or parts.path.endswith(_METHOD)


def _headers(key: str) -> dict[str, str]:
    # Vertex AI takes an OAuth access token, and these begin alike.
    if key.startswith("ya29."):
        return {"Authorization": f"Bearer {key}"}
    return {"x-goog-api-key": key} if key else {}


WRITER = RequestWriter(
    api=API,
    path=_path,
    headers=_headers,
    fields=_write_request,
    own_parts=_own_parts,
    is_default_for=_is_gemini,
)
