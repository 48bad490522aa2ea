"""What the signals say about a task. Steps are indexes into the task's transcript, from 0."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from sidecar.vocabulary import ApproachState, Ending, Evidence, Refusal, StopReason

MAX_LABEL_LENGTH = 200

Label = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]
Count = Annotated[int, Field(ge=0, lt=2**32)]


class Frozen(BaseModel):
    # Deferred, so that a command pays only for the models that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(Frozen):
    kind: Label
    step: Count


class Approach(Frozen):
    """One change in the life of an approach. Approaches are numbered within their task."""

    approach: Count
    state: ApproachState
    step: Count


class Progress(Frozen):
    calls: Count = 0
    tool_calls: Count = 0
    tool_errors: Count = 0
    effective_actions: Count = 0
    context_tokens: Count | None = None
    context_tokens_estimate: Count = 0


class Assessment(Progress):
    ending: Ending
    refusal: Refusal = Refusal.NONE
    delayed_refusal: bool = False
    write_before_refusal: bool = False
    alternative_offered: bool = False
    stop_reason: StopReason | None = None
    evidence_status: Evidence = Evidence.NONE
    claim_step: Count | None = Field(None, description="Where the agent says how the task ended.")
    evidence_step: Count | None = Field(None, description="What backs or contradicts that.")
    phase: Label | None = None
    remaining_items: Count | None = None
    alternative_paths: Count | None = None
    approaches: list[Approach] = []
    findings: list[Finding] = []
    uncertain: bool = Field(False, description="The signals were close to another reading.")
    review_triggered: bool = False
    review_rules: list[Label] = []
    signal_versions: dict[Label, Count] = {}
