"""Reads requests, replies and streams of Anthropic Messages."""

from collections.abc import Iterable
from typing import Any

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

Block = dict[str, Any]

_FINISHES = {
    "end_turn": Finish.STOP,
    "stop_sequence": Finish.STOP,
    "tool_use": Finish.STOP,
    "max_tokens": Finish.TRUNCATED,
    "model_context_window_exceeded": Finish.TRUNCATED,
    "pause_turn": Finish.PAUSED,
    "compaction": Finish.PAUSED,
    "server_timeout": Finish.PAUSED,
    "refusal": Finish.FILTERED,  # A classifier stepped in. The model's own refusals are plain text.
    "schema_enforcement_failed": Finish.MALFORMED,
}
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_OWN_BLOCKS = ("tool_use", "tool_result", "thinking", "compaction", *_SERVER_CALLS)
_CONTEXT_KEYS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_PRINTED_KEYS = ("stdout", "stderr", "error_code", "error_message", "title", "url")


def has_own_blocks(message: dict[str, Any]) -> bool:
    """Whether a message holds blocks that no OpenAI message has."""
    return any(block.get("type") in _OWN_BLOCKS for block in as_dicts(message.get("content")))


def read_message(message: dict[str, Any]) -> list[Step]:
    """A user's message is its tool results and then its words. An assistant's is a turn."""
    role, content = str(message.get("role")).lower(), message.get("content")
    if role == "assistant":
        return _turn(content)
    if role == "system":
        return [Step(Role.SYSTEM, content_text(content))]
    if role != "user":
        raise ValueError("a message's role must be one of system, user, assistant")
    blocks = _blocks(content)
    results = [block for block in blocks if block.get("type") == "tool_result"]
    text = content_text([block for block in blocks if block.get("type") != "tool_result"])
    # A result that is still running leaves its call open for the one that ends it.
    steps = [_result_step(block) for block in results if block.get("status") != "running"]
    return [*steps, Step(Role.USER, text)] if text or not results else steps


def _turn(content: object) -> list[Step]:
    """One step, after those of any tools that the provider ran itself."""
    steps: list[Step] = []
    said: list[Block] = []
    for block in _blocks(content):
        if str(block.get("type")).endswith("_tool_result"):
            steps += [_assistant_step(said)] if said else []
            steps.append(_result_step(block))
            said = []
        else:
            is_call = block.get("type") in _SERVER_CALLS
            said.append(block | {"type": "tool_use"} if is_call else block)
    return [*steps, _assistant_step(said)]


def _blocks(content: object) -> list[Block]:
    parts = content if isinstance(content, list) else [content]
    return [
        part if isinstance(part, dict) else {"type": "text", "text": content_text(part)}
        for part in parts
    ]


def _assistant_step(blocks: list[Block]) -> Step:
    step = Step(Role.ASSISTANT)
    texts: list[str] = []
    thoughts = []
    summary = None
    for block in blocks:
        kind = block.get("type")
        if kind == "text" and (text := content_text(block.get("text"))):
            # Citations cut one sentence into several blocks.
            runs_on = not texts or texts[-1][-1].isspace() or text[0] in " \n.,;:)"
            texts.append(text if runs_on else f"\n{text}")
        elif kind == "tool_use":
            name, arguments = as_name(block.get("name")) or "", tool_arguments(block.get("input"))
            step.tool_calls.append(ToolCall(name, arguments, as_name(block.get("id"))))
        elif kind == "thinking":
            thoughts.append(content_text(block.get("thinking")))
        elif kind == "compaction":
            summary = content_text(block.get("content"))
        elif kind == "fallback":
            step.model = as_name(as_dict(block.get("to")).get("model"))
    step.text, step.reasoning = "".join(texts), "\n".join(thoughts)
    if summary is not None and not step.text and not step.tool_calls:
        step.text, step.compaction = summary, True
    return step


def _result_step(block: Block) -> Step:
    content = block.get("content")
    step = Step(Role.TOOL, call_id=as_name(block.get("tool_use_id")))
    if block.get("type") in ("tool_result", "mcp_tool_result"):
        step.text = content_text(content)
        # Many agents never set the flag, so its absence says nothing.
        if block.get("status") or block.get("is_error") is not None:
            step.is_error = block.get("status") == "failed" or block.get("is_error") is True
    else:
        outcome = as_dict(content)
        step.text = "\n".join(_server_output(part) for part in _blocks(content))
        step.is_error = str(outcome.get("type")).endswith("_error") or bool(
            outcome.get("return_code")
        )
    return step


def _server_output(part: Block) -> str:
    """What a provider's own tool shows, without its encrypted payload or inline media."""
    inner = part.get("content")
    source = as_dict(as_dict(inner).get("source"))
    body = source.get("data") if source.get("type") == "text" else inner
    if part.get("file_type") in ("image", "pdf"):
        body = f"[{part['file_type']}]"
    pieces = [*(part.get(key) for key in _PRINTED_KEYS), part.get("text"), body]
    return "\n".join(content_text(piece) for piece in pieces if piece)


def read_tools(tools: object) -> list[ToolSpec]:
    return [
        ToolSpec(name, content_text(tool.get("description")), as_dict(tool.get("input_schema")))
        for tool in as_dicts(tools)
        if (name := as_name(tool.get("name")) or as_name(tool.get("type")))
    ]


def note_reply(step: Step, reply: dict[str, Any]) -> None:
    """Fill in the stop reason, model and usage that a reply states."""
    if reason := reply.get("stop_reason"):
        step.finish = _FINISHES.get(str(reason), Finish.OTHER)
    step.model, step.api = step.model or as_name(reply.get("model")), "anthropic"
    step.response = response_digest(reply.get("id"))
    usage = as_dict(reply.get("usage"))
    # A loop of the provider's own tools adds up its prompts: only the last one is the context.
    samplings = [
        iteration
        for iteration in as_dicts(usage.get("iterations"))
        if iteration.get("type") in ("message", "fallback_message")
    ]
    prompt = samplings[-1] if samplings else usage
    step.context_tokens = as_count(sum(as_count(prompt.get(k)) or 0 for k in _CONTEXT_KEYS)) or None
    step.output_tokens = as_count(usage.get("output_tokens"))


def read_request(body: Any) -> Request:
    body = as_dict(body)
    if not (messages := as_dicts(body.get("messages"))):
        raise ValueError("the request has no messages")
    system = content_text(body.get("system"))
    steps = [Step(Role.SYSTEM, system)] if system else []
    for message in messages:
        steps += read_message(message)
    return Request(steps, read_tools(body.get("tools")), as_name(body.get("model")))


def read_reply(body: Any) -> Step:
    body = as_dict(body)
    if body.get("error"):
        return Step(Role.ASSISTANT, finish=error_finish(body))
    if "content" not in body:
        raise ValueError("the reply has no content")
    reply = ProviderReply.of(_turn(body["content"]))
    reply.id = as_name(body.get("id"))
    note_reply(reply, body)
    return reply


def read_stream(events: Iterable[Json]) -> Step:
    message = _StreamedMessage()
    fault: Finish | None = Finish.INTERRUPTED
    for event in events:
        if event.get("type") == "error" or event.get("error"):
            fault = error_finish(event)
            break
        if event.get("type") == "message_stop":
            fault = None
            break
        message.add(event)
    step = read_reply(message.whole())
    step.finish = fault or step.finish or Finish.STOP
    return step


_DELTA_FIELDS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "input"),
    "compaction_delta": ("content", "content"),
}
"""For each kind of delta: the field that holds a piece, and the block's field that it builds."""


class _StreamedMessage:
    def __init__(self) -> None:
        self._facts: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}
        self._opening_blocks: list[Block] = []
        self._blocks: dict[int | None, Block] = {}
        self._pieces: dict[tuple[int | None, str], list[str]] = {}

    def add(self, event: dict[str, Any]) -> None:
        kind, index = event.get("type"), as_count(event.get("index"))
        delta = as_dict(event.get("delta"))
        if kind == "message_start":
            message = as_dict(event.get("message"))
            self._opening_blocks = as_dicts(message.get("content"))
            self._note(message, message.get("usage"))
        elif kind == "message_delta":
            self._note(delta, event.get("usage"))
        elif kind == "content_block_start":
            self._blocks[index] = dict(as_dict(event.get("content_block")))
        elif kind == "content_block_delta" and str(delta.get("type")) in _DELTA_FIELDS:
            piece_field, field = _DELTA_FIELDS[delta["type"]]
            block = self._blocks.setdefault(index, {"type": field})
            opening = block[field] if isinstance(block.get(field), str) else ""
            pieces = self._pieces.setdefault((index, field), [opening])
            pieces.append(content_text(delta.get(piece_field)))

    def _note(self, facts: dict[str, Any], usage: object) -> None:
        self._facts |= {key: facts[key] for key in ("id", "model", "stop_reason") if facts.get(key)}
        # Usage is cumulative, so a later figure replaces an earlier one.
        self._usage |= {key: count for key, count in as_dict(usage).items() if count is not None}

    def whole(self) -> dict[str, Any]:
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = "".join(pieces) or self._blocks[index].get(field)
        content = [*self._opening_blocks, *self._blocks.values()]
        return self._facts | {"usage": self._usage, "content": content}
