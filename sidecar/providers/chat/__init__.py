"""OpenAI Chat Completions, as OpenAI, Azure and compatible servers speak it."""

from sidecar.providers.base import HistoryFormat, Provider
from sidecar.providers.chat.read import (
    read_finish,
    read_message,
    read_reply,
    read_request,
    read_stream,
    read_tools,
)
from sidecar.providers.chat.rewrite import ChatRewriter
from sidecar.providers.chat.write import WRITER
from sidecar.providers.framing import UNNAMED_SSE

__all__ = ["CHAT", "read_finish", "read_message", "read_reply", "read_request", "read_tools"]

CHAT = Provider(
    name="chat",
    matches=lambda path: path.endswith("/chat/completions"),
    read_request=read_request,
    read_reply=read_reply,
    read_stream=read_stream,
    history=HistoryFormat("messages", {"role": "user", "content": "."}),
    rewriter=ChatRewriter,
    framing=UNNAMED_SSE,
    writer=WRITER,
)
