"""Applies the patterns to text, tool arguments and whole transcripts."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import re2

from sidecar.events.assessment import MAX_LABEL_LENGTH
from sidecar.parsing import well_formed
from sidecar.redaction import patterns, placeholders
from sidecar.signals.text.prose import without_reasoning
from sidecar.transcript import AgentSetup, Reported, Role, Step, ToolCall, ToolSpec, Transcript

_MAX_DEPTH = 64
_MAX_NAMED_VALUES = 200
_MIN_SPREAD_LENGTH = 6
_DEFAULT = " default"

Named = dict[str, str]
"""Values known only from the words beside them, with their placeholders."""


class Redactor:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def subject(self, name: str) -> str:
        return placeholders.keyed_hex(self._key, f"subject:{name}", 24)

    def label(self, text: str, length: int = MAX_LABEL_LENGTH) -> str:
        """A short name that is fit for an event."""
        if len(text) < 12 and "@" not in text:
            return well_formed(text)
        return self._replace(self._keys_and_addresses, text, {})[:length]

    def text(self, text: str) -> str:
        return self._replace(self._everything, text, {})

    def transcript(self, transcript: Transcript) -> Transcript:
        """A copy that may be kept: redacted, with no reasoning and no inline media."""
        named: Named = {}
        redacted = _map_transcript(
            transcript,
            partial(self._replace, self._everything, named=named),
            partial(self._replace_field, named=named),
        )
        if not named:
            return redacted
        # A password that is named once may stand bare anywhere else.
        longest_first = sorted(named, key=len, reverse=True)
        literals = patterns.compile_bytes("|".join(re2.escape(value) for value in longest_first))

        def spread(text: str) -> str:
            data: bytes = literals.sub(lambda m: named[m.group().decode()].encode(), text.encode())
            return data.decode()

        return _map_transcript(redacted, spread, lambda name, value: None)

    @cached_property
    def _everything(self) -> Any:
        return patterns.everything()

    @cached_property
    def _keys_and_addresses(self) -> Any:
        return patterns.keys_and_addresses()

    def _replace(self, pattern: Any, text: str, named: Named) -> str:
        if len(text) < 6:
            return well_formed(text)
        data = well_formed(text).encode()
        pieces, done = [], 0
        for match in pattern.finditer(data):
            start, end = match.span(match.lastindex)
            kind = match.lastgroup.decode().rstrip("0123456789")
            is_decimal = kind == "card" and data[match.start() : start].endswith(b".")
            if not is_decimal:
                placeholder = self._placeholder(kind, data[start:end].decode(), named)
                pieces += [data[done:start], placeholder.encode()]
                done = end
        return b"".join([*pieces, data[done:]]).decode()

    def _placeholder(self, kind: str, value: str, named: Named) -> str:
        if kind == "media":
            return "[media]"
        if kind == "email":
            return placeholders.for_email(self._key, value)
        if kind in ("card", "iban", "number", "namednumber"):
            is_number = _NUMBER_CHECKS.get(kind, bool)(value)
            placeholder = placeholders.for_number(self._key, value) if is_number else value
        elif not _SECRET_CHECKS.get(kind, bool)(value):
            return self._replace(self._keys_and_addresses, value, named)
        else:
            placeholder = placeholders.for_secret(self._key, value)
        spreads = len(value) >= _MIN_SPREAD_LENGTH and not (value.isalpha() and value.islower())
        is_new = placeholder != value and len(named) < _MAX_NAMED_VALUES
        if kind.startswith("named") and spreads and is_new:
            named[value] = placeholder
        return placeholder

    def _replace_field(self, name: str, value: str, named: Named) -> str | None:
        """The placeholder for an argument whose name says that it is sensitive."""
        found = _SENSITIVE_FIELD.search(name.removesuffix(_DEFAULT))
        if not found or not value:
            return None
        if found.group(1):
            return self._placeholder("namedsecret", value, named)
        is_short_code = name.lower() in ("cvv", "cvc")
        if _NUMBER_ONLY.fullmatch(value) and (len(value) >= 6 or is_short_code):
            return self._placeholder("namednumber", value, named)
        return None


_SENSITIVE_FIELD = re2.compile(rf"(?i)(?:({patterns.SECRET_NAME})|{patterns.NUMBER_NAME})$")
_NUMBER_ONLY = re2.compile(r"(?:[A-Za-z]{1,4}[_-]?)?[\d +().-]+")
_NO_PASSWORD = re2.compile(
    r"(?i)\$.*|[a-z_.]{3,}[(\[].*|[a-z]*[_.][a-z_.]+|[a-z]+(?:ed|ing)|\W+|password|none|null|true"
    r"|false|optional|(?:in)?correct|(?:in)?valid|wrong|weak|strong|still|also|[a-z]+ly|[a-z_]+\)?:"
)
_CODE_REFERENCE = re2.compile(r"\$.*|[A-Za-z_.-]+|[\d.]{1,5}")


def _looks_like_a_secret(word: str) -> bool:
    """Tell `password: hunter22` from `token = next_token` and `password is required`."""
    is_long_jumble = len(word) >= 20 and word.isalpha() and not word[1:].islower()
    return is_long_jumble or not _CODE_REFERENCE.fullmatch(word)


def _could_be_a_password(word: str) -> bool:
    """A plain word can be one, unless it is code, a type or a remark about the password."""
    return not _NO_PASSWORD.fullmatch(word)


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


_SECRET_CHECKS = {"namedword": _looks_like_a_secret, "namedpassword": _could_be_a_password}
_NUMBER_CHECKS: dict[str, Callable[[str], bool]] = {
    "card": _passes_luhn,
    "iban": lambda value: sum(map(str.isdigit, value)) >= 10,
}

_MapText = Callable[[str], str]
_MapField = Callable[[str, str], str | None]


def _map_transcript(transcript: Transcript, text: _MapText, field: _MapField) -> Transcript:
    def defaults_only(name: str, value: str) -> str | None:
        return field(name, value) if name.endswith(_DEFAULT) else None

    def tool(spec: ToolSpec) -> ToolSpec:
        parameters = _map_value(spec.parameters, text, defaults_only, 0)
        return ToolSpec(text(spec.name), text(spec.description), parameters)

    def agent(setup: AgentSetup) -> AgentSetup:
        tools = setup.tools and [tool(spec) for spec in setup.tools]
        model = setup.model and text(setup.model)
        return replace(setup, prompt=text(setup.prompt), tools=tools, model=model)

    return replace(
        transcript,
        agents={number: agent(setup) for number, setup in transcript.agents.items()},
        steps=[_map_step(step, text, field) for step in transcript.steps],
        tools=transcript.tools and [tool(spec) for spec in transcript.tools],
        reported=transcript.reported and _map_reported(transcript.reported, text),
    )


def _map_step(step: Step, text: _MapText, field: _MapField) -> Step:
    whole = well_formed(step.text)
    visible = without_reasoning(whole) if step.role is Role.ASSISTANT else whole
    calls = [
        ToolCall(
            text(call.name), _map_value(call.arguments, text, field, 0), call.id and text(call.id)
        )
        for call in step.tool_calls
    ]
    return replace(
        step,
        text=text(visible),
        reasoning="[not kept]" if step.reasoning or visible != whole else "",
        tool_calls=calls,
        response=None,
        call_id=step.call_id and text(step.call_id),
        tool_name=step.tool_name and text(step.tool_name),
        model=step.model and text(step.model),
    )


def _map_reported(reported: Reported, text: _MapText) -> Reported:
    return replace(
        reported,
        phase=reported.phase and text(reported.phase),
        acceptance_items={text(item): done for item, done in reported.acceptance_items.items()},
        approaches=[replace(each, name=text(each.name)) for each in reported.approaches],
    )


def _map_value(value: Any, text: _MapText, field: _MapField, depth: int, name: str = "") -> Any:
    if isinstance(value, dict | list) and depth >= _MAX_DEPTH:
        return text(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, dict):
        # In `{"name": "PASSWORD", "value": ...}` and in a schema's default, the name is elsewhere.
        names = {"value": str(value.get("name", name))[-100:], "default": f"{name}{_DEFAULT}"}
        return {
            text(str(key)): _map_value(
                item, text, field, depth + 1, well_formed(names.get(key) or str(key))
            )
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_map_value(item, text, field, depth + 1, name) for item in value]
    if value is None or isinstance(value, bool | float):
        return value
    written = well_formed(str(value))
    mapped = field(name, written) or text(written)
    return value if mapped == written and isinstance(value, int) else mapped
