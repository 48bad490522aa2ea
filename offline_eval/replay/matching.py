"""When a recorded result may answer a new call."""

import json
import re
from typing import Any

from sidecar.transcript import ToolCall

NEAR_OVERLAP = 0.8
_PUNCTUATION = ".,;:!?\"'()"


def signature(call: ToolCall) -> str:
    """Equal for calls with the same tool and arguments, in any order of keys."""
    return json.dumps([call.name, call.arguments], sort_keys=True, default=str)


def form_of(call: ToolCall) -> tuple[str, dict[str, tuple[type, str]]]:
    """The tool, and each argument's name, type and, for a code such as `#1042`, its punctuation."""

    def marks(value: object) -> str:
        is_code = isinstance(value, str) and len(value.split()) == 1
        return re.sub(r"[\w.]+", "a", str(value)) if is_code else ""

    return call.name, {key: (type(value), marks(value)) for key, value in call.arguments.items()}


def is_near(call: ToolCall, recorded: ToolCall) -> bool:
    """The same tool and arguments, apart from form and a few words of free text.

    Form is letter case, spacing, empty arguments and how a number is written. Free text has five
    words or more, and must share 80% of them, including every word that isn't purely letters.
    """
    return call.name == recorded.name and _is_alike(call.arguments, recorded.arguments)


def _is_alike(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        one, other = _filled(one), _filled(other)
        return one.keys() == other.keys() and all(_is_alike(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_alike, one, other))
    first, second = _words(one), _words(other)
    if first == second or min(len(first), len(second)) < 5:
        return first == second
    ours, theirs = ({word.strip(_PUNCTUATION) for word in words} for words in (first, second))
    overlap = len(ours & theirs) / len(ours | theirs)
    return overlap >= NEAR_OVERLAP and all(word.isalpha() for word in ours ^ theirs)


def _filled(arguments: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if value not in (None, "", [], {})}


def _words(value: object) -> list[str]:
    text = str(value).strip().casefold()
    whole, point, fraction = text.partition(".")
    if point and whole.lstrip("-").isdigit() and fraction.isdigit():
        text = f"{whole}.{fraction.rstrip('0')}".rstrip(".")
    return text.split()
