"""The provider-neutral transcript that every way in yields and every signal reads.

These are dataclasses, not Pydantic models, because the proxy builds a whole history per call.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from hashlib import blake2b
from sys import getsizeof
from typing import Annotated, Any, TypeVar

from pydantic import Field

from sidecar.vocabulary import ApproachState, Finish, Risk

_Item = TypeVar("_Item")
_List = Annotated[list[_Item], Field(fail_fast=True)]
"""Validation stops at the first bad item, as a million errors would take a gigabyte."""

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_OVERHEAD = 300
"""Bytes that a step or a call takes beside its text."""


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    """Arguments that aren't a JSON object are held under the key `input`."""
    id: str | None = None
    """May be missing, and may repeat within a conversation."""


@dataclass(slots=True)
class ToolSpec:
    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


class _WithMemo:
    __slots__ = ("memo",)

    memo: dict[object, Any] | None
    """What has been worked out from a shared step. No field, so that `replace` leaves it behind."""

    def __post_init__(self) -> None:
        self.memo = None


@dataclass(slots=True)
class Step(_WithMemo):
    """One message. An assistant step is one model call, and a tool step is one tool result."""

    role: Role
    text: str = ""
    time: datetime | None = None
    compaction: bool = False
    """A summary that stands in for earlier history. It starts no task."""

    # Assistant steps.
    tool_calls: _List[ToolCall] = field(default_factory=list)
    finish: Finish | None = None
    declined: bool = False
    """The provider marked the text as the model's own refusal."""
    reasoning: str = ""
    """Read in memory and never kept."""
    model: str | None = None
    context_tokens: int | None = None
    output_tokens: int | None = None
    api: str | None = field(default=None, compare=False)
    """The API that gave this reply, where it is known and isn't Chat Completions."""
    response: str | None = field(default=None, compare=False)
    """The `response_digest` of the provider's id for this reply. Read in memory and never kept."""

    # Tool steps.
    call_id: str | None = None
    tool_name: str | None = None
    is_error: bool | None = None
    """None where the source has no error flag."""

    withheld_by: str | None = None
    """The policy rule by which the guard stopped a call of this step, or gave this result."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another process leaves the memo behind."""
        return type(self), tuple([getattr(self, name) for name in self.__match_args__])


def response_digest(response_id: object) -> str | None:
    if not (isinstance(response_id, str) and response_id):
        return None
    return blake2b(response_id.encode(errors="replace"), digest_size=8).hexdigest()


def share(steps: list[Step]) -> list[Step]:
    """Promise that these steps never change again, so that `derived` may remember."""
    for step in steps:
        if step.memo is None:
            step.memo = {}  # type: ignore[misc]  # The slot is the base class's.
    return steps


def derived(step: Step, compute: Callable[[Step], T]) -> T:
    """`compute(step)`, worked out once for a shared step. It must not refer back to the step."""
    if (memo := step.memo) is None:
        return compute(step)
    if compute not in memo:
        memo[compute] = compute(step)
    return memo[compute]  # type: ignore[no-any-return]


def derived_all(steps: Iterable[Step], compute: Callable[[Step], T]) -> list[T]:
    """The same for each step, at half the cost."""
    return [
        memo[compute] if (memo := step.memo) and compute in memo else derived(step, compute)
        for step in steps
    ]


def derived_with(step: Step, compute: Callable[[Step, K], T], given: K) -> T:
    """The same, for `compute(step, given)`."""
    if (memo := step.memo) is None:
        return compute(step, given)
    if (key := (compute, given)) not in memo:
        memo[key] = compute(step, given)
    return memo[key]  # type: ignore[no-any-return]


def step_bytes(step: Step) -> int:
    """Roughly how much memory it takes."""
    return derived(step, _step_bytes)


def _step_bytes(step: Step) -> int:
    calls = sum(_OVERHEAD + _value_bytes(call.arguments) for call in step.tool_calls)
    return _OVERHEAD + getsizeof(step.text) + getsizeof(step.reasoning) + calls


def _value_bytes(value: object) -> int:
    inner = [*value, *value.values()] if isinstance(value, dict) else value
    return getsizeof(value) + (sum(map(_value_bytes, inner)) if isinstance(inner, list) else 0)


@dataclass(slots=True)
class ReportedApproach:
    name: str
    state: ApproachState
    step: int


@dataclass(slots=True)
class Reported:
    """What the agent's own program said about the task, through the SDK."""

    phase: str | None = None
    acceptance_items: dict[str, bool] = field(default_factory=dict)
    """Whether each item is done."""
    approaches: _List[ReportedApproach] = field(default_factory=list)
    risk: Risk | None = None


@dataclass(frozen=True, slots=True)
class AgentSetup:
    """One of several agents that took turns in a task, as its own calls showed it."""

    prompt: str = ""
    tools: _List[ToolSpec] | None = None
    model: str | None = None
    context_tokens: int | None = None


@dataclass(slots=True)
class Transcript:
    """A conversation up to the end of one task. Steps before `start` are that task's history."""

    steps: _List[Step]
    start: int = 0
    tools: _List[ToolSpec] | None = None
    """None where the source doesn't say which tools were offered."""
    has_content: bool = True
    """False where the source recorded calls without their messages."""
    reported: Reported | None = None
    is_partial: bool = False
    """Some of the task's steps were never seen, so a missing step is no evidence."""
    agents: dict[int, AgentSetup] = field(default_factory=dict)
    """By the number of their turn, where the task was handed over. See `grouping.handoffs`."""

    @property
    def task_steps(self) -> list[Step]:
        return self.steps[self.start :]


@dataclass(slots=True)
class Exchange:
    """A tool call and its result, each with its index among the transcript's steps."""

    call: ToolCall
    call_step: int
    result: Step | None = None
    result_step: int | None = None


def exchanges(steps: list[Step], start: int = 0) -> list[Exchange]:
    """Pair each tool call from `start` on with its result.

    Ids repeat and go missing, so a result answers the oldest open call of the latest reply that
    has its id, or failing that its tool's name, or failing that any.
    """
    paired: list[Exchange] = []
    waiting: dict[tuple[str, str | None], list[Exchange]] = {}
    tool, last, places = Role.TOOL, len(steps) - 1, iter(range(start, len(steps)))
    for index in places:
        step = steps[index]
        if len(step.tool_calls) == 1 and index < last:
            # As a rule, the next step answers the one call.
            call, after = step.tool_calls[0], steps[index + 1]
            is_its_result = after.role is tool and after.call_id == call.id
            if (
                is_its_result
                and (call.id or after.tool_name == call.name != "")
                and not after.tool_calls
            ):
                paired.append(Exchange(call, index, after, next(places)))
                waiting[_ANY] = []
                continue
        if step.tool_calls:
            made = [Exchange(call, index) for call in step.tool_calls]
            paired += made
            waiting[_ANY] = []
            for exchange in reversed(made):
                for key in (("id", exchange.call.id), ("name", exchange.call.name), _ANY):
                    waiting.setdefault(key, []).append(exchange)
        elif step.role is tool and (answered := _take_open(waiting, step)):
            answered.result, answered.result_step = step, index
    return paired


_ANY = ("any", "any")


def _take_open(
    waiting: dict[tuple[str, str | None], list[Exchange]], result: Step
) -> Exchange | None:
    for key in (("id", result.call_id), ("name", result.tool_name), _ANY):
        candidates = waiting.get(key) if key[1] else None
        while candidates:
            exchange = candidates.pop()
            if exchange.result is None:
                return exchange
    return None
