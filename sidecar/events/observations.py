"""The bodies of the events that producers append to the spool. None holds free text."""

from typing import Annotated, ClassVar, Literal

from pydantic import AwareDatetime, Field

from sidecar.events.assessment import Assessment, Count, Finding, Frozen, Label, Progress
from sidecar.vocabulary import Ending, Evidence, Finish, Outcome, Risk, TaskKind, Via

MAX_SOURCE_LENGTH = 4096
LOST_ENDING = "capture_gap"
"""Among the `signal_versions` of a task that is `unknown` because its end may have been lost."""

Id = Annotated[str, Field(min_length=1, max_length=64)]
Share = Annotated[float, Field(ge=0, le=1)]


class Body(Frozen):
    """An event's body. Raise `version` when a field changes its meaning or goes."""

    type: ClassVar[str]
    version: ClassVar[int] = 1


class TaskLabels(Frozen):
    task_id: Id
    conversation_id: Id
    agent: Label
    category: Label | None = None
    kind: TaskKind = TaskKind.MAIN
    parent_task_id: Id | None = None
    release: Label | None = None
    model: Label | None = None
    requested_model: Label | None = None
    subject: Id | None = Field(None, description="A keyed hash of whose data this is.")
    via: Via


class ModelCall(TaskLabels, Body):
    """One model request and its reply."""

    type = "model_call"

    step: Count
    finish: Finish | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    status: Count | None = Field(None, description="The upstream's HTTP status.")
    duration_ms: Count | None = None
    awaits: Id | None = Field(None, description="Names the tool request that this reply makes.")
    progress: Progress | None = Field(None, description="The task so far, beside `awaits`.")
    continues: Id | None = Field(
        None, description="The `awaits` that this call answers, where its task wasn't found again."
    )
    response_key: Id | None = Field(None, description="A keyed hash of the provider's response id.")
    conversation_key: Id | None = Field(
        None, description="And of a log's name for the conversation."
    )
    repeats: list[Id] | None = Field(
        None, description="Beside `continues`, the earlier ones in its history, the latest first."
    )


class CaptureGap(Body):
    """Calls may have gone unrecorded between `since` and the event's time."""

    type = "capture_gap"

    via: Via
    agent: Label | None = Field(description="Null for any agent.")
    reason: Label = Field(description="A counter of losses, or `restart`.")
    since: AwareDatetime


class ToolResult(Body):
    """A tool's answer to one call."""

    type = "tool_result"

    task_id: Id
    agent: Label
    subject: Id | None = None
    step: Count
    tool: Label
    is_error: bool
    characters: Count


class TaskRecord(Assessment, TaskLabels, Body):
    """The task record. A correction repeats `task_id` and `stopped_at` with a higher revision."""

    type = "task_stop"

    stopped_at: AwareDatetime
    dated: bool = Field(True, description="False when `stopped_at` is only the time of import.")
    revision: Count = 1
    turn: Count = Field(1, description="The task's place in its conversation, from 1.")
    source: Annotated[str, Field(max_length=MAX_SOURCE_LENGTH)] | None = None
    outcome: Outcome | None = None
    policy_rules: list[Label] = Field([], description="The policy rules that a call broke.")
    risk: Risk | None = None
    content_kept: bool = False
    keep_probability: Share = 0
    trace_id: Id | None = None
    span_id: Id | None = None
    cause_id: Id | None = Field(None, description="Null where the task ended well.")
    cause_kind: Label | None = None
    cause_detail: Label | None = Field(None, description="A class of error, or a rule's name.")
    cause_tool: Label | None = None


class TaskRetracted(Body):
    """Withdraws a stop, because a retry or a late call showed that the task went on."""

    type = "task_retracted"

    task_id: Id
    stopped_at: AwareDatetime
    revision: Count


class TaskEscalated(TaskLabels, Body):
    """A task needs review while it is still running."""

    type = "task_escalated"

    review_rules: list[Label]
    step: Count


class TaskReport(Body):
    """What the agent's owner knows about a task, at any time. Null fields say nothing."""

    type = "task_report"

    task_id: Id = Field(description="Until it is matched: the id that was given, or a hash of it.")
    rubric_passed: Count | None = None
    rubric_total: Count | None = None
    risk: Risk | None = None
    feedback: Literal["positive", "negative"] | None = None
    outcome: Literal["success", "failure"] | None = Field(None, description="What really happened.")
    comment_id: Id | None = Field(None, description="The content that holds the comment.")
    response_key: Id | None = Field(None, description="The given id, hashed as a response's id.")
    conversation_key: Id | None = Field(None, description="And as a conversation's name.")
    given_id: Id | None = Field(None, description="Once it is matched: the earlier `task_id`.")
    replaces: Id | None = Field(None, description="Once it is matched: the earlier event.")


class JudgeVerdict(Body):
    """An independent model's reading. It stands beside the assessment and changes no rate."""

    type = "judge_verdict"

    task_id: Id
    judge: Label
    ending: Ending
    evidence_status: Evidence
    step: Count
    findings: list[Finding] = []
    review_rules: list[Label] = Field([], description="The findings for which it opens a case.")
    sampling_probability: Share | None = Field(
        None, description="For a task of the random share. Null for one chosen as suspicious."
    )
    agent: Label | None = None
    category: Label | None = None
    revision: Count = Field(1, description="Of the task record that was judged.")


class ExperimentResult(Body):
    """One contrast of a finished experiment: control minus treatment."""

    type = "experiment_result"

    experiment_id: Id
    name: Label
    metric: Label
    control: Label
    treatment: Label
    tasks: Count
    control_mean: float
    treatment_mean: float
    difference_interval: tuple[float, float] | None = None
    p_value: Share | None = Field(None, description="Adjusted for the experiment's other cells.")
    significant: bool
