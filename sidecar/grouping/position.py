"""Where a request stands in its conversation, and the keys that lead to and from it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import re2

from sidecar.events import stable_id
from sidecar.grouping.call import Call
from sidecar.grouping.keys import (
    HistoryDigest,
    action_key,
    has_unique_ids,
    local_key,
    tool_request_key,
)
from sidecar.grouping.links import Link, LinkKind
from sidecar.grouping.rules import MAX_FOLLOW_UPS, last_reply
from sidecar.parsing import well_formed
from sidecar.providers.base import ProviderReply, reply_steps
from sidecar.steps.syntaxes import WrittenCall
from sidecar.task import normalised, task_starts
from sidecar.transcript import Role, Step, ToolCall

_MAX_PREFILL_LENGTH = 1000
_LOOK_BACK = 6
_MAX_TOOL_REQUESTS = 500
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

        self._history = HistoryDigest(self.scope, self.steps)
        self.earlier_keys = [] if self.last_reply is None else self._keys_of(self.last_reply)
        """The keys that the task of the last reply is indexed under."""

    @property
    def reply(self) -> Step:
        return self.said[-1]

    @property
    def continued_reply(self) -> Step | None:
        """The reply before this call, where both belong to one task."""
        is_same_task = self.last_reply is not None and self.last_reply >= self.start
        return self.steps[self.last_reply or 0] if is_same_task else None

    @property
    def conversation_key(self) -> str:
        return local_key("conversation", self.scope)

    def action_key(self, reply: Step) -> str:
        return action_key(self._caller, reply)

    def attempt_key(self, *, has_failed: bool, without_last: int = 0) -> str:
        """The same for a retry. After a failure, that may go to another model."""
        history, call = self._history.key(len(self.steps) - without_last), self._call
        model = "" if has_failed else f"answered by {call.request.model}"
        return local_key("attempt", history, call.client, model)

    def failed_attempts(self) -> Iterator[tuple[str, list[Step]]]:
        """The keys of failed calls that this one may retry, each with the messages added since."""
        for count in range(min(MAX_FOLLOW_UPS + 1, len(self.steps) - self.start)):
            added = self.steps[len(self.steps) - count :]
            if added and added[0].role is not Role.USER:
                return
            yield self.attempt_key(has_failed=True, without_last=count), added

    def earlier_attempts(self) -> list[str]:
        """The keys of failed calls whose retry, never seen, gave one of this task's replies."""
        added = reversed(range(self.start + 1, len(self.steps)))
        return [
            self.attempt_key(has_failed=True, without_last=len(self.steps) - index)
            for index in added
            if self.steps[index].role is Role.ASSISTANT
        ]

    def _keys_of(self, index: int) -> list[str]:
        earlier, keys = self.steps[index], self._history.keys_after(index)
        if follows := self._call.request.follows:
            keys.insert(0, local_key("reply", self.scope, follows))
        user = Role.USER
        requests = [step.compaction for step in self.steps if step.role is user]
        is_written = any(isinstance(call, WrittenCall) for call in earlier.tool_calls)
        if earlier.tool_calls and (is_written or not requests or any(requests)):
            keys.append(self.action_key(earlier))
        return keys

    def next_keys(self) -> list[str]:
        """The keys that the request after this reply will look up. Call it once."""
        self._history.extend(self.said)
        keys = self._history.keys_after(len(self.steps) + len(self.said) - 1)
        if isinstance(self._call.reply, ProviderReply) and self._call.reply.id:
            keys.append(local_key("reply", self.scope, self._call.reply.id))
        if self.reply.tool_calls:
            keys.append(self.action_key(self.reply))
        return keys

    def without_prefill(self) -> "CallPosition | None":
        """Where the request ends in the opening of the model's reply, that joins the reply."""
        last = self._given[-1] if self._given else None
        if not last or last.role is not Role.ASSISTANT or self.last_reply != len(self.steps) - 1:
            return None
        if last.tool_calls or self.steps[-1].compaction or len(last.text) > _MAX_PREFILL_LENGTH:
            return None
        first, *rest = reply_steps(self._call.reply)
        if not first.text.startswith(last.text):  # Some servers repeat it.
            first = replace(first, text=last.text + first.text)
        return CallPosition(self._call, self._given[:-1], [first, *rest], self._finishing_tools)

    def replies_before_last(self) -> Iterator[tuple[int, list[str]]]:
        """This task's other replies, the latest first, each with its index and keys.

        The calls after one of them were never seen, or a framework wrote their replies itself.
        """
        last = self.last_reply or 0
        for index in reversed(range(self.start, last)):
            step = self.steps[index]
            if step.role is not Role.ASSISTANT:
                continue
            if has_unique_ids(step):  # They outlast a trimmed or edited history.
                yield index, [self._history.key(index + 1), tool_request_key(self.scope, step)]
            elif step.tool_calls or last - index > _LOOK_BACK:
                yield index, [self._history.key(index + 1)]
            else:
                yield index, self._history.keys_after(index)

    def tool_requests(self, since: int) -> list[str]:
        """The keys of the tool requests from this step on, the latest first, if one is awaited."""
        if not (self.continued_reply and self.continued_reply.tool_calls):
            return []
        asking = [step for step in self.steps[since:] if step.tool_calls][-_MAX_TOOL_REQUESTS:]
        return [tool_request_key(self.scope, step) for step in reversed(asking)]

    def link_keys(self, links: Iterable[Link]) -> list[str]:
        """A harness may ask for a summary with another client than its agent's."""
        return [
            local_key(self.scope if link.kind is LinkKind.SUMMARY else self._caller, *link)
            for link in links
        ]

    def keys_of_marked_summary(self, summary: Step) -> list[str]:
        """A known kind of summary may quote a tool request, or come in a named conversation."""
        keys = []
        if ids := _CALL_ID.findall(well_formed(summary.text)):
            request = Step(Role.ASSISTANT, tool_calls=[ToolCall("", id=ids[-1])])
            keys.append(tool_request_key(self.scope, request))
        return [*keys, self.conversation_key]
