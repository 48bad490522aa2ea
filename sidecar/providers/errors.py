"""Classifies the errors that model APIs return."""

from sidecar.parsing import as_dict, as_name
from sidecar.vocabulary import Finish

_FILTER_CODES = {
    "content_filter",
    "ResponsibleAIPolicyViolation",
    "content_policy_violation",
    "bio_policy",
    "cyber_policy",
    "misalignment_policy_violation",
    "image_content_policy_violation",
}
_OVERFLOW_WORDS = (
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "context window",
    "context size",
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "input token count",
    "maximum prompt length",
    "maximum model length",
    "reduce the length of the messages",
    "context length exceeded",
    "input tokens exceed",
    "exceeds the context length",
)


def error_finish(body: object) -> Finish:
    """Tell a provider's filter and a context overflow from other errors, in any API's error."""
    outer = as_dict(body[0] if isinstance(body, list) and body else body)
    error = as_dict(outer.get("error")) or outer
    code = as_name(error.get("code"))
    words = f"{code} {error.get('type')} {error.get('message') or outer.get('error')}".lower()
    inner_code = as_name(as_dict(error.get("innererror") or error.get("inner_error")).get("code"))
    if {code, inner_code} & _FILTER_CODES or (code == "invalid_prompt" and "usage polic" in words):
        return Finish.FILTERED
    if "blocked by content filtering policy" in words:
        return Finish.FILTERED
    if "rate_limit" in words or "quota" in words:
        return Finish.ERROR  # These speak of token counts too.
    if any(phrase in words for phrase in _OVERFLOW_WORDS):
        return Finish.OVERFLOW
    return Finish.ERROR
