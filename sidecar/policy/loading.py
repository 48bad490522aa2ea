"""Reads a policy from a mapping or a file, and says where a fault is."""

from pathlib import Path

from sidecar.errors import InputError
from sidecar.inputs.documents import Document, read_document
from sidecar.inputs.words import suggest
from sidecar.policy.engine import Policy, PolicyRule, RuleAction
from sidecar.policy.schemas import PolicySchema, RuleSchema

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000

_SHIPPED = Path(__file__).with_name("shipped")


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
    path = policy_path(name_or_path)
    return read_policy(read_document(path, MAX_BYTES, MAX_VALUES), path.stem)


def policy_from(mapping: object, name: str = "policy") -> Policy:
    return read_policy(Document(value=mapping), name)


def read_policy(document: Document, name: str) -> Policy:
    """Check and compile a policy. Raises InputError."""
    written = document.read_as(PolicySchema)
    rules: dict[str, PolicyRule] = {}
    for index, rule in enumerate(written.rules):
        if rule is None:
            continue
        if rule.id in rules:
            raise document.fault(f"{rule.id} is used twice. Rename one.", "rules", index, "id")
        rules[rule.id] = _rule(rule, written.on_error)
    return Policy(
        name=written.name or name,
        rules=tuple(rules.values()),
        version=written.version,
        description=written.description,
        trusted_tools=written.trusted_tools,
        permitted=written.requests.permitted,
        prohibited=written.requests.prohibited,
    )


def _rule(rule: RuleSchema, on_error: RuleAction) -> PolicyRule:
    is_held = rule.action is RuleAction.HOLD
    plain = "It needs a person's approval." if is_held else "The policy forbids it."
    message = " ".join(rule.message.split()) or plain
    return PolicyRule(
        rule.id, rule.tools, rule.when, rule.action, message, rule.on_error or on_error
    )
