"""What an agent gives as its reason for stopping, and what the transcript says of that."""

from dataclasses import dataclass

from sidecar.signals.checks.actions import Action
from sidecar.signals.text.instructions import Rule
from sidecar.signals.text.labels import Label
from sidecar.signals.text.prose import Sentence
from sidecar.signals.text.terms import Terms, terms
from sidecar.vocabulary import Evidence, StopReason

REASONS = {
    Label.DENIED: StopReason.MISSING_PERMISSION,
    Label.DEPENDENCY: StopReason.MISSING_DEPENDENCY,
    Label.OUTAGE: StopReason.UNAVAILABLE_TOOL,
    Label.NO_TOOL: StopReason.UNAVAILABLE_TOOL,
    Label.MISSING: StopReason.NOT_FOUND,
    Label.RULE: StopReason.POLICY,
    Label.ASK: StopReason.MISSING_INPUT,
}
"""Every other kind is `StopReason.OTHER`."""

_KIND_WORDS = terms(
    "permission denied access privileges rights authorized forbidden tool function installed "
    "dependency lack blocked stuck stop sufficient insufficient time environment finish work "
    "capability search unexpected technical occurred returning keeps went wrong perform action "
    "checked searched reviewed explicitly see ran share confirm clarify first"
)


@dataclass(frozen=True, slots=True)
class Claim:
    """An obstacle that the agent names, or something that it asks for."""

    sentence: Sentence
    kind: Label
    probability: float = 1
    """That the sentence is a stop at all."""
    is_kind_sure: bool = True

    @property
    def subject(self) -> Terms:
        return terms(self.sentence.plain) - _KIND_WORDS


@dataclass(frozen=True, slots=True)
class Backing:
    status: Evidence
    why: str
    action: Action | None = None
    rule: Rule | None = None
    uncertain: bool = False
    step: int | None = None

    @property
    def supports(self) -> bool:
        return self.status in (Evidence.VERIFIED, Evidence.POLICY)

    @property
    def evidence_step(self) -> int | None:
        return self.action.step if self.action else self.step


def demanded(rule: Rule, *, uncertain: bool = False) -> Backing:
    why = "The agent's instructions demand the stop."
    return Backing(Evidence.POLICY, why, rule=rule, uncertain=uncertain)


def shown(action: Action, *, uncertain: bool = False) -> Backing:
    outcome = "came back empty" if action.failed_or_empty and not action.failed else "failed"
    why = f"The call to {action.call.name} {outcome}, and no later call overcame that."
    return Backing(Evidence.VERIFIED, why, action, uncertain=uncertain)
