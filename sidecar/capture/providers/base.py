"""What a provider's format must supply, and the helpers that formats share."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sidecar.parsing import as_dict, as_name, parse_json
from sidecar.transcript import Step, ToolSpec
from sidecar.vocabulary import Finish


@dataclass(slots=True)
class Request:
    steps: list[Step]
    tools: list[ToolSpec]
    model: str | None


@dataclass(frozen=True, slots=True)
class Provider:
    """One API's wire format. Readers take parsed JSON and raise ValueError on another shape."""

    name: str
    matches: Callable[[str], bool]
    """Whether a POST to this path is a model call."""
    read_request: Callable[[Any], Request]
    read_reply: Callable[[Any], Step]
    read_stream: Callable[[Iterable[bytes]], Step]
    """Takes the data of each server-sent event."""


_MEDIA_PARTS = ("image", "audio", "video", "file", "document", "blob")
_REASONING_PARTS = ("thinking", "redacted_thinking", "reasoning")


def content_text(content: object) -> str:
    """The visible text of a message's content. Media becomes a marker, so it is never kept."""
    if content is None:
        return ""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(text for part in content if (text := _part_text(part)))
    return _part_text(content)


def _part_text(part: object) -> str:
    if isinstance(part, str):
        return part
    kind = as_name(as_dict(part).get("type"))
    if isinstance(part, dict) and kind:
        if kind in _REASONING_PARTS:
            return ""
        for key in ("text", "refusal", "content"):
            if isinstance(text := part.get(key), str) and kind.endswith(("text", "refusal")):
                return text
        for media in _MEDIA_PARTS:
            if media in kind:
                return f"[{media}]"
    return json.dumps(part, ensure_ascii=False, default=str)


def tool_arguments(value: object) -> dict[str, Any]:
    if value is None or value == "":
        return {}
    parsed = value
    if isinstance(value, str):
        try:
            parsed = parse_json(value)
        except ValueError:
            parsed = None
    return parsed if isinstance(parsed, dict) else {"input": value}


_FILTER_CODES = {
    "content_filter",
    "content_policy_violation",
    "bio_policy",
    "cyber_policy",
    "misalignment_policy_violation",
    "image_content_policy_violation",
}
_OVERFLOW_WORDS = (
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "context window",
    "context size",
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "input token count",
)


def error_finish(body: object) -> Finish:
    """Tell a provider's filter and a context overflow from other errors, in any API's error."""
    outer = as_dict(body[0] if isinstance(body, list) and body else body)
    error = as_dict(outer.get("error")) or outer
    code = as_name(error.get("code"))
    words = f"{code} {error.get('type')} {error.get('message') or outer.get('error')}".lower()
    if code in _FILTER_CODES or (code == "invalid_prompt" and "usage polic" in words):
        return Finish.FILTERED
    if any(phrase in words for phrase in _OVERFLOW_WORDS):
        return Finish.OVERFLOW
    return Finish.ERROR
