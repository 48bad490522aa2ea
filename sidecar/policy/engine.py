"""A policy, and its verdict on one proposed call."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sidecar.policy.approvals import Approvals
from sidecar.policy.conditions import ConditionError, Facts, RuleCondition
from sidecar.policy.history import History
from sidecar.policy.values import fits
from sidecar.transcript import Step, ToolCall


class RuleAction(StrEnum):
    ALLOW = "allow"
    HOLD = "hold"
    """Forbidden unless a person approves."""
    DENY = "deny"


@dataclass(frozen=True, slots=True)
class PolicyRule:
    id: str
    tools: tuple[str, ...]
    when: RuleCondition | None
    action: RuleAction
    message: str
    on_error: RuleAction


@dataclass(frozen=True, slots=True)
class Verdict:
    action: RuleAction = RuleAction.ALLOW
    rules: tuple[str, ...] = ()
    """The rules that forbid the call, the deciding one first."""
    message: str = ""
    errors: tuple[str, ...] = ()
    """Those of `rules` that apply only because their condition couldn't be evaluated."""
    approvals: tuple[str, ...] = ()
    """The ids of the approvals that the call used up."""

    @property
    def allowed(self) -> bool:
        return self.action is RuleAction.ALLOW

    @property
    def rule(self) -> str:
        return self.rules[0] if self.rules else ""


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    rules: tuple[PolicyRule, ...]
    version: int = 1
    description: str = ""
    trusted_tools: tuple[str, ...] = ()
    permitted: RuleCondition | None = None
    prohibited: RuleCondition | None = None

    def check(
        self,
        call: ToolCall,
        history: History | Sequence[Step] = (),
        *,
        approvals: Approvals | None = None,
        now: datetime | None = None,
        alongside: Sequence[ToolCall] = (),
        agent: str | None = None,
    ) -> Verdict:
        """Decide a call, and spend its approvals if it is allowed. No clock is read but `now`.

        `alongside` are calls that were let through and have no result yet. They count in totals.
        """
        history = history if isinstance(history, History) else History(history)
        trusted = self.trusted_tools
        facts = Facts(
            call, history, alongside=alongside, now=now, agent=agent, trusted_tools=trusted
        )
        try:
            against = [found for rule in self.rules if (found := _apply(rule, call, facts))]
        finally:
            facts.forget()
        if not against:
            return Verdict()
        against.sort(key=lambda each: (each.action is RuleAction.HOLD, bool(each.errors)))
        rules = tuple(each.rule for each in against)
        is_held = against[0].action is RuleAction.HOLD
        if is_held and approvals and (spent := approvals.spend(rules, call, now)):
            return Verdict(approvals=spent)
        errors = tuple(rule for each in against for rule in each.errors)
        return Verdict(against[0].action, rules, against[0].message, errors)

    def permits_request(self, history: History, agent: str | None = None) -> bool | None:
        """What the policy says of the user's latest request, if anything."""
        facts = Facts(ToolCall(""), history, agent=agent)
        try:
            if self.prohibited and self.prohibited.holds(facts):
                return False
            return True if self.permitted and self.permitted.holds(facts) else None
        except ConditionError:
            return None
        finally:
            facts.forget()


def _apply(rule: PolicyRule, call: ToolCall, facts: Facts) -> Verdict | None:
    if rule.tools and not any(fits(call.name, pattern) for pattern in rule.tools):
        return None
    try:
        if rule.when and not rule.when.holds(facts):
            return None
    except ConditionError as error:
        if rule.on_error is RuleAction.ALLOW:
            return None
        return Verdict(rule.on_error, (rule.id,), f"The rule has no answer: {error}.", (rule.id,))
    return Verdict(rule.action, (rule.id,), rule.message)
