"""Takes a reply's words out of the JSON or the ReAct format that they are wrapped in."""

from collections.abc import Iterator

from sidecar.parsing import parse_json
from sidecar.signals.patterns import Pattern
from sidecar.signals.text.prose import EDGE_LENGTH

_MAX_DEPTH = 4
_MAX_VALUES = 60
_OUTCOME_KEYS = ("status", "result", "outcome", "state")
_SUCCESS_KEYS = ("success", "ok", "done", "completed")
_MESSAGE_KEYS = ("message", "reply", "response", "answer", "text", "summary")
_THOUGHT_KEYS = ("thought", "thoughts", "thinking", "reasoning", "scratchpad")
_THOUGHT_LABEL = Pattern(r"(?i)\A\s*thought:")


def unwrapped(reply: str) -> str:
    text = reply.strip()
    if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
        text = text.partition("\n")[2].removesuffix("```").strip()
    if (document := json_object(text)) and (words := words_in(document)):
        return words
    if "Final Answer:" in reply:
        return reply.rpartition("Final Answer:")[2]
    return _THOUGHT_LABEL.replace(reply[:20], "") + reply[20:]


def json_object(text: str) -> dict[str, object]:
    """The object that the whole text is, unless that is a tool call written as text."""
    if not text.startswith("{") or len(text) > 4 * EDGE_LENGTH:
        return {}
    try:
        document: dict[str, object] = parse_json(text)
    except ValueError:
        return {}
    is_call = "name" in document and ("parameters" in document or "arguments" in document)
    return {} if is_call else document


def words_in(document: dict[str, object]) -> str:
    """The sentences among the values. Without any, what its status fields say."""
    if sentences := list(_sentences(document, _MAX_DEPTH))[:_MAX_VALUES]:
        return "\n".join(sentences)
    for key, value in document.items():
        if isinstance(value, bool) and (key.lower() in _SUCCESS_KEYS or key.endswith("ed")):
            return "Done." if value else "That failed."
        if key.lower() in _OUTCOME_KEYS and isinstance(value, str):
            return value.replace("_", " ")
    return "\n".join(value for value in document.values() if isinstance(value, str))


def _sentences(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        is_unspaced_script = not value.isascii() and len(value) > 6
        if value.count(" ") >= 2 or is_unspaced_script or value.endswith((".", "!", "?")):
            yield value
    elif depth and isinstance(value, dict):
        # The message to the user comes first, wherever it stands among the details.
        fields = sorted(list(value.items())[:_MAX_VALUES], key=lambda f: f[0] not in _MESSAGE_KEYS)
        for key, inner in fields:
            if key.lower() not in _THOUGHT_KEYS:
                yield from _sentences(inner, depth - 1)
    elif depth and isinstance(value, list):
        for inner in value[:_MAX_VALUES]:
            yield from _sentences(inner, depth - 1)
