"""Reads a policy from a mapping or a file, and says where a fault is."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sidecar.errors import InputError
from sidecar.inputs.places import Place, line_of
from sidecar.inputs.words import plain_word, suggest
from sidecar.policy.conditions import RuleCondition
from sidecar.policy.engine import Action, Policy, Rule
from sidecar.policy.notices import GUARD_FAULT, HALTED

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_RULES = 1_000

_SHIPPED = Path(__file__).with_name("shipped")
_POLICY_KEYS = ("name", "description", "version", "on_error", "trusted_tools", "requests", "rules")
_RULE_KEYS = ("id", "tools", "when", "action", "message", "on_error")
_RULE_ID = re.compile(r"\w[\w.-]{0,63}", re.ASCII)


class PolicyError(InputError):
    """`place` leads to the fault from the top of the policy, by keys and indexes."""

    def __init__(self, cause: str, place: Place = ()) -> None:
        super().__init__(cause)
        self.place = place


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def policy_path(name_or_path: str | Path) -> Path:
    shipped, name = shipped_policies(), str(name_or_path).strip().lower().replace("_", "-")
    if name in shipped:
        return shipped[name]
    path = Path(name_or_path).expanduser()
    if path.suffix or len(path.parts) > 1 or (len(name) < 200 and path.exists()):
        return path
    raise InputError(
        f"{name_or_path} is neither a shipped policy nor a file. {suggest(name, shipped)}"
    )


def load_policy(name_or_path: str | Path) -> Policy:
    """A shipped policy by its name, or a YAML file. Raises InputError."""
    from sidecar.inputs.yaml_file import read_yaml

    path = policy_path(name_or_path)
    value, lines = read_yaml(path, MAX_BYTES, MAX_VALUES)
    try:
        return policy_from(value, path.stem)
    except PolicyError as error:
        raise InputError(error.cause, path, line_of(error.place, lines)) from None


def policy_from(mapping: object, name: str = "policy") -> Policy:
    """Check and compile a policy. Raises PolicyError."""
    top = _PolicyPart(mapping, (), _POLICY_KEYS, "a policy")
    listed = top.value("rules")
    if not isinstance(listed, list | tuple):
        raise top.fault("rules", "must be a list, with a dash before each rule's `id:`")
    if len(listed) > MAX_RULES:
        raise top.fault("rules", f"are more than {MAX_RULES:,}")
    on_error = top.action("on_error", Action.DENY, tuple(Action))
    rules: dict[str, Rule] = {}
    for index, value in enumerate(listed):
        if not _is_blank(value):
            part = _PolicyPart(value, top.place_of("rules", index), _RULE_KEYS, "a rule")
            rule = _rule(part, on_error)
            if rules.setdefault(rule.id, rule) is not rule:
                raise part.fault("id", f"{rule.id} is used twice. Rename one.")
    version = top.text("version") or "1"
    if not re.fullmatch(r"[0-9]{1,9}", version):
        raise top.fault("version", "must be a whole number, such as 3")
    kinds = ("permitted", "prohibited")
    requests = _PolicyPart(top.value("requests") or {}, top.place_of("requests"), kinds, "requests")
    return Policy(
        name=top.text("name") or name,
        rules=tuple(rules.values()),
        version=int(version),
        description=top.text("description"),
        trusted_tools=top.names("trusted_tools"),
        permitted=requests.condition("permitted"),
        prohibited=requests.condition("prohibited"),
    )


def _rule(part: "_PolicyPart", on_error: Action) -> Rule:
    name = part.text("id")
    if not _RULE_ID.fullmatch(name) or name in (GUARD_FAULT, HALTED):
        raise part.fault("id", "each rule needs one, of up to 64 letters, digits and dashes")
    tools, when = part.names("tools"), part.condition("when")
    if not tools and when is None:
        raise part.fault("when", 'give this or `tools`. For every call, write `tools: "*"`.')
    action = part.action("action", Action.DENY, (Action.DENY, Action.HOLD))
    plain = "It needs a person's approval." if action is Action.HOLD else "The policy forbids it."
    message = " ".join(part.text("message").split()) or plain
    return Rule(
        name, tools, when, action, message, part.action("on_error", on_error, tuple(Action))
    )


class _PolicyPart:
    """A mapping in a policy. Its keys may be in any letter case."""

    def __init__(self, value: object, place: Place, known: Sequence[str], what: str) -> None:
        if not isinstance(value, Mapping):
            raise PolicyError(
                f"{what} must be a mapping, with keys among {', '.join(known)}", place
            )
        self._mapping = value
        self._place = place
        self._keys: dict[str, Any] = {}
        for key in value:
            plain = plain_word(key)
            if plain not in known:
                raise PolicyError(f"unknown key {key}. {suggest(plain, known)}", (*place, key))
            if self._keys.setdefault(plain, key) != key:
                raise PolicyError(f"{key} is given twice. Keep one.", (*place, key))

    def place_of(self, key: str, *below: int) -> Place:
        return (*self._place, self._keys.get(key, key), *below)

    def fault(self, key: str, cause: str) -> PolicyError:
        return PolicyError(f"{key}: {cause}", self.place_of(key))

    def value(self, key: str) -> Any:
        value = self._mapping.get(self._keys.get(key))
        return None if _is_blank(value) else value

    def text(self, key: str) -> str:
        value = self.value(key)
        if isinstance(value, Mapping | list | tuple):
            raise self.fault(key, "must be text. Put it in quotes.")
        if isinstance(value, bool):
            return str(value).lower()
        return "" if value is None else str(value).strip()

    def names(self, key: str) -> tuple[str, ...]:
        value = self.value(key)
        if value is None:
            return ()
        listed = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(each, Mapping | list | tuple) for each in listed):
            raise self.fault(key, "must be a tool's name, or a list of them")
        written = " ".join(str(each) for each in listed if each is not None)
        names = tuple(re.findall(r"[^,;\s]+", written))
        # Such a name would fit no tool, and so turn the rule off without a word.
        if any(re.search(r"[\"'`‘’“”\u200b-\u200f\ufeff\uff01-\uff5e]", name) for name in names):
            raise self.fault(key, "a name holds a quote, or a wide or unseen character. Retype it.")
        if any(name.endswith((".", ":", "()")) for name in names):
            raise self.fault(key, "a name ends in punctuation. Retype it without, or add `*`.")
        if not names and key == "tools":
            raise self.fault(key, "is empty. Name a tool, or leave it out for every tool.")
        return names

    def action(self, key: str, default: Action, choices: Sequence[Action]) -> Action:
        word = self.text(key).lower() or default
        if word not in choices:
            raise self.fault(key, f"{word} isn't known. {suggest(word, choices)}")
        return Action(word)

    def condition(self, key: str) -> RuleCondition | None:
        if not (source := self.text(key)):
            if key in self._keys:
                raise self.fault(key, "is empty. Give a condition, or leave it out.")
            return None
        try:
            return RuleCondition(source)
        except ValueError as error:
            raise self.fault(key, str(error)) from None


def _is_blank(value: object) -> bool:
    return value is None or value == ""
