"""Whether a span failed, and in what words."""

from sidecar.capture.otlp.wire import Attributes, Span

_PAUSES = (
    *("GraphInterrupt", "NodeInterrupt", "InterruptException"),
    *("ApprovalRequired", "CallDeferred", "HumanFeedbackPending"),
)
_CONTROL_FLOW = (*_PAUSES, "ParentCommand", "GraphBubbleUp", "GeneratorExit")
"""Frameworks raise these to wait for a person, to hand over, or to close a stream."""


def has_failed(span: Span) -> bool:
    """An exception event counts whatever the status: many instrumentors set OK all the same."""
    attributes = span.attributes
    is_flagged = attributes.get("error.type") or attributes.get("gen_ai.tool.status") == "error"
    if not (span.error is not None or is_flagged or (span.events and _exception(span))):
        return False
    return not _exception_name(span).endswith(_CONTROL_FLOW)


def is_paused(span: Span) -> bool:
    """It stopped to wait for approval, and another span will do its work."""
    return _exception_name(span).endswith(_PAUSES)


def error_words(span: Span) -> str:
    raised = _exception(span)
    kind = span.attributes.get("error.type") or raised.get("exception.type")
    return ": ".join(
        str(each) for each in (kind, span.error or raised.get("exception.message")) if each
    )


def _exception(span: Span) -> Attributes:
    return next((fields for name, fields in reversed(span.events) if name == "exception"), {})


def _exception_name(span: Span) -> str:
    """Without an event, a status message opens with it: `errors.GraphInterrupt: ...`."""
    return error_words(span)[:200].partition(":")[0].partition("(")[0]
