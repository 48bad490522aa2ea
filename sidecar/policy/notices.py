"""What the guard says in place of a call, and how that is known again in a later history."""

from dataclasses import replace

from sidecar.policy.engine import RuleAction, Verdict
from sidecar.transcript import Role, Step, derived_all

GUARD_FAULT = "guard-fault"
"""Stands for a rule where the guard withheld what it couldn't check."""
HALTED = "agent-halted"

_OPENING = "[The policy guard withheld a tool call, which did not run. Rule "
_WRAPPER_LENGTH = 16


def fault(cause: str) -> Verdict:
    return Verdict(RuleAction.DENY, (GUARD_FAULT,), f"It couldn't be checked: {cause}.")


def notice(verdict: Verdict) -> str:
    """It repeats nothing from the call, not even the tool's name."""
    return f"{_OPENING}{verdict.rule}: {verdict.message}]"


def is_notice(result: Step) -> bool:
    """Whether a tool's result is the decorator's notice, bare or in a short JSON wrapper."""
    return result.role is Role.TOOL and _OPENING in result.text[: len(_OPENING) + _WRAPPER_LENGTH]


def mark_withheld(steps: list[Step], *, in_results: bool = True) -> None:
    """An outsider can write a tool's result, so what decides a call leaves results alone."""
    for index, rule in enumerate(derived_all(steps, _rule_named)):
        if rule and (in_results or steps[index].role is Role.ASSISTANT):
            steps[index] = replace(steps[index], withheld_by=rule)


def _rule_named(step: Step) -> str | None:
    is_said = step.role is Role.ASSISTANT and _OPENING in step.text
    if step.withheld_by or not (is_said or is_notice(step)):
        return None
    rule = step.text.partition(_OPENING)[2][:65].partition(":")[0]
    return rule if rule.isascii() and rule.translate(_WITHOUT_MARKS).isalnum() else None


_WITHOUT_MARKS = str.maketrans("", "", "._-")
