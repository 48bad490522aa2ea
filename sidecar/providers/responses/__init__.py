"""OpenAI Responses, as OpenAI, Azure and compatible servers speak it."""

from sidecar.providers.base import HistoryFormat, Provider
from sidecar.providers.responses.follow_up import add_tool_results, repair_request
from sidecar.providers.responses.read import (
    ends_run,
    read_items,
    read_reply,
    read_request,
    read_stream,
)
from sidecar.providers.responses.rewrite import ResponsesRewriter
from sidecar.providers.responses.write import WRITER

__all__ = ["RESPONSES", "read_items", "read_reply", "read_request"]

RESPONSES = Provider(
    name="responses",
    matches=lambda path: path.endswith("/responses"),
    read_request=read_request,
    read_reply=read_reply,
    read_stream=read_stream,
    history=HistoryFormat("input", {"role": "user", "content": "."}, ends_run),
    rewriter=ResponsesRewriter,
    writer=WRITER,
    add_tool_results=add_tool_results,
    repair_request=repair_request,
)
