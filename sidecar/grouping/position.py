"""Where a request stands in its conversation, and the keys that lead to and from it."""

from collections.abc import Sequence
from dataclasses import replace

import re2

from sidecar.events import stable_id
from sidecar.grouping.call import Call
from sidecar.grouping.keys import (
    HistoryDigest,
    action_key,
    distinctive_lines,
    local_key,
    tool_request_key,
)
from sidecar.parsing import well_formed
from sidecar.providers.base import Reply, reply_steps
from sidecar.steps.summaries import own_words
from sidecar.steps.syntaxes import WrittenCall
from sidecar.task import normalised, task_starts
from sidecar.transcript import Role, Step, ToolCall

_MAX_PREFILL_LENGTH = 1000
_SUMMARY_LINES = 8
_LOOK_BACK = 6
_HANDOFFS = ("transfer_to_", "handoff", "hand_off")
_CALL_ID = re2.compile(r'"call_id": "([\w-]+)"')


class CallPosition:
    def __init__(
        self, call: Call, steps: list[Step], said: list[Step], finishing_tools: Sequence[str]
    ) -> None:
        self._call = call
        self._finishing_tools = finishing_tools
        self._given = steps
        self.scope = stable_id(call.origin.agent, call.conversation, call.origin.subject)
        self._caller = self.scope + call.client

        whole = normalised([*steps, *said], finishing_tools)
        self.steps, self.said = whole[: -len(said)], whole[-len(said) :]
        """The request's steps, and the reply's."""
        starts = task_starts(self.steps, finishing_tools)
        self.start = starts[-1] if starts else 0
        self.last_reply = last_reply(self.steps)

        self._history = HistoryDigest(self.scope)
        self.earlier_keys: list[str] = []
        """Under which the task of the last reply was filed."""
        if self.last_reply is not None:
            self._history.extend(self.steps[: self.last_reply + 1])
            self.earlier_keys = self._keys_of(self.steps[self.last_reply])
        self._history.extend(self.steps[0 if self.last_reply is None else self.last_reply + 1 :])
        self.attempt = stable_id(self._history.key(), call.client, call.request.model)
        """The same for a retry."""

    @property
    def reply(self) -> Step:
        return self.said[-1]

    @property
    def continued_reply(self) -> Step | None:
        """The reply before this call, where both belong to one task."""
        is_same_task = self.last_reply is not None and self.last_reply >= self.start
        return self.steps[self.last_reply or 0] if is_same_task else None

    @property
    def is_interjection(self) -> bool:
        """The request ends in a user's words that came while the agent was at work."""
        previous = self.continued_reply
        if not (previous and previous.tool_calls):
            return False
        return self.steps[-1].role is Role.USER and bool(own_words(self.steps[-1].text))

    def _keys_of(self, earlier: Step) -> list[str]:
        keys = self._history.keys_after(earlier)
        if follows := self._call.request.follows:
            keys.insert(0, local_key("reply", self.scope, follows))
        requests = [step.compaction for step in self.steps if step.role is Role.USER]
        is_written = any(isinstance(call, WrittenCall) for call in earlier.tool_calls)
        if earlier.tool_calls and (is_written or not requests or any(requests)):
            keys.append(action_key(self._caller, earlier))
        return keys

    def next_keys(self) -> list[str]:
        """Under which the request that follows this reply will look. Call it once."""
        self._history.extend(self.said)
        keys = self._history.keys_after(self.reply)
        if isinstance(self._call.reply, Reply) and self._call.reply.id:
            keys.append(local_key("reply", self.scope, self._call.reply.id))
        if self.reply.tool_calls:
            keys.append(action_key(self._caller, self.reply))
        if any(call.name.startswith(_HANDOFFS) for call in self.reply.tool_calls):
            keys += self.request_keys("handoff")
        return keys

    def without_prefill(self) -> "CallPosition | None":
        """Where the request ends in words put into the model's mouth, they begin the reply."""
        last = self._given[-1] if self._given else None
        if not last or last.role is not Role.ASSISTANT or self.last_reply != len(self.steps) - 1:
            return None
        if last.tool_calls or self.steps[-1].compaction or len(last.text) > _MAX_PREFILL_LENGTH:
            return None
        first, *rest = reply_steps(self._call.reply)
        if not first.text.startswith(last.text):  # Some servers repeat it.
            first = replace(first, text=last.text + first.text)
        return CallPosition(self._call, self._given[:-1], [first, *rest], self._finishing_tools)

    def answer_before(self) -> tuple[int, list[str]] | None:
        """A recent answer in this task, after which a framework wrote replies of its own."""
        for index in reversed(range(self.start, self.last_reply or 0)[-_LOOK_BACK:]):
            if self.steps[index].role is Role.ASSISTANT and not self.steps[index].tool_calls:
                history = HistoryDigest(self.scope)
                history.extend(self.steps[: index + 1])
                return index, history.keys_after(self.steps[index])
        return None

    def request_keys(self, purpose: str) -> list[str]:
        """Names the user's request, which outlasts most ways of shortening a history."""
        asked = (s for s in reversed(self.steps) if s.role is Role.USER and not s.compaction)
        words = next((text for step in asked if (text := own_words(step.text))), None)
        return [local_key(purpose, self._caller, words)] if words else []

    def summary_keys(self) -> list[str]:
        """For a reply that is a summary: under which a request that quotes it will look."""
        summary = self.reply.text.rpartition("</analysis>")[2].strip()
        lines = sorted(distinctive_lines(summary), key=len)[-_SUMMARY_LINES:]
        lines = lines or summary.split("\n")[:_SUMMARY_LINES]
        return [local_key("summary", self.scope, line.strip()) for line in lines if line.strip()]

    def quoted_keys(self, step: Step) -> list[str]:
        """The keys of the summaries, or the tool request, that a message may be quoting."""
        lines = distinctive_lines(step.text)
        # Harnesses put their own words before a summary's first line.
        lines += [step.text.strip(), *(line.partition(": ")[2] for line in lines[:3])]
        keys = [local_key("summary", self.scope, line) for line in lines]
        if step.compaction and (ids := _CALL_ID.findall(well_formed(step.text))):
            request = Step(Role.ASSISTANT, tool_calls=[ToolCall("", id=ids[-1])])
            keys.append(tool_request_key(self.scope, request))
        return keys


def last_reply(steps: list[Step]) -> int | None:
    replies = (i for i in reversed(range(len(steps))) if steps[i].role is Role.ASSISTANT)
    return next(replies, None)


def count_replies(steps: list[Step]) -> int:
    return sum(step.role is Role.ASSISTANT for step in steps)
