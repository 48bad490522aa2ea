"""The task context, as the agent holds it. Its methods only take snapshots and queue them."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar, Token
from dataclasses import dataclass, field, replace
from functools import partial
from types import TracebackType
from typing import Any, Literal, Self

from pydantic import ValidationError

from sidecar.capture.sdk import snapshots
from sidecar.capture.sdk.export_queue import ExportQueue
from sidecar.capture.sdk.http_wrapper import OpenCall
from sidecar.capture.sdk.observations import Observation, Report
from sidecar.capture.sdk.task_state import TaskState, child_labels
from sidecar.errors import describe_invalid
from sidecar.policy import History
from sidecar.transcript import ToolCall, Transcript
from sidecar.vocabulary import ApproachState, Finish, Risk, TaskKind

RiskName = Literal["low", "medium", "high"]
FeedbackName = Literal["positive", "negative"]
OutcomeName = Literal["success", "failure"]
ApproachName = Literal["proposed", "validated", "modified", "failed", "dropped"]


@dataclass(slots=True)
class Scope:
    """The task context and the tool that the running code is inside."""

    task: "Task | None" = None
    is_in_tool: bool = False


@dataclass(slots=True, weakref_slot=True, eq=False)
class Shared:
    """What one `Sidecar` shares with its tasks, tools and wrapped clients."""

    labels: dict[str, Any]
    queue: ExportQueue | None = None
    """None where nothing is recorded."""
    finishing_tools: Sequence[str] = ()
    keeps_history: bool = False
    """Whether anything will ask for `Task._history`."""
    scope: ContextVar[Scope] = field(default_factory=lambda: ContextVar("sidecar"))

    def current_scope(self) -> Scope:
        """A context can outlive its task, in a background job or a forked child."""
        scope = self.scope.get(_OUTSIDE)
        while scope.task and not scope.task._is_running():
            scope = scope.task._outer
        return scope

    def leave(self, token: Token[Scope]) -> None:
        with suppress(ValueError):  # A generator can be closed from another context.
            self.scope.reset(token)

    def refuse(self, cause: str) -> None:
        if self.queue:
            self.queue.lose("dropped_sdk_invalid", cause)

    def report(self, task_id: str, **fields: object) -> None:
        if self.queue:
            self.queue.put(partial(self._read_report, task_id, fields, time.time()))

    def _read_report(self, task_id: str, fields: dict[str, object], now: float) -> Report | None:
        try:
            return Report.model_validate({"task_id": task_id, "time": now, "fields": fields})
        except ValidationError as error:
            self.refuse(f"a report's {describe_invalid(error).removeprefix('fields.')}")
            return None


_OUTSIDE = Scope()


class Task:
    """One task, from `with` or `async with` to the end of that block. `Sidecar.task` makes it."""

    def __init__(self, shared: Shared, labels: dict[str, Any]) -> None:
        self._id = secrets.token_hex(12)
        self._shared = shared
        self._outer = shared.current_scope()
        self._pid = os.getpid()
        self._token: Token[Scope] | None = None
        self._has_ended = False
        self._phase: str | None = None
        self._open_calls: dict[OpenCall, None] = {}
        self._misses_last_call = False
        parent = self._outer.task or shared.scope.get(_OUTSIDE).task
        given = {name: value for name, value in labels.items() if value is not None}
        self._root_id: str = parent._root_id if parent else self._id
        self._labels: dict[str, Any] = (
            parent._child_labels(TaskKind.SUBAGENT) if parent else shared.labels
        ) | given
        self._state = self._new_state()
        self._unread: list[Callable[[TaskState], object]] = []
        self._guard_state: TaskState | None = None
        self._reading = threading.Lock()
        # For the guard: the history as it last read it, and the calls that aren't in it yet.
        self._checked: History | None = None
        self._running_calls: dict[int, ToolCall] = {}

    @property
    def id(self) -> str:
        """The `task_id` of the record. Keep it to report on the task later."""
        return self._id

    @property
    def phase(self) -> str | None:
        """Where the work stands, as a short label. The record shows the last one set."""
        return self._phase

    @phase.setter
    def phase(self, phase: str | None) -> None:
        self._phase = None if phase is None else _text(phase)
        self._note(TaskState.phase, self._phase, size=len(self._phase or ""))

    def expect(self, *items: str) -> None:
        """Add acceptance items, or open them again. Open ones count as `remaining_items`."""
        self._note_items(items, is_done=False)

    def done(self, *items: str) -> None:
        """Mark acceptance items as met."""
        self._note_items(items, is_done=True)

    def approach(self, name: str, state: ApproachName = "proposed") -> None:
        """Note a way to do the task, or a change in how it stands."""
        try:
            known = ApproachState(state)
        except ValueError:
            self._shared.refuse(f"an approach's state must be one of {', '.join(ApproachState)}")
        else:
            name = _text(name)
            self._note(TaskState.approach, name, known, size=len(name))

    def record(self, messages: Sequence[Any], *, tools: Sequence[Any] | None = None) -> None:
        """Record another framework's conversation so far. What is already known counts once."""
        if self._shared.queue is None:
            return
        taken = snapshots.take(messages), snapshots.take(tools)
        size = sum(map(len, taken))
        self._misses_last_call = not self._note(TaskState.messages, *taken, time.time(), size=size)

    def report(
        self,
        *,
        rubric_passed: int | None = None,
        rubric_total: int | None = None,
        risk: RiskName | None = None,
        feedback: FeedbackName | None = None,
        outcome: OutcomeName | None = None,
        comment: str | None = None,
    ) -> None:
        """`Sidecar.report` for this task, during it or afterwards."""
        if isinstance(risk, str) and risk in list(Risk):
            self._note(TaskState.risk, Risk(risk))
        self._shared.report(
            self._id,
            rubric_passed=rubric_passed,
            rubric_total=rubric_total,
            risk=risk,
            feedback=feedback,
            outcome=outcome,
            comment=comment,
        )

    def __enter__(self) -> Self:
        if self._token or self._has_ended:
            self._shared.refuse("a task can be entered once: make another with task()")
        else:
            self._token = self._shared.scope.set(Scope(self))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._token is None or self._has_ended:
            return
        self._shared.leave(self._token)
        if self._is_running():
            self._end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.__exit__(kind, error, traceback)

    def __repr__(self) -> str:
        return f"<sidecar.Task {self._id}>"

    def _end(self, error: BaseException | None) -> None:
        self._has_ended = True
        if self._misses_last_call:
            self._note(TaskState.missed_call, is_ending=True)
        for open_call in list(self._open_calls):
            so_far = replace(
                open_call.capture, reply=list(open_call.capture.reply), ended_at=time.time()
            )
            self._note(TaskState.open_call, so_far, size=open_call.size)
        failure = _failure(error)
        described = snapshots.describe_error(error)[:2000] if error and failure else None
        self._note(TaskState.end, time.time(), failure, described, is_ending=True)
        self._unread, self._guard_state, self._checked = [], None, None

    def _is_running(self) -> bool:
        return not self._has_ended and self._pid == os.getpid()

    def _child_labels(self, kind: TaskKind) -> dict[str, Any]:
        return self._labels | child_labels(self._id, kind)

    def _new_state(self) -> TaskState:
        return TaskState(self._id, self._root_id, self._labels, self._shared.finishing_tools)

    def _note_items(self, items: Iterable[str], is_done: bool) -> None:
        texts = [_text(item) for item in items]
        self._note(TaskState.items, texts, is_done, size=sum(map(len, texts)))

    def _note(
        self,
        entry: Callable[..., Observation | None],
        *arguments: object,
        size: int = 0,
        is_ending: bool = False,
    ) -> bool:
        """Queue a call to a method of `TaskState`. False where it was dropped."""
        queue = self._shared.queue
        if self._shared.keeps_history and not self._has_ended:
            self._unread.append(lambda state: entry(state, *arguments))
        if queue is None or self._pid != os.getpid():
            return False
        return queue.put(partial(entry, self._state, *arguments), size, is_ending=is_ending)

    def _history(self) -> Transcript:
        """The transcript so far, read on the caller's thread: the queue may lag, or drop."""
        with self._reading:
            state = self._guard_state = self._guard_state or self._new_state()
            while self._unread:
                with suppress(ValueError):
                    self._unread.pop(0)(state)
            return state.builder.so_far()


def _failure(error: BaseException | None) -> Finish | None:
    if error is None or isinstance(error, GeneratorExit):
        return None
    if isinstance(error, SystemExit):
        return Finish.ERROR if error.code else None
    return Finish.ERROR if isinstance(error, Exception) else Finish.INTERRUPTED


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return type(value).__name__
