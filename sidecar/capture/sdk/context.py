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
from sidecar.capture.sdk.chronicle import Chronicle, below
from sidecar.capture.sdk.courier import Courier
from sidecar.capture.sdk.observations import Observation, Report
from sidecar.capture.sdk.watching import Watch
from sidecar.errors import describe_invalid
from sidecar.policy import History
from sidecar.transcript import ToolCall, Transcript
from sidecar.vocabulary import ApproachState, Finish, Risk, TaskKind

RiskName = Literal["low", "medium", "high"]
FeedbackName = Literal["positive", "negative"]
ApproachName = Literal["proposed", "validated", "modified", "failed", "dropped"]


@dataclass(slots=True)
class Place:
    """Where the running code stands."""

    task: "Task | None" = None
    is_in_tool: bool = False


@dataclass(slots=True, weakref_slot=True, eq=False)
class Shared:
    """What one `Sidecar` shares with its tasks, tools and wrapped clients."""

    labels: dict[str, Any]
    courier: Courier | None = None
    """None where nothing is recorded."""
    finishing_tools: Sequence[str] = ()
    keeps_history: bool = False
    """Whether anything will ask for `Task._history`."""
    place: ContextVar[Place] = field(default_factory=lambda: ContextVar("sidecar"))

    def here(self) -> Place:
        """A context can outlive its task, in a background job or a forked child."""
        place = self.place.get(_OUTSIDE)
        while place.task and not place.task._is_running():
            place = place.task._outer
        return place

    def leave(self, token: Token[Place]) -> None:
        with suppress(ValueError):  # A generator can be closed from another context.
            self.place.reset(token)

    def refuse(self, cause: str) -> None:
        if self.courier:
            self.courier.lose("dropped_sdk_invalid", cause)

    def report(self, task_id: str, fields: dict[str, object]) -> None:
        if self.courier:
            self.courier.put(partial(self._read_report, task_id, fields, time.time()))

    def _read_report(self, task_id: str, fields: dict[str, object], now: float) -> Report | None:
        try:
            return Report.model_validate({"task_id": task_id, "time": now, "fields": fields})
        except ValidationError as error:
            self.refuse(f"a report's {describe_invalid(error).removeprefix('fields.')}")
            return None


_OUTSIDE = Place()


class Task:
    """One task, from `with` or `async with` to the end of that block. `Sidecar.task` makes it."""

    def __init__(self, shared: Shared, labels: dict[str, Any]) -> None:
        self._id = secrets.token_hex(12)
        self._shared = shared
        self._outer = shared.here()
        self._pid = os.getpid()
        self._token: Token[Place] | None = None
        self._has_ended = False
        self._phase: str | None = None
        self._open_calls: dict[Watch, None] = {}
        self._misses_last_call = False
        parent = self._outer.task or shared.place.get(_OUTSIDE).task
        given = {name: value for name, value in labels.items() if value is not None}
        self._root_id: str = parent._root_id if parent else self._id
        self._labels: dict[str, Any] = (
            parent._labels_below(TaskKind.SUBAGENT) if parent else shared.labels
        ) | given
        self._chronicle = self._new_chronicle()
        self._unread: list[Callable[[Chronicle], object]] = []
        self._own_chronicle: Chronicle | None = None
        self._reading = threading.Lock()
        # For the guard: the history as it last read it, and the calls that aren't in it yet.
        self._checked: History | None = None
        self._under_way: dict[int, ToolCall] = {}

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
        self._note(Chronicle.phase, self._phase, size=len(self._phase or ""))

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
            self._note(Chronicle.approach, name, known, size=len(name))

    def record(self, messages: Sequence[Any], *, tools: Sequence[Any] | None = None) -> None:
        """Record another framework's conversation so far. What is already known counts once."""
        if self._shared.courier is None:
            return
        taken = snapshots.take(messages), snapshots.take(tools)
        size = sum(map(len, taken))
        self._misses_last_call = not self._note(Chronicle.messages, *taken, time.time(), size=size)

    def report(
        self,
        *,
        rubric_passed: int | None = None,
        rubric_total: int | None = None,
        risk: RiskName | None = None,
        feedback: FeedbackName | None = None,
    ) -> None:
        """`Sidecar.report` for this task, during it or afterwards."""
        if isinstance(risk, str) and risk in list(Risk):
            self._note(Chronicle.risk, Risk(risk))
        rubric = {"rubric_passed": rubric_passed, "rubric_total": rubric_total}
        self._shared.report(self._id, {**rubric, "risk": risk, "feedback": feedback})

    def __enter__(self) -> Self:
        if self._token or self._has_ended:
            self._shared.refuse("a task can be entered once: make another with task()")
        else:
            self._token = self._shared.place.set(Place(self))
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
            self._note(Chronicle.missed_call, is_ending=True)
        for watch in list(self._open_calls):
            so_far = replace(watch.capture, reply=list(watch.capture.reply), ended_at=time.time())
            self._note(Chronicle.open_call, so_far, size=watch.size)
        failure = _failure(error)
        told = snapshots.describe_error(error)[:2000] if error and failure else None
        self._note(Chronicle.end, time.time(), failure, told, is_ending=True)
        self._unread, self._own_chronicle, self._checked = [], None, None

    def _is_running(self) -> bool:
        return not self._has_ended and self._pid == os.getpid()

    def _labels_below(self, kind: TaskKind) -> dict[str, Any]:
        return self._labels | below(self._id, kind)

    def _new_chronicle(self) -> Chronicle:
        return Chronicle(self._id, self._root_id, self._labels, self._shared.finishing_tools)

    def _note_items(self, items: Iterable[str], is_done: bool) -> None:
        texts = [_text(item) for item in items]
        self._note(Chronicle.items, texts, is_done, size=sum(map(len, texts)))

    def _note(
        self,
        entry: Callable[..., Observation | None],
        *arguments: object,
        size: int = 0,
        is_ending: bool = False,
    ) -> bool:
        """Queue a call to one of the chronicle's methods. False where it was dropped."""
        courier = self._shared.courier
        if self._shared.keeps_history and not self._has_ended:
            self._unread.append(lambda chronicle: entry(chronicle, *arguments))
        if courier is None or self._pid != os.getpid():
            return False
        return courier.put(partial(entry, self._chronicle, *arguments), size, is_ending=is_ending)

    def _history(self) -> Transcript:
        """The transcript so far, read on the caller's thread: the queue may lag, or drop."""
        with self._reading:
            chronicle = self._own_chronicle = self._own_chronicle or self._new_chronicle()
            while self._unread:
                with suppress(ValueError):
                    self._unread.pop(0)(chronicle)
            return chronicle.journal.so_far()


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
