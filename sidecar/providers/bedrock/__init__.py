"""Amazon Bedrock: Converse, and InvokeModel with the bodies of the models that chat."""

from dataclasses import replace

from sidecar.parsing import as_dict, as_dicts
from sidecar.providers.anthropic import ANTHROPIC
from sidecar.providers.base import HistoryFormat, Provider
from sidecar.providers.bedrock.event_stream import CHUNKS, EVENTS
from sidecar.providers.bedrock.read import has_own_blocks, read_reply, read_request, read_stream
from sidecar.providers.bedrock.rewrite import ConverseRewriter
from sidecar.providers.chat import CHAT
from sidecar.providers.sse import Json

__all__ = ["CONVERSE", "INVOKE", "invokes_no_chat", "model_of"]

_CONVERSE = ("converse", "converse-stream")
_INVOKE = ("invoke", "invoke-with-response-stream")
_NO_CHAT = ("embed", "rerank", "image", "canvas", "stability.")
"""Words in the ids of models whose replies hold no text."""


def model_of(path: str, actions: tuple[str, ...] = _CONVERSE + _INVOKE) -> str | None:
    """The model in `/model/ID/ACTION`. Of an ARN, the last part, which names no account."""
    _, _, below = path.partition("/model/")
    model, _, action = below.rpartition("/")
    return model.rpartition("/")[2] or None if action in actions else None


def invokes_no_chat(path: str) -> bool:
    return any(word in (model_of(path, _INVOKE) or "") for word in _NO_CHAT)


def _recognises(request: Json, reply: Json) -> bool:
    messages = [*as_dicts(request.get("messages")), as_dict(reply.get("output")).get("message")]
    return any(map(has_own_blocks, messages))


CONVERSE = Provider(
    name="converse",
    matches=lambda path: bool(model_of(path, _CONVERSE)),
    read_request=read_request,
    read_reply=read_reply,
    read_stream=read_stream,
    history=HistoryFormat("messages", {"role": "user", "content": [{"text": "."}]}),
    rewriter=ConverseRewriter,
    framing=EVENTS,
    recognises=_recognises,
)

_CLAUDE, _NOVA, _COMPATIBLE = (
    replace(provider, framing=CHUNKS, writer=None) for provider in (ANTHROPIC, CONVERSE, CHAT)
)


def _format_of(request: Json) -> Provider:
    """By the body, since the id of an inference profile doesn't name its model."""
    if "messages" not in request:
        raise ValueError("the request has a prompt, and no messages")
    if "anthropic_version" in request:
        return _CLAUDE
    return _NOVA if _recognises(request, {}) else _COMPATIBLE


INVOKE = replace(
    _CLAUDE,
    name="invoke",
    matches=lambda path: bool(model_of(path, _INVOKE)) and not invokes_no_chat(path),
    recognises=lambda request, reply: False,
    format_of=_format_of,
)
