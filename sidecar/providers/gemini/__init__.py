"""Gemini's generateContent, as the Gemini API and Vertex AI speak it."""

from sidecar.providers.base import HistoryFormat, Provider
from sidecar.providers.framing import UNNAMED_SSE
from sidecar.providers.gemini.read import ends_run, read_reply, read_request, read_stream
from sidecar.providers.gemini.rewrite import GeminiRewriter
from sidecar.providers.gemini.write import WRITER

__all__ = ["GEMINI", "read_reply", "read_request"]

GEMINI = Provider(
    name="gemini",
    matches=lambda path: path.endswith((":generateContent", ":streamGenerateContent")),
    read_request=read_request,
    read_reply=read_reply,
    read_stream=read_stream,
    history=HistoryFormat("contents", {"parts": [{"text": "."}]}, ends_run, wrapper="request"),
    rewriter=GeminiRewriter,
    writer=WRITER,
    framing=UNNAMED_SSE,
)
