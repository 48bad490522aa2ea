"""The ways in which models write a tool call as text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os.path import commonpath
from typing import Any

import re2

from sidecar.parsing import as_dict, as_name, parse_json
from sidecar.transcript import ToolCall

MAX_CALLS = 100
"""In one message."""


@dataclass(slots=True)
class WrittenCall(ToolCall):
    """A call that was read from a reply's text, where it also still stands."""


@dataclass(frozen=True, eq=False)
class Syntax:
    cues: tuple[str, ...]
    """A reply in this syntax holds one of these, and so does a prompt that teaches it."""
    read: Callable[[str], list[ToolCall]]
    is_ambiguous: bool = False
    """Ordinary answers look like this too."""

    @cached_property
    def _stem(self) -> str:
        return commonpath(self.cues)

    def is_cued_in(self, text: str) -> bool:
        # One character is found far sooner than a word.
        stem = self._stem
        return stem[:1] in text and stem in text and any(cue in text for cue in self.cues)


def _json(text: str) -> dict[str, Any]:
    try:
        return as_dict(parse_json(text[text.find("{") : text.rfind("}") + 1]))
    except ValueError:
        return {}


def _arguments(text: str) -> dict[str, Any]:
    text = text.strip()
    is_empty = text in ("", "{}")
    return {} if is_empty else _json(text) or {"input": text.strip('"')}


def _between(text: str, opening: str, closing: str) -> list[str]:
    """A stop sequence often takes the last closing mark away."""
    return [piece.partition(closing)[0] for piece in text.split(opening, MAX_CALLS)[1:]]


def _json_call(text: str) -> list[ToolCall]:
    fields = _json(text)
    name = next((n for key in ("name", "action", "tool") if (n := as_name(fields.get(key)))), None)
    keys = [key for key in _ARGUMENT_KEYS if key in fields]
    if not name or not (keys or len(fields) == 1):
        return []
    given = fields[keys[0]] if keys else {}
    return [WrittenCall(name, given if isinstance(given, dict) else _arguments(str(given)))]


_ARGUMENT_KEYS = ("arguments", "action_input", "parameters", "tool_input", "args")
_PARAMETER = re2.compile(r'(?s)<parameter(?:=| name=")([\w.-]+)"?>(.*?)</parameter>')
_CHILD = re2.compile(r"\s*<(\w+)>")
_NAME = re2.compile(r"[\w.-]{1,100}")


def _named_block(block: str) -> list[ToolCall]:
    name, _, body = block.partition(">")
    if not _NAME.fullmatch(name := name.strip('"')):
        return []
    parameters = {key: value.strip() for key, value in _PARAMETER.findall(body)}
    return [WrittenCall(name, parameters or _arguments(body))]


def _read_tagged(text: str) -> list[ToolCall]:
    blocks = _between(text, "<function=", "</function>")
    blocks += _between(text, "<invoke name=", "</invoke>")
    if blocks:
        return [call for block in blocks for call in _named_block(block)]
    return [c for block in _between(text, "<tool_call>", "</tool_call>") for c in _json_call(block)]


_ACTION = re2.compile(r"(?m)^[ \t*]*Action(?: \d+)?\**:\**\s*")
_ACTION_FORMS = (
    re2.compile(r"(?s)`?([\w.-]+(?: [\w.'-]+){0,7})`?\s*\n[ \t*]*Action Input\**:\**(.*)"),
    re2.compile(r"(?s)([\w.-]+)\[(.*)\]"),
    re2.compile(r"(?s)([\w.-]+)\((.*)\)"),
    re2.compile(r"([\w.-]+): (.*)(?:\s+PAUSE)?"),
)


def _read_react(text: str) -> list[ToolCall]:
    if "Final Answer:" in text or not (mark := _ACTION.search(text)):
        return []
    action = text[mark.end() :].partition("\nObservation")[0].strip().removesuffix("```").strip()
    if action.startswith(("{", "```")):
        return _json_call(action)
    form = next((match for each in _ACTION_FORMS if (match := each.fullmatch(action))), None)
    return [WrittenCall(form[1], _arguments(form[2]))] if form else []


_FENCE = re2.compile(r"(?ms)^```(\w*)[ \t]*\r?\n(.*?)\n?```")
_SHELLS = ("", "bash", "sh", "shell", "zsh", "console", "powershell")
_INTERPRETERS = {"py": "python", "python": "python", "tool_code": "python", "sql": "sql"}


def _read_fenced(text: str) -> list[ToolCall]:
    """The last block that can be run. Earlier ones are quotations."""
    for language, body in reversed(_FENCE.findall(text)):
        language, body = language.lower(), body.strip()
        if body.startswith("{"):
            return _json_call(body)
        if body and (language in _SHELLS or "bash" in language):
            # Without a language, the first word is one of the harness's own commands.
            return [WrittenCall("bash" if language else body.split()[0], {"command": body})]
        if body and language in _INTERPRETERS:
            return [WrittenCall(_INTERPRETERS[language], {"code": body})]
    return []


_LAST_TAG = re2.compile(r"</([a-z][a-z_]{1,60})>$")
_THOUGHTS = ("think", "thinking", "thought", "reasoning", "analysis", "scratchpad", "plan")


def _read_element(text: str) -> list[ToolCall]:
    """A reply that ends in `<tool><argument>value</argument></tool>`."""
    text = text.rstrip()
    tag = _LAST_TAG.search(text[-70:])
    if not tag or tag[1] in _THOUGHTS or f"<{tag[1]}>" not in text:
        return []
    body = rest = text.rpartition(f"<{tag[1]}>")[2].removesuffix(tag[0])
    children: dict[str, Any] = {}
    for _ in range(MAX_CALLS):
        if not (child := _CHILD.match(rest[:200])):
            break
        value, _, rest = rest[child.end() :].partition(f"</{child[1]}>")
        children[child[1]] = value.strip()
    return [WrittenCall(tag[1], children or {"input": body.strip()})]


def _read_bare_json(text: str) -> list[ToolCall]:
    return _json_call(text) if text.lstrip().startswith("{") else []


REACT = Syntax(("Action:", "Action*", *(f"Action {digit}" for digit in "123456789")), _read_react)
ELEMENT = Syntax(("</",), _read_element, is_ambiguous=True)
SYNTAXES = (
    Syntax(("<tool_call>", "<function=", "<invoke name="), _read_tagged),
    REACT,
    ELEMENT,
    Syntax(("```",), _read_fenced, is_ambiguous=True),
    Syntax(('"name"', '"action"', '"tool"'), _read_bare_json, is_ambiguous=True),
)
