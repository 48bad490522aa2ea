"""Gemini's Interactions, as the Gemini API and Vertex AI speak it."""

from dataclasses import replace

from sidecar.parsing import as_dicts
from sidecar.providers.base import HistoryFormat, Provider
from sidecar.providers.framing import SSE
from sidecar.providers.interactions.read import ends_run, read_reply, read_request, read_stream
from sidecar.providers.interactions.rewrite import (
    InteractionsRewriter,
    add_tool_results,
    write_event,
)
from sidecar.providers.sse import Json

__all__ = ["INTERACTIONS"]


def _recognises(request: Json, reply: Json) -> bool:
    """These bodies would otherwise pass for OpenAI Responses."""
    return (
        bool({"system_instruction", "previous_interaction_id"} & request.keys())
        and "contents" not in request
    ) or (
        reply.get("object") == "interaction"
        or any(step.get("type") == "user_input" for step in as_dicts(request.get("input")))
    )


INTERACTIONS = Provider(
    name="interactions",
    matches=lambda path: path.endswith("/interactions"),
    read_request=read_request,
    read_reply=read_reply,
    read_stream=read_stream,
    history=HistoryFormat("input", {"type": "user_input", "content": "."}, ends_run),
    rewriter=InteractionsRewriter,
    framing=replace(SSE, write=write_event),
    recognises=_recognises,
    add_tool_results=add_tool_results,
)
