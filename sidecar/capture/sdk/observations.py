"""What the SDK gives the event builder: one JSON line each, when that is in another process.

Text and subjects are raw here. They are redacted with the key of whoever writes the spool.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    model_validator,
)
from pydantic_core import from_json

from sidecar.capture.proxy.capture import Capture
from sidecar.events.assessment import Count
from sidecar.ids import MAX_ID_LENGTH
from sidecar.transcript import Transcript
from sidecar.vocabulary import Risk, TaskKind

PATH = "/sidecar/v1/observations"
MAX_CALL_BYTES = 64 << 20
"""The largest request, reply or snapshot that is assessed."""
MAX_BATCH_BYTES = 96 << 20
MAX_BATCH_LINES = 1000
MAX_AGENTS = 400
MAX_REPORT_BYTES = 16 << 10
_LONG_LINE_BYTES = 64 << 10

_OLDEST, _CLOCK_SKEW = timedelta(days=30), timedelta(days=1)


def _recent(time: datetime) -> datetime:
    now = datetime.now(UTC)
    if not now - _OLDEST <= time <= now + _CLOCK_SKEW:
        raise ValueError("must lie between 30 days ago and tomorrow")
    return time


Recent = Annotated[AwareDatetime, AfterValidator(_recent)]
TaskId = Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
Loss = Literal[
    "dropped_sdk_queue_full",
    "dropped_sdk_undelivered",
    "dropped_sdk_invalid",
    "unassessed_too_large",
    "unassessed_unparsed",
    "unassessed_fault",
]


class _Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Labels(_Model):
    agent: str | None = None
    category: str | None = None
    release: str | None = None
    subject: str | None = None
    conversation: str | None = None
    kind: TaskKind = TaskKind.MAIN
    parent_task_id: TaskId | None = None


class UngroupedCall(_Model):
    """A call outside any task context. Its task is found by its history."""

    type: Literal["call"] = "call"
    labels: Labels
    capture: Capture

    @model_validator(mode="after")
    def _is_recent(self) -> Self:
        try:
            _recent(datetime.fromtimestamp(self.capture.ended_at, UTC))
        except (OverflowError, OSError):
            raise ValueError("ended_at must be a Unix time") from None
        return self


class TaskUpdate(_Model):
    """A task context so far. It is whole in itself, so any replica can take it."""

    type: Literal["task"] = "task"
    task_id: TaskId
    root_task_id: TaskId
    """The outermost context around it, which stands for the conversation where none is named."""
    labels: Labels
    transcript: Transcript
    new_from: Count
    """The first step that no earlier update held."""
    time: Recent
    requested_model: str | None = None
    status: Count | None = None
    duration_ms: Count | None = None
    revision: Count = 0
    """Zero while the task runs. From one on, `time` is when it stopped."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        steps = self.transcript.steps
        if not 0 <= self.transcript.start <= len(steps):
            raise ValueError("the transcript's start must lie among its steps")
        for step in steps[self.new_from :]:
            if step.time:
                _recent(step.time if step.time.tzinfo else step.time.replace(tzinfo=UTC))
        return self


class ReportFields(_Model):
    rubric_passed: Annotated[Count, Field(strict=True)] | None = None
    rubric_total: Annotated[Count, Field(strict=True, ge=1)] | None = None
    risk: Risk | None = None
    feedback: Literal["positive", "negative"] | None = None
    outcome: Literal["success", "failure"] | None = None
    comment: Annotated[str, Field(max_length=MAX_REPORT_BYTES)] | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if (self.rubric_passed is None) != (self.rubric_total is None):
            raise ValueError("give rubric_passed and rubric_total together")
        if (self.rubric_passed or 0) > (self.rubric_total or 0):
            raise ValueError("rubric_passed can't exceed rubric_total")
        if not (self.rubric_total or self.risk or self.feedback or self.outcome or self.comment):
            raise ValueError(
                "give rubric_passed and rubric_total, risk, feedback, outcome or comment"
            )
        return self


class Report(_Model):
    type: Literal["report"] = "report"
    task_id: Annotated[str, Field(max_length=MAX_ID_LENGTH, pattern=r"\S")]
    """Any id that `sidecar.ids` can look up."""
    time: Recent
    fields: ReportFields


class Losses(_Model):
    """What the SDK couldn't record since it last said so."""

    type: Literal["losses"] = "losses"
    time: Recent
    counts: dict[Loss, Count]
    since: AwareDatetime | None = None
    """When the first of them was lost."""
    agents: Annotated[list[str | None], Field(max_length=MAX_AGENTS)] = []
    """Those that this process has recorded, whose tasks may have lost their ends."""


Observation = UngroupedCall | TaskUpdate | Report | Losses


def parse_observation(line: bytes) -> Observation:
    """Raises ValidationError."""
    if len(line) > _LONG_LINE_BYTES:
        # From JSON, pydantic holds each value twice, and once more for each field that is missing.
        with suppress(ValueError):
            line = from_json(line)
    if isinstance(line, bytes):
        return _adapter().validate_json(line)
    return _adapter().validate_python(line)


@cache
def _adapter() -> TypeAdapter[Observation]:
    return TypeAdapter(Annotated[Observation, Field(discriminator="type")])
