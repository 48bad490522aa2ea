"""The keys of a policy file."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from sidecar.inputs.documents import Part, one_of
from sidecar.inputs.words import plain_word
from sidecar.policy.conditions import RuleCondition
from sidecar.policy.engine import RuleAction
from sidecar.policy.notices import GUARD_FAULT, HALTED

MAX_RULES = 1_000


def _text(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        raise ValueError("must be text. Put it in quotes.")
    return str(value).lower() if isinstance(value, bool) else str(value).strip()


def _rule_id(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII) or name in (GUARD_FAULT, HALTED):
        raise ValueError("each rule needs one, of up to 64 letters, digits and dashes")
    return name


def _condition(value: object) -> RuleCondition:
    if not (source := _text(value)):
        raise ValueError("is empty. Give a condition, or leave it out.")
    return RuleCondition(source)


def _tool_names(value: object) -> list[str]:
    listed = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(each, Mapping | list | tuple) for each in listed):
        raise ValueError("must be a tool's name, or a list of them")
    names = re.findall(r"[^,;\s]+", " ".join(str(each) for each in listed if each is not None))
    # Such a name would fit no tool, and so silently turn the rule off.
    if any(re.search(r"[\"'`‘’“”\u200b-\u200f\ufeff\uff01-\uff5e]", name) for name in names):
        raise ValueError("a name holds a quote, or a wide or unseen character. Retype it.")
    if any(name.endswith((".", ":", "()")) for name in names):
        raise ValueError("a name ends in punctuation. Retype it without, or add `*`.")
    return names


def _some_tools(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("is empty. Name a tool, or leave it out for every tool.")
    return names


Text = Annotated[str, BeforeValidator(_text)]
ToolNames = Annotated[tuple[str, ...], BeforeValidator(_tool_names)]
When = Annotated[RuleCondition | None, PlainValidator(_condition)]
OnError = Annotated[RuleAction, one_of(*RuleAction)]


class _PolicyPart(Part):
    @classmethod
    def expand(cls, value: object) -> object:
        """Empty text is no value. But an empty condition is a fault, as it would widen a rule."""
        if not isinstance(value, Mapping):
            return value
        conditions = ("when", "permitted", "prohibited")
        return {
            key: ("" if plain_word(key) in conditions else None) if item in (None, "") else item
            for key, item in value.items()
        }


class RuleSchema(_PolicyPart):
    id: Annotated[Text, AfterValidator(_rule_id)]
    tools: Annotated[ToolNames, AfterValidator(_some_tools)] = ()
    when: When = None
    action: Annotated[RuleAction, one_of(RuleAction.DENY, RuleAction.HOLD)] = RuleAction.DENY
    message: Text = ""
    on_error: OnError | None = None

    @model_validator(mode="after")
    def _selects_calls(self) -> Self:
        if not self.tools and self.when is None:
            raise ValueError('give `when` or `tools`. For every call, write `tools: "*"`.')
        return self


class RequestsSchema(_PolicyPart):
    permitted: When = None
    prohibited: When = None


class PolicySchema(_PolicyPart):
    name: Text = ""
    description: Text = ""
    version: Annotated[int, BeforeValidator(_text), Field(ge=0, lt=10**9)] = 1
    on_error: OnError = RuleAction.DENY
    trusted_tools: ToolNames = ()
    requests: RequestsSchema = Field(default_factory=RequestsSchema)
    rules: list[RuleSchema | None] = Field(max_length=MAX_RULES)
    """None is a dash with nothing after it."""
