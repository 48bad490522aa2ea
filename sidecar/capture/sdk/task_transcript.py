"""Builds one transcript from what happens inside a task context.

Requests repeat, trim and rewrite their history, so the journal keeps only what is new in each.
Steps are only ever added, and keep their index.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sidecar.grouping import Call
from sidecar.grouping.position import CallPosition
from sidecar.providers.base import Reference, reply_steps
from sidecar.task import normalised, task_starts
from sidecar.transcript import (
    Exchange,
    Reported,
    Role,
    Step,
    ToolCall,
    ToolSpec,
    Transcript,
    exchanges,
)
from sidecar.vocabulary import Finish

_BROKEN = (Finish.ERROR, Finish.INTERRUPTED, Finish.MALFORMED, Finish.OVERFLOW)


@dataclass(slots=True)
class ToolRun:
    """What the tool decorator saw."""

    call: ToolCall
    result: Step


class TaskTranscript:
    def __init__(self, finishing_tools: Sequence[str]) -> None:
        self.steps: list[Step] = []
        self.start = 0
        self.tools: list[ToolSpec] | None = None
        self.reported = Reported()
        self.runs: list[ToolRun] = []
        """Those that no step shows yet."""
        self.new_from = 0
        """The first step that changed since the owner last reset this."""
        self.last_reply: int | None = None
        self._finishing_tools = finishing_tools
        self._last_history: list[Step] = []
        self._replies: dict[object, int] = {}
        self._matched: set[int] = set()
        self._last_sent_at: datetime | None = None
        self._recent_from = 0

    def transcript(self) -> Transcript:
        """A copy that later entries leave alone."""
        reported = replace(
            self.reported,
            acceptance_items=dict(self.reported.acceptance_items),
            approaches=list(self.reported.approaches),
        )
        return Transcript(
            list(self.steps),
            self.start,
            self.tools,
            reported=None if reported == Reported() else reported,
        )

    def so_far(self) -> Transcript:
        """The transcript with the tool runs that no request has shown yet."""
        draft = TaskTranscript(self._finishing_tools)
        vars(draft).update(vars(self), steps=list(self.steps), _matched=set(self._matched))
        draft.attach_runs()
        return draft.transcript()

    def is_superseded(self, call: Call) -> bool:
        """Whether this is a broken call that the agent has already moved on from."""
        is_earlier = self._last_sent_at is not None and sent_at(call) < self._last_sent_at
        return is_earlier and call.reply.finish in _BROKEN

    def add_call(self, call: Call) -> None:
        self._forget_failed_attempt(call.is_retry)
        is_stateless = not (call.request.follows or call.request.thread)
        given = [step for step in call.request.steps if not isinstance(step, Reference)]
        position = CallPosition(call, given, reply_steps(call.reply), self._finishing_tools)
        if given and _key(given[-1]) not in self._replies:
            position = position.without_prefill() or position
        fresh = self._unseen(position.steps, is_stateless)
        if self.last_reply is not None:
            self._adopt_written_calls(self.last_reply, fresh)
            # Every reply was seen as it came. One that looks new is the agent's rewording of it.
            fresh = [step for step in fresh if step.role is not Role.ASSISTANT]
        self._extend(fresh)
        self._add_tools(call.request.tools)
        self.attach_runs(before=sent_at(call) + timedelta(milliseconds=1))
        self._recent_from = len(self.steps)
        self._extend([replace(step, time=call.ended_at) for step in position.said])
        self.last_reply = len(self.steps) - 1
        self._last_sent_at = sent_at(call)

    def add_history(self, history: Transcript, time: datetime) -> None:
        """Take a framework's messages, some of which may be known."""
        known = len(self.steps)
        steps = normalised(history.steps, self._finishing_tools)
        fresh = self._unseen(steps, True, replied=self._last_sent_at is not None)
        self._extend([replace(step, time=time) for step in fresh])
        self._add_tools(history.tools)
        self.attach_runs(only_answered=True)
        for index in range(max(known, self.start), len(self.steps)):
            if self.steps[index].role is Role.ASSISTANT:
                self.last_reply = index

    def replace_last_reply(self, reply: Step) -> None:
        if self.last_reply is not None:
            self.steps[self.last_reply] = reply

    def attach_runs(self, before: datetime | None = None, only_answered: bool = False) -> None:
        """Join each run to the call that asked for it. A run that none asked for gets steps."""
        if not self.runs:
            return
        asked = [e for e in exchanges(self.steps, self.start) if id(e.call) not in self._matched]
        runs, self.runs = self.runs, []
        for run in runs:
            is_later = before and run.result.time and run.result.time > before
            exchange = None if is_later else self._asking(run, asked)
            if is_later or (only_answered and not (exchange and exchange.result)):
                self.runs.append(run)
            elif exchange is None:
                # An assistant's step would count as a model call.
                self._matched.add(id(run.call))
                self.steps += [Step(Role.SYSTEM, tool_calls=[run.call]), run.result]
            else:
                self._matched.add(id(exchange.call))
                self._note_result(exchange, run.result)

    def _asking(self, run: ToolRun, asked: list[Exchange]) -> Exchange | None:
        def likeness(exchange: Exchange) -> int:
            given, ran = exchange.call, run.call
            fits = all(ran.arguments.get(key) == value for key, value in given.arguments.items())
            if given.name == ran.name and fits:
                return 3
            if exchange.call_step < self._recent_from:
                return 0
            # A framework may offer the function under another name, or convert its arguments.
            is_echo = exchange.result is not None and exchange.result.text == run.result.text
            return 2 if given.name == ran.name else int(is_echo or (fits and bool(given.arguments)))

        best = max(
            (e for e in asked if id(e.call) not in self._matched), key=likeness, default=None
        )
        return best if best and likeness(best) else None

    def _note_result(self, exchange: Exchange, result: Step) -> None:
        if exchange.result is None or exchange.result_step is None:
            self.steps.append(
                replace(result, call_id=exchange.call.id, tool_name=exchange.call.name)
            )
        else:
            # The text stays what the model was shown.
            self.steps[exchange.result_step] = replace(
                exchange.result,
                is_error=result.is_error or exchange.result.is_error,
                withheld_by=result.withheld_by,
            )

    def _adopt_written_calls(self, reply: int, fresh: list[Step]) -> None:
        """A tool call in plain text may show as one only once its result follows."""
        echo = fresh[0] if fresh and fresh[0].role is Role.ASSISTANT else None
        if echo and echo.tool_calls and not self.steps[reply].tool_calls:
            self.steps[reply] = replace(self.steps[reply], tool_calls=echo.tool_calls)

    def _forget_failed_attempt(self, is_retry: bool) -> None:
        """As at the proxy, a call that is made again counts once."""
        last = len(self.steps) - 1
        if self.last_reply == last and (is_retry or self.steps[last].finish in _BROKEN):
            self._replies.pop(_key(self.steps.pop()), None)
            self.new_from = min(self.new_from, last)
            earlier = reversed(range(self.start, last))
            self.last_reply = next((i for i in earlier if self.steps[i].time), None)

    def _unseen(self, history: list[Step], is_stateless: bool, replied: bool = False) -> list[Step]:
        spoken = [step for step in history if step.role is not Role.SYSTEM]
        before, self._last_history = self._last_history, spoken
        if not self.steps:
            return history
        count = len(before)
        ends = [(before[i], spoken[i]) for i in (0, count - 1)] if 0 < count <= len(spoken) else []
        if is_stateless and not replied and ends and all(_key(a) == _key(b) for a, b in ends):
            return spoken[count:]
        tail, known = history, self.steps
        if not is_stateless and self.last_reply is not None:
            tail, known = spoken, self.steps[self.last_reply + 1 :]
        for index in reversed(range(len(history))):
            if history[index].role is Role.ASSISTANT and _key(history[index]) in self._replies:
                tail = history[index + 1 :]
                known = self.steps[self._replies[_key(history[index])] + 1 :]
                break
        return _without(tail, known)

    def _extend(self, steps: list[Step]) -> None:
        if not self.steps and steps:
            starts = task_starts(steps, self._finishing_tools)
            self.start = starts[-1] if starts else 0
        for step in steps:
            if step.role is Role.ASSISTANT:
                self._replies[_key(step)] = len(self.steps)
            self.steps.append(step)

    def _add_tools(self, tools: list[ToolSpec] | None) -> None:
        if tools is not None:
            self.tools = list({tool.name: tool for tool in [*(self.tools or []), *tools]}.values())


def sent_at(call: Call) -> datetime:
    return call.ended_at - timedelta(milliseconds=call.duration_ms or 0)


def _key(step: Step) -> object:
    """Equal for two copies of a step, though one has lost the words beside its tool calls."""
    if step.tool_calls:
        calls = [(call.id, call.name, call.arguments) for call in step.tool_calls]
        return json.dumps(calls, sort_keys=True, default=str)
    return step.role, step.call_id, step.text.strip()


def _without(steps: list[Step], known: list[Step]) -> list[Step]:
    def key(step: Step) -> object:
        # Old results get shortened, but keep their id.
        return step.call_id or _key(step)

    left = Counter(map(key, known))
    fresh = []
    for step in steps:
        left[key(step)] -= 1
        if left[key(step)] < 0:
            fresh.append(step)
    return fresh
