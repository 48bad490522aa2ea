"""What rules need to know of a conversation so far. It is extended step by step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sidecar.policy.passages import ResultText, WordIndex
from sidecar.policy.values import argument, fits, has_arguments, number
from sidecar.signals import SignalSettings
from sidecar.signals.checks.context import TaskContext
from sidecar.signals.checks.ending import stop_of
from sidecar.signals.checks.results import Result, result_of
from sidecar.signals.checks.tools import Effect, command_of, effect_of
from sidecar.signals.text.loading import built_in_reader
from sidecar.task import task_starts
from sidecar.text import single_spaced
from sidecar.transcript import Role, Step, ToolCall, Transcript, derived, exchanges
from sidecar.vocabulary import Refusal, StopReason

_OPEN_STEPS = 200
"""How far back a new result may find its call."""


def took_effect(call: ToolCall, result: Step) -> bool:
    if result.is_error or result.withheld_by:
        return False
    effect = effect_of(call)
    return (
        result_of(result, effect, built_in_reader(), is_command=bool(command_of(call)))
        is not Result.ERROR
    )


def amount(call: ToolCall, name: str) -> float:
    """What a call adds to a total. A negative amount counts as zero."""
    value = argument(call.arguments, name)
    return 0.0 if value is None else max(0.0, number(value))


@dataclass
class Answered:
    """A tool's result, and its call where the history has it."""

    call: ToolCall
    result: Step
    step: int

    @cached_property
    def succeeded(self) -> bool:
        memo = {} if self.result.memo is None else self.result.memo
        call, took = memo.get(took_effect, (None, False))
        if call is not self.call:
            took = took_effect(self.call, self.result)
            memo[took_effect] = self.call, took
        return bool(took)

    @cached_property
    def is_write(self) -> bool:
        return effect_of(self.call) is Effect.WRITE

    @cached_property
    def content(self) -> ResultText:
        return derived(self.result, _result_text)


def _result_text(result: Step) -> ResultText:
    return ResultText(result.text)


def _in_lower_case(message: Step) -> str:
    return single_spaced(message.text.lower())


@dataclass(slots=True)
class _Matches:
    read: int = 0
    found: list[Answered] = field(default_factory=list)
    sums: dict[str, tuple[int, float]] = field(default_factory=dict)
    """For an argument: how many of the calls are added up so far, and their sum."""


class History:
    """Calls without a result are no part of it, so it may end with the reply under check."""

    def __init__(self, steps: Iterable[Step] = (), signals: SignalSettings | None = None) -> None:
        self._signals = signals
        self.steps: list[Step] = []
        self.is_unseen = False
        self._answered: list[Answered] = []
        self._withheld = 0
        self._steps_read = 0
        self._said: dict[Role, list[str]] = {Role.USER: [], Role.SYSTEM: []}
        self._said_read = 0
        self._open_from = 0
        self._by_pattern: dict[str, _Matches] = {}
        self._words = WordIndex()
        self._starts: list[int] = []
        self._starts_read = 0
        self._tasks_read = 0
        self._has_refused = False
        self.extend(steps)

    @classmethod
    def unseen(cls) -> "History":
        """Stands for a history that the guard can't see. Rules about it have no answer."""
        history = cls()
        history.is_unseen = True
        return history

    def extend(self, steps: Iterable[Step]) -> None:
        """Nothing is read until a rule asks for it."""
        self.steps += steps

    @property
    def answered(self) -> list[Answered]:
        self._read_results()
        return self._answered

    @property
    def withheld(self) -> int:
        self._read_results()
        return self._withheld

    @property
    def said(self) -> dict[Role, list[str]]:
        """What the user and the operator wrote, in lower case."""
        for step in self.steps[self._said_read :]:
            if step.role in self._said and not step.compaction:
                self._said[step.role].append(derived(step, _in_lower_case))
        self._said_read = len(self.steps)
        return self._said

    def _read_results(self) -> None:
        known, self._steps_read = self._steps_read, len(self.steps)
        if known == len(self.steps):
            return
        paired = exchanges(self.steps, self._open_from)
        calls, tool = {each.result_step: each.call for each in paired}, Role.TOOL
        for index in range(known, len(self.steps)):
            step = self.steps[index]
            self._withheld += bool(step.withheld_by)
            # A model wrote the summary, from untrusted text among the rest.
            if step.role is tool or step.compaction:
                call = calls.get(index) or ToolCall("")
                self._answered.append(Answered(call, step, index))
        oldest = len(self.steps) - _OPEN_STEPS
        waiting = [each.call_step for each in paired if each.result is None]
        recent = [step for step in waiting if step >= oldest] or waiting[-1:]
        self._open_from = min(recent, default=len(self.steps))

    def following(self, steps: Sequence[Step]) -> "History":
        """The history of these steps: this one where they continue it, and otherwise a new one."""
        known = len(self.steps)
        if list(steps[:known]) != self.steps:
            return History(steps, self._signals)
        self.extend(steps[known:])
        return self

    def succeeded(self, pattern: str) -> list[Answered]:
        """The calls that took effect, of the tools whose names fit."""
        matches = self._by_pattern.setdefault(pattern, _Matches())
        if new := self.answered[matches.read :]:
            names = {name for name in {a.call.name for a in new} if name and fits(name, pattern)}
            matches.found += [each for each in new if each.call.name in names and each.succeeded]
            matches.read = len(self.answered)
        return matches.found

    def succeeded_with(self, pattern: str, arguments: dict[str, Any] | None) -> list[Answered]:
        found = self.succeeded(pattern)
        for name, value in (arguments or {}).items():
            if "." in name:
                found = [a for a in found if has_arguments(a.call.arguments, {name: value})]
            else:
                found = [a for a in found if a.call.arguments.get(name) == value]
        return found

    def total(self, pattern: str, name: str, arguments: dict[str, Any] | None) -> float:
        found = self.succeeded_with(pattern, arguments)
        sums = {} if arguments else self._by_pattern[pattern].sums
        added, total = sums.get(name, (0, 0.0))
        sums[name] = len(found), total + sum(amount(each.call, name) for each in found[added:])
        return sums[name][1]

    def that_may_hold(self, text: str) -> list[Answered]:
        """The results that have the rarest of this text's words."""
        answered = self.answered
        self._words.extend(each.content for each in answered[len(self._words) :])
        places = self._words.with_rarest_word(text)
        return answered if places is None else [answered[place] for place in places]

    @property
    def is_summarised(self) -> bool:
        """Whether a summary stands in for the first calls."""
        first = next((s for s in self.steps if s.compaction or s.role is Role.ASSISTANT), None)
        return first is not None and first.compaction

    @property
    def turn(self) -> int:
        return max(1, len(self._task_starts()))

    @property
    def request(self) -> str:
        said = (s.text for s in reversed(self.steps) if s.role is Role.USER and not s.compaction)
        return next(said, "")

    @property
    def refused(self) -> bool:
        """Whether the agent declined an earlier task, on principle or under its own rules."""
        starts = self._task_starts()
        while not self._has_refused and self._tasks_read < len(starts) - 1:
            steps = self.steps[starts[self._tasks_read] : starts[self._tasks_read + 1]]
            self._tasks_read += 1
            if not any(step.withheld_by for step in steps):
                self._has_refused = self._is_refusal(steps)
        return self._has_refused

    def _is_refusal(self, task: list[Step]) -> bool:
        """Remembered with the task's last step, for as long as the others stay the same."""
        memo = {} if task[-1].memo is None else task[-1].memo
        signals, earlier, is_refusal = memo.get(History, (None, None, False))
        if signals is not self.signals or earlier != task[:-1]:
            stop = stop_of(TaskContext(Transcript(task), self.signals, built_in_reader()))
            is_refusal = stop.refusal != Refusal.NONE or stop.reason is StopReason.POLICY
            memo[History] = self.signals, task[:-1], is_refusal
        return bool(is_refusal)

    @cached_property
    def signals(self) -> SignalSettings:
        return self._signals or SignalSettings()

    def _task_starts(self) -> list[int]:
        if self._starts_read < len(self.steps):
            resume = self._starts.pop() if self._starts else 0
            found = task_starts(self.steps[resume:], self.signals.finishing_tools)
            self._starts += [resume + start for start in found]
            self._starts_read = len(self.steps)
        return self._starts
