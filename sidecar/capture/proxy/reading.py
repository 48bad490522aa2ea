"""Reads a captured call in its provider's format."""

from datetime import UTC, datetime

import re2

from sidecar.capture.compression import decompress
from sidecar.capture.live import Call
from sidecar.capture.providers import provider_for
from sidecar.capture.providers.base import Provider, error_finish
from sidecar.capture.providers.sse import event_data
from sidecar.capture.proxy.capture import Capture
from sidecar.parsing import parse_json, well_formed
from sidecar.task import Origin
from sidecar.transcript import Role, Step
from sidecar.vocabulary import Finish, Via

_TRACEPARENT = re2.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-")


def read_call(capture: Capture, max_body_bytes: int) -> Call:
    """Raises ValueError where the request, or a reply that succeeded, isn't in the format."""
    provider = provider_for(capture.path)
    if provider is None:
        raise ValueError("not a model call")
    body = decompress(b"".join(capture.request), capture.request_encoding, max_body_bytes)
    labels = {name: well_formed(value) or None for name, value in capture.labels.items()}
    trace = capture.traceparent and _TRACEPARENT.match(well_formed(capture.traceparent))
    return Call(
        request=provider.read_request(parse_json(body)),
        reply=_read_reply(provider, capture, max_body_bytes),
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
        client=capture.client,
        is_retry=capture.is_retry,
        status=capture.status,
        duration_ms=max(0, round((capture.ended_at - capture.started_at) * 1000)),
    )


def _read_reply(provider: Provider, capture: Capture, max_body_bytes: int) -> Step:
    if capture.status is None:
        return Step(Role.ASSISTANT, finish=Finish.INTERRUPTED)
    if 300 <= capture.status < 400:
        raise ValueError("a redirect is neither an answer nor a failure")
    try:
        body = decompress(b"".join(capture.reply), capture.reply_encoding, max_body_bytes)
        if capture.status >= 400:
            return Step(Role.ASSISTANT, finish=error_finish(parse_json(body)))
        if "event-stream" in capture.reply_type or body.lstrip()[:5] in (b"data:", b"event"):
            return provider.read_stream(event_data(body))
        return provider.read_reply(parse_json(body))
    except ValueError:
        if capture.status >= 400:
            return Step(Role.ASSISTANT, finish=Finish.ERROR)
        if not capture.is_complete:
            return Step(Role.ASSISTANT, finish=Finish.INTERRUPTED)
        raise
