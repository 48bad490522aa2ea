"""Anthropic Messages, as Anthropic, Vertex AI and compatible servers speak it."""

from sidecar.parsing import as_dicts
from sidecar.providers.anthropic.read import (
    has_own_blocks,
    note_reply,
    read_message,
    read_reply,
    read_request,
    read_stream,
    read_tools,
)
from sidecar.providers.anthropic.rewrite import AnthropicRewriter
from sidecar.providers.anthropic.write import WRITER
from sidecar.providers.base import HistoryFormat, Provider
from sidecar.providers.sse import Json

__all__ = [
    "ANTHROPIC",
    "has_own_blocks",
    "note_reply",
    "read_message",
    "read_reply",
    "read_request",
    "read_tools",
]


def _matches(path: str) -> bool:
    on_vertex = "/anthropic/models/" in path and "/count-tokens:" not in path
    return path.endswith("/v1/messages") or (
        on_vertex and path.endswith((":rawPredict", ":streamRawPredict"))
    )


def _recognises(request: Json, reply: Json) -> bool:
    """These bodies would otherwise pass for Chat Completions."""
    return (
        "system" in request
        or reply.get("type") in ("message", "error")
        or any(map(has_own_blocks, as_dicts(request.get("messages"))))
    )


ANTHROPIC = Provider(
    name="anthropic",
    matches=_matches,
    read_request=read_request,
    read_reply=read_reply,
    read_stream=read_stream,
    history=HistoryFormat("messages", {"role": "user", "content": "."}),
    rewriter=AnthropicRewriter,
    writer=WRITER,
    recognises=_recognises,
)
