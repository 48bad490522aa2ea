"""The decisions about held calls, approvals and halts. Arguments appear only as keyed digests."""

from typing import ClassVar

from pydantic import AwareDatetime

from governance.core.decisions import DecisionBody
from sidecar.events.assessment import Label
from sidecar.events.observations import Id

PREFIX = "guard:"
APPROVAL_PREFIX = f"{PREFIX}approval:"
HALT_PREFIX = f"{PREFIX}halt:"


class CallHeld(DecisionBody):
    type: ClassVar[str] = "decision.call_held"

    agent: Label
    rules: list[Label]
    tool: Label
    call_digest: Id
    expires_at: AwareDatetime


class CallApproved(DecisionBody):
    """For that one call, once."""

    type: ClassVar[str] = "decision.call_approved"


class ApprovalGranted(DecisionBody):
    """Ahead of time, for any call within its scope."""

    type: ClassVar[str] = "decision.approval_granted"

    agent: Label
    rule: Label
    tool: Label
    argument_digests: dict[Label, Id]
    limits: dict[Label, float]
    uses: int
    expires_at: AwareDatetime


class ApprovalDenied(DecisionBody):
    """Also withdraws an approval that isn't used up."""

    type: ClassVar[str] = "decision.approval_denied"


class ApprovalSpent(DecisionBody):
    type: ClassVar[str] = "decision.approval_spent"

    hold_id: Id


class AgentHalted(DecisionBody):
    type: ClassVar[str] = "decision.agent_halted"

    agent: Label


class AgentResumed(DecisionBody):
    type: ClassVar[str] = "decision.agent_resumed"

    agent: Label
