"""A task on its way to becoming events, and the rule that cuts a conversation into tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import lru_cache

from sidecar.steps import normalise
from sidecar.steps.summaries import is_part_of_compaction
from sidecar.steps.text_tools import submits
from sidecar.transcript import Role, Step, ToolCall, Transcript
from sidecar.vocabulary import TaskKind, Via

FINISHING_TOOLS = (
    *("submit", "final_answer", "transfer_to_human*", "finish", "attempt_completion"),
    "final_result*",  # Pydantic AI's, with a suffix where there are several types of output.
)

_MAX_NAME_LENGTH = 1000


@dataclass(slots=True)
class Origin:
    """Whose task it is and where it was seen. Values are raw: the recorder redacts them."""

    via: Via
    agent: str | None = None
    category: str | None = None
    release: str | None = None
    subject: str | None = None
    kind: TaskKind = TaskKind.MAIN
    parent_task_id: str | None = None
    model: str | None = None
    """Used where no step names the model that answered."""
    requested_model: str | None = None
    source: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    worker: str | None = None
    """A subagent's own name. Its record takes it for `agent`, while policies keep to `agent`."""
    conversation: str | None = None
    """A log's own name for the conversation. Live, `conversation_id` is made from the name."""


@dataclass(slots=True)
class CapturedTask:
    id: str
    conversation_id: str
    transcript: Transcript
    origin: Origin
    stopped_at: datetime | None = None
    """None for an undated task, which takes the time at which it is recorded."""
    revision: int = 1
    is_turn: bool = False
    """A worker's turn in its parent's task, under which its calls are counted."""
    subagents: list["CapturedTask"] = field(default_factory=list)
    """Those that were read with it from a log. Live, they have been recorded before it."""
    may_have_lost_end: bool = False
    """Calls were lost on our side while it waited for a tool."""
    status: int | None = None
    """The HTTP status of its last model call, where that was seen."""


def is_finishing_tool(name: str, finishing_tools: Sequence[str]) -> bool:
    return _fits_any(name[:_MAX_NAME_LENGTH], tuple(finishing_tools))


@lru_cache(maxsize=1024)
def _fits_any(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def ends_task(call: ToolCall, finishing_tools: Sequence[str]) -> bool:
    """Whether the call goes to a finishing tool, or is a shell command that submits the work."""
    return is_finishing_tool(call.name, finishing_tools) or submits(call)


def normalised(steps: list[Step], finishing_tools: Sequence[str]) -> list[Step]:
    """With tool use and compactions that were written as text read as what they are."""
    return normalise(steps, lambda name: is_finishing_tool(name, finishing_tools))


def task_starts(steps: Sequence[Step], finishing_tools: Sequence[str]) -> list[int]:
    """The index of each task's first step.

    A user's message opens a task when the agent has stopped. One that comes while the agent is
    still working through tool results steers the running task, and a compaction changes nothing.
    """
    starts: list[int] = []
    last: Step | None = None  # The last reply, or the message that opened a task with none yet.
    assistant, user = Role.ASSISTANT, Role.USER  # Looking up a member costs as much as the loop.
    for index, step in enumerate(steps):
        if step.compaction and starts:
            continue
        if step.role is assistant:
            starts, last = starts or [index], step
        elif step.role is user and (last is None or _has_stopped(last, finishing_tools)):
            starts.append(index)
            last = step
    return starts


def _has_stopped(step: Step, finishing_tools: Sequence[str]) -> bool:
    if step.tool_calls:
        return any(ends_task(call, finishing_tools) for call in step.tool_calls)
    return step.role is Role.ASSISTANT and not step.compaction


def split_tasks(conversation: Transcript, finishing_tools: Sequence[str]) -> Iterator[Transcript]:
    """One transcript for each task that a model call answered."""
    steps = normalised(conversation.steps, finishing_tools)
    starts = task_starts(steps, finishing_tools)
    for start, next_start in zip(starts, [*starts[1:], len(steps)], strict=False):
        end = next_start
        # A compaction between two tasks came after the first had stopped.
        while next_start < len(steps) and end > start and is_part_of_compaction(steps, end - 1):
            end -= 1
        if any(step.role is Role.ASSISTANT for step in steps[start:end]):
            yield replace(conversation, steps=steps[:end], start=start)
