"""Builds one transcript from calls that are known to belong to one task.

Requests repeat, trim and rewrite their history, so only what is new in each is kept. Steps keep
their index once they are added.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sidecar.grouping import handoffs, links, rules
from sidecar.grouping.call import Call
from sidecar.grouping.keys import canonical_json
from sidecar.grouping.position import CallPosition
from sidecar.providers.base import Reference, reply_steps
from sidecar.task import normalised, task_starts
from sidecar.transcript import (
    AgentSetup,
    Role,
    Step,
    ToolSpec,
    Transcript,
)


class TranscriptBuilder:
    def __init__(self, finishing_tools: Sequence[str]) -> None:
        self.steps: list[Step] = []
        self.start = 0
        self.tools: list[ToolSpec] | None = None
        self.agents: dict[int, AgentSetup] = {}
        self.is_partial = False
        self.new_from = 0
        """The first step that changed since the owner last reset this."""
        self.last_reply: int | None = None
        self._finishing_tools = finishing_tools
        self._last_history: list[Step] = []
        self._replies: dict[object, int] = {}
        self._last_sent_at: datetime | None = None
        self._summary: set[links.Link] = set()

    def is_superseded(self, call: Call) -> bool:
        """Whether this is a failed call that the agent has already moved on from."""
        is_earlier = self._last_sent_at is not None and call.sent_at < self._last_sent_at
        return is_earlier and rules.has_failed(call.reply.finish)

    def add_request(self, call: Call) -> list[Step]:
        """Add what is new in a call's request, and return its reply's steps for `add_reply`."""
        self._forget_failed_attempt(call.is_retry)
        is_stateless = not (call.request.follows or call.request.thread)
        given = [step for step in call.request.steps if not isinstance(step, Reference)]
        position = CallPosition(call, given, reply_steps(call.reply), self._finishing_tools)
        if given and _key(given[-1]) not in self._replies:
            position = position.without_prefill() or position
        fresh = self._unseen(position.steps, is_stateless)
        if self.last_reply is not None:
            self._adopt_written_calls(self.last_reply, fresh)
            # Any other reply that looks new is the agent's rewording of one that we saw.
            missed = self._missed_replies(position.steps, self.steps[self.last_reply])
            fresh = [s for s in fresh if s.role is not Role.ASSISTANT or id(s) in missed]
        self._extend([self._marked_if_summary(step) for step in fresh])
        self._add_tools(call.request.tools)
        self._last_sent_at = call.sent_at
        if self.agents or handoffs.may_hand_over(position.steps, position.reply):
            so_far = [*self.steps[self.start :], *position.said]
            handoffs.note_agent(self.agents, so_far, position.steps, call.request.tools)
        return position.said

    def add_reply(self, said: list[Step], time: datetime) -> None:
        self._extend([replace(step, time=time) for step in said])
        self.last_reply = len(self.steps) - 1

    def add_compaction(self, call: Call) -> None:
        """Take from a side call that summarises this task the results that only it has."""
        self._summary = {*links.of_summary(call.reply)}
        if self.last_reply is not None and self.steps[self.last_reply].tool_calls:
            results = rules.last_results(normalised(call.request.steps, self._finishing_tools))
            self._extend(_without(results, self.steps[self.last_reply + 1 :]))

    def _marked_if_summary(self, step: Step) -> Step:
        is_summary = (
            self._summary and step.role is Role.USER and self._summary & {*links.quoted_by(step)}
        )
        return replace(step, compaction=True) if is_summary else step

    def _missed_replies(self, history: list[Step], last_seen: Step) -> set[int]:
        """The `id` of each reply that a history has after the last one that we saw."""
        missed, key = set[int](), _key(last_seen)
        for index in reversed(range(len(history))):
            if history[index].role is Role.ASSISTANT:
                if _key(history[index]) == key:
                    return missed
                if index and history[index - 1].role is Role.TOOL:
                    missed.add(id(history[index]))
        return set()

    def add_history(self, history: Transcript, time: datetime) -> None:
        """Take a framework's messages, some of which may be known."""
        known = len(self.steps)
        steps = normalised(history.steps, self._finishing_tools)
        fresh = self._unseen(steps, True, replied=self._last_sent_at is not None)
        self._extend([replace(step, time=time) for step in fresh])
        self._add_tools(history.tools)
        for index in range(max(known, self.start), len(self.steps)):
            if self.steps[index].role is Role.ASSISTANT:
                self.last_reply = index

    def replace_last_reply(self, reply: Step) -> None:
        if self.last_reply is not None:
            self.steps[self.last_reply] = reply

    def _adopt_written_calls(self, reply: int, fresh: list[Step]) -> None:
        """A tool call in plain text may show as one only once its result follows."""
        echo = fresh[0] if fresh and fresh[0].role is Role.ASSISTANT else None
        if echo and echo.tool_calls and not self.steps[reply].tool_calls:
            self.steps[reply] = replace(self.steps[reply], tool_calls=echo.tool_calls)

    def _forget_failed_attempt(self, is_retry: bool) -> None:
        """A call that is made again counts once."""
        last = len(self.steps) - 1
        if self.last_reply == last and (is_retry or rules.has_failed(self.steps[last].finish)):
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
            self.is_partial = rules.begins_midway(steps, self.start)
        for step in steps:
            if step.role is Role.ASSISTANT:
                self._replies[_key(step)] = len(self.steps)
            self.steps.append(step)

    def _add_tools(self, tools: list[ToolSpec] | None) -> None:
        if tools is not None:
            self.tools = list({tool.name: tool for tool in [*(self.tools or []), *tools]}.values())


def _key(step: Step) -> object:
    """Equal for two copies of a step, though one has lost the words beside its tool calls."""
    if step.tool_calls:
        calls = [(call.id, call.name, call.arguments) for call in step.tool_calls]
        return canonical_json(calls)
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
