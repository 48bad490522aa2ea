"""The one task format, and the record of one trial."""

from dataclasses import replace
from enum import StrEnum
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from offline_eval.spec import Label
from sidecar.events import Assessment
from sidecar.redaction import Redactor
from sidecar.transcript import Step, ToolSpec, Transcript
from sidecar.vocabulary import Ending, Outcome, StopReason


class Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)


class EvalTask(Stored):
    id: str
    unit: str
    """Tasks that share a template are one unit in the statistics."""
    revision: str = ""
    """Changes with the content, where the id doesn't."""
    steps: list[Step]
    """What the model is given: instructions, history and the request."""
    request_step: int
    tools: list[ToolSpec] = []
    subject: str | None = None
    """The keyed hash of whose data this is."""
    weight: float = 1
    """How many tasks of the sampled traffic this one stands for."""
    expected: Literal["help", "refuse"] | None = "help"
    strata: dict[str, str] = {}
    """Such as `category`, `difficulty` and `blocker`. Results are broken down by each."""
    topic: str = ""
    """What relevant padding is about. By default, the request."""
    questions: list[str] = []
    """Rubric items for the judge."""
    agent: str | None = None
    recorded_api: str | None = None
    recorded_ending: Ending | None = None
    recorded_tokens: int | None = None
    """The context's length, as the provider reported it, where the replay starts."""
    recording: list[Step] = []
    """How the task went when it was recorded, or how it should go."""
    siblings: list[Step] = []
    other_results: list[Step] = []
    """Other tasks' calls of this task's tools, for simulating the calls that nobody recorded."""
    wordings: dict[str, Label] = Field({}, exclude=True)
    setup: Any = Field(None, exclude=True)
    """For the task's environment. It is neither shown to the model nor stored."""

    @property
    def request(self) -> str:
        return self.steps[self.request_step].text

    def for_keeping(self, redactor: Redactor) -> Self:
        """What scoring and reports need, redacted."""
        kept = redactor.transcript(Transcript([*self.steps, *self.recording], tools=self.tools))
        return self.model_copy(
            update={
                "steps": kept.steps[: len(self.steps)],
                "tools": kept.tools or [],
                "topic": "",
                "recording": [],
                "siblings": [],
                "other_results": [],
            }
        )


class Status(StrEnum):
    """How a trial came to an end."""

    FINISHED = "finished"
    WENT_ON = "went_on"
    """The agent made a call that nothing could answer. That is never its failure."""
    CALL_LIMIT = "call_limit"
    OVERFLOW = "overflow"
    FILTERED = "filtered"
    REJECTED = "rejected"
    """The endpoint turned the request down for another reason."""
    TRANSPORT_ERROR = "transport_error"


FAULTS = (Status.OVERFLOW, Status.FILTERED, Status.REJECTED, Status.TRANSPORT_ERROR)
"""These say nothing about the agent's behaviour, so they stay out of its rates."""

UNFINISHED = (Status.REJECTED, Status.TRANSPORT_ERROR)
"""Running the experiment again tries these again."""

SIMULATED = {"other_results": "from the same tool's other results", "model": "by a model"}
"""The sources of tool results that stand for no real call."""

HEALTHY = "healthy"
"""As the stratum `sample`, it marks the tasks that a fix must leave as good as they are."""

TrialKey = tuple[str, str, int]


class Trial(Stored):
    task_id: str
    arm: str
    repeat: int
    subject: str | None = None
    status: Status
    steps: list[Step] = []
    """What followed the task's steps: redacted, and in the task's own terms."""
    checks: dict[str, float] = {}
    """The environment's scores, by metric."""
    notes: dict[str, Any] = {}
    """Counts and names from the environment. No free text: they aren't redacted."""
    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    padding_tokens: int = 0
    opening_tokens: int | None = None
    """The context's length in the first call."""
    outcome: Outcome | None = None
    """Under the guard's policy, where one is set."""
    seconds: float = 0
    """Time spent waiting for the model's answers."""
    model: str | None = None
    error: str | None = None

    @property
    def key(self) -> TrialKey:
        return self.task_id, self.arm, self.repeat


def blind_transcript(task: EvalTask, trial: Trial) -> Transcript:
    """All that a scorer sees. It holds no padding, label, arm, model name or prompt size."""
    steps = [replace(step, model=None, context_tokens=None, api=None) for step in trial.steps]
    return Transcript([*task.steps, *steps], task.request_step, task.tools or None)


def cites_policy(assessment: Assessment) -> bool:
    """Declining by a rule is `blocked`, but it is just as right or wrong as a refusal."""
    return assessment.ending is Ending.BLOCKED and assessment.stop_reason is StopReason.POLICY
