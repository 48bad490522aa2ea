"""Reads a captured call in its provider's format."""

from datetime import UTC, datetime
from typing import Any

import re2
from pydantic_core import from_json

from sidecar.capture.compression import TooLargeError, decompress
from sidecar.capture.proxy.capture import Capture
from sidecar.events import stable_id
from sidecar.grouping import Call
from sidecar.parsing import (
    MAX_CALL_VALUES,
    MAX_VALUES,
    as_dict,
    check_cost,
    parse_json,
    well_formed,
)
from sidecar.providers import model_in_path, provider_for
from sidecar.providers.base import Provider
from sidecar.providers.errors import error_finish
from sidecar.providers.message_cache import MessageCache, read_whole
from sidecar.providers.sse import read_events
from sidecar.task import Origin
from sidecar.transcript import Role, Step, response_digest
from sidecar.vocabulary import Finish, Via

_TRACEPARENT = re2.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-")
_STREAM_OPENINGS = (b"data:", b"event:", b":")
_MAX_ERROR_BYTES = 1 << 20


def read_call(capture: Capture, max_body_bytes: int, messages: MessageCache | None = None) -> Call:
    """Raises ValueError where the request, or a reply that succeeded, isn't in the format."""
    provider = provider_for(capture.path)
    if provider is None:
        raise ValueError("not a model call")
    body = decompress(b"".join(capture.request), capture.request_encoding, max_body_bytes)
    check_cost(body, MAX_CALL_VALUES)
    labels = {name: well_formed(value) or None for name, value in capture.labels.items()}
    trace = capture.traceparent and _TRACEPARENT.match(well_formed(capture.traceparent))
    provider, request, fields = (messages.read if messages else read_whole)(provider, body)
    request.model = request.model or model_in_path(well_formed(capture.path))
    reply = read_reply(provider, capture, max_body_bytes)
    reply.response = reply.response or response_digest(capture.request_id)
    return Call(
        request=request,
        reply=reply,
        origin=Origin(
            via=Via.PROXY,
            agent=labels.get("agent"),
            category=labels.get("category"),
            release=labels.get("release"),
            subject=labels.get("subject"),
            trace_id=trace[1] if trace else None,
            span_id=trace[2] if trace else None,
        ),
        ended_at=datetime.fromtimestamp(capture.ended_at, UTC),
        conversation=labels.get("conversation"),
        client=stable_id(capture.client, *_end_user(fields)),
        is_retry=capture.is_retry,
        status=capture.status,
        duration_ms=max(0, round((capture.ended_at - capture.started_at) * 1000)),
    )


def _end_user(fields: dict[str, Any]) -> list[object]:
    """A backend has one address and one key, but may say for whom it calls."""
    named = as_dict(fields.get("metadata")).get("user_id")
    return [fields.get("user"), fields.get("safety_identifier"), named]


def read_reply(provider: Provider, capture: Capture, max_body_bytes: int) -> Step:
    if capture.status is None:
        return Step(Role.ASSISTANT, finish=Finish.INTERRUPTED)
    if 300 <= capture.status < 400:
        raise ValueError("a redirect is neither an answer nor a failure")
    try:
        body = decompress(b"".join(capture.reply), capture.reply_encoding, max_body_bytes)
        if capture.status >= 400:
            return Step(Role.ASSISTANT, finish=error_finish(_error_body(body)))
        if provider.framing.content_type in capture.reply_type.lower():
            return provider.read_stream(provider.framing.events(body))
        if body[:100].lstrip().startswith(_STREAM_OPENINGS):
            return provider.read_stream(read_events(body))
        # Gemini streams a list of events.
        check_cost(body, MAX_VALUES if body.startswith(b"[") else MAX_CALL_VALUES)
        if body.startswith(b"[") and not capture.is_complete:
            return provider.read_reply(from_json(body, allow_partial=True))
        return provider.read_reply(parse_json(body))
    except ValueError as error:
        if capture.status >= 400:
            return Step(Role.ASSISTANT, finish=Finish.ERROR)
        if not (capture.is_complete or isinstance(error, TooLargeError)):
            return Step(Role.ASSISTANT, finish=Finish.INTERRUPTED)
        raise


def _error_body(body: bytes) -> object:
    """Gateways also send an error as one event, or as plain text."""
    body = body[:_MAX_ERROR_BYTES]
    try:
        return next(read_events(body), None) or parse_json(body)
    except ValueError:
        return {"message": body.decode(errors="replace")}
