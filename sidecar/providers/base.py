"""What a provider's format must supply, and the helpers that formats share."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Self

from sidecar.parsing import as_dict, as_name, parse_json
from sidecar.providers.framing import SSE, Framing
from sidecar.providers.rewriting import Rewriter
from sidecar.providers.sse import Json
from sidecar.providers.writing import RequestWriter
from sidecar.transcript import Role, Step, ToolSpec


@dataclass(slots=True)
class Request:
    steps: list[Step]
    tools: list[ToolSpec]
    model: str | None
    follows: str | None = None
    """The id of a stored reply. `steps` then holds only what came after it."""
    thread: str | None = None
    """The id of a stored conversation. `steps` then holds only what is new in it."""
    has_instructions: bool = False
    """The first step holds for this call alone, and is no part of what is stored."""
    is_stored: bool = False
    """The provider keeps this call, so a later request may refer to it."""
    uses_cache: bool = False
    """The prompt begins with cached content that the request doesn't show."""


@dataclass(slots=True)
class ProviderReply(Step):
    """A reply's last step, with what else the provider said about the call."""

    id: str | None = None
    item_ids: list[str] = field(default_factory=list)
    is_pending: bool = False
    """The provider took the request, and will answer it in the background."""
    earlier: list[Step] = field(default_factory=list)
    """Calls to tools that the provider ran itself, and their results."""

    @classmethod
    def of(cls, steps: list[Step]) -> Self:
        return cls(**{name: getattr(steps[-1], name) for name in _STEP_FIELDS}, earlier=steps[:-1])


@dataclass(slots=True)
class Reference(Step):
    """A request's pointer to part of an earlier reply, which the provider has stored."""

    item_id: str = ""


_STEP_FIELDS = [each.name for each in fields(Step)]


def reply_steps(reply: Step) -> list[Step]:
    """Every step of one reply, as plain steps."""
    if not isinstance(reply, ProviderReply):
        return [reply]
    return [*reply.earlier, Step(**{name: getattr(reply, name) for name in _STEP_FIELDS})]


def add_step(steps: list[Step], step: Step) -> None:
    """Append it, or join it to the last where the model wrote both."""
    last = steps[-1] if steps else None
    if last is None or isinstance(last, Reference) or not last.role is step.role is Role.ASSISTANT:
        steps.append(step)
        return
    last.text = "\n".join(text for text in (last.text, step.text) if text)
    last.reasoning = "\n".join(text for text in (last.reasoning, step.reasoning) if text)
    last.tool_calls += step.tool_calls
    last.declined |= step.declined


@dataclass(frozen=True, slots=True)
class HistoryFormat:
    """How a request lists its messages, whose steps must come last among the request's."""

    key: str
    sample: Json
    """A user's message."""
    ends_run: Callable[[Json], bool] = lambda message: True
    """Whether the messages after this one read the same without it."""
    wrapper: str | None = None
    """A key under which some clients put the whole request."""


@dataclass(frozen=True, slots=True)
class Provider:
    """One API's wire format. Readers take parsed JSON and raise ValueError on another shape."""

    name: str
    matches: Callable[[str], bool]
    """Whether a POST to this path is a model call."""
    read_request: Callable[[Any], Request]
    read_reply: Callable[[Any], Step]
    read_stream: Callable[[Iterable[Json]], Step]
    """Takes each event. A stream that ends early finishes as `INTERRUPTED`."""
    rewriter: Callable[[], Rewriter]
    """Makes what the guard uses to withhold the tool calls of one reply."""
    framing: Framing = SSE
    """How a stream's events are put into bytes."""
    history: HistoryFormat | None = None
    """Lets a long conversation's messages be read once, and not at every call."""
    format_of: Callable[[Json], "Provider"] | None = None
    """Where one path carries several formats: the one that this request is in."""
    writer: RequestWriter | None = None
    """Lets experiments call this API."""
    recognises: Callable[[Json, Json], bool] = lambda request, reply: False
    """Whether logged bodies, which have no path, show signs that no other API has."""
    add_tool_results: Callable[[Json, list[Json]], Json] | None = None
    """For an API that stores replies: the request, with these of its rewriter's `result_for`."""
    repair_request: Callable[[Json], Json] | None = None
    """A request that holds `NOTICE_MARK`, as the provider will accept it."""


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
