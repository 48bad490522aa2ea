"""Finds the task that a call belongs to, and gives it back the steps that its request has lost."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from sys import intern

from sidecar.grouping.call import Call
from sidecar.grouping.history_cache import HistoryCache
from sidecar.grouping.keys import has_unique_ids, local_key
from sidecar.grouping.position import CallPosition, count_replies, last_reply
from sidecar.grouping.side_calls import SideCall, side_call
from sidecar.grouping.subagents import find_parent, note_prompts
from sidecar.grouping.task_index import TaskIndex, TrackedTask
from sidecar.release import fingerprint
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Finish, TaskKind

RETRY_WINDOW = timedelta(minutes=2)
_ROUNDING = timedelta(milliseconds=5)

_UNANSWERED = (Finish.ERROR, Finish.INTERRUPTED, Finish.MALFORMED, Finish.OVERFLOW)


@dataclass(slots=True)
class Found:
    task: TrackedTask
    steps: list[Step]
    """The task's transcript before this call's reply."""
    start: int
    answered: int | None = None
    """The reply whose tool results are new with this call."""
    is_new: bool = False
    compacts: TrackedTask | None = None
    """The task whose history this call summarises."""


class Grouper:
    def __init__(self, capacity: int, limit: int, name_conversation: Callable[[str], str]) -> None:
        self._histories = HistoryCache(limit)
        self._index = TaskIndex(capacity, on_eviction=self._histories.drop)
        self._name_conversation = name_conversation

    def knows(self, position: CallPosition) -> bool:
        return self._index.latest(*position.earlier_keys) is not None

    def find(self, call: Call, position: CallPosition) -> Found:
        purpose = None
        if not position.reply.tool_calls and call.origin.kind is TaskKind.MAIN:
            purpose = side_call(
                position.steps,
                offers_tools=bool(call.request.tools),
                is_mid_task=position.is_interjection,
            )
        retried = self._retried(call, position)
        if purpose:
            return self._aside(call, position, purpose, retried)
        found = retried or self._continued(position) or self._resumed(call, position)
        if found and found.task.stopped_at and found.task.may_resume:
            found.answered = None  # The call that overflowed brought these results already.
        return found or self._begun(call, position)

    def file(self, call: Call, position: CallPosition, found: Found, *, is_running: bool) -> None:
        """Remember the task for the call that will follow."""
        task, finish = found.task, position.reply.finish
        is_answered = finish not in _UNANSWERED
        steps = found.steps + position.said * is_answered
        task.start, task.reply_at = found.start, len(found.steps)
        task.replies = count_replies(steps[found.start :])
        task.may_resume = is_running or finish is Finish.OVERFLOW
        has_answered = is_answered and not is_running and task.kind is not TaskKind.AUXILIARY
        task.answered_interjection = has_answered and position.is_interjection
        note_prompts(task, call, position.reply)

        outcome = "failed" if call.may_be_retried else "answered"
        keys = [*position.next_keys(), f"{outcome} {position.attempt}", *task.delegations]
        if finish is Finish.OVERFLOW:
            keys += position.earlier_keys[1:]  # The agent may try again with less.
        if position.reply.compaction or task.answered_interjection:
            keys += position.summary_keys()
        if task.may_resume and task.kind is not TaskKind.AUXILIARY:
            keys += position.request_keys("request")
        if task.kind is TaskKind.MAIN and call.conversation:
            keys.append(local_key("conversation", position.scope))
        self._index.remember(task, keys)

        # After a plain answer, only another agent or a retry can take the task up again.
        if task.may_resume or task.is_spliced or task.replies > 1:
            self._histories.put([task.id], steps, is_likely=task.may_resume, extends=task.id)
        else:
            self._histories.drop(task.id)
        if found.compacts and is_answered:
            self._index.remember(found.compacts, position.summary_keys(), keeps_others=True)

    def _retried(self, call: Call, position: CallPosition) -> Found | None:
        task = self._index.latest(f"failed {position.attempt}")
        if task is None and call.is_retry:
            task = self._index.latest(f"answered {position.attempt}")
        if task is None or task.last_call_at is None:
            return None
        sent_at = call.ended_at - timedelta(milliseconds=call.duration_ms or 0)
        waited = sent_at - task.last_call_at
        # A request that was sent before the other had failed is another user's.
        if waited > RETRY_WINDOW or (waited < -_ROUNDING and not call.is_retry):
            return None
        if task.is_spliced and (held := self._histories.get(task.id)):
            return Found(task, held[: task.reply_at], task.start)
        return _as_sent(task, position, None)

    def _continued(self, position: CallPosition) -> Found | None:
        """The request repeats a reply that we saw."""
        anchor, keys = position.last_reply, position.earlier_keys
        if anchor is None or position.continued_reply is None:
            return None
        if not self._index.latest(*keys) and (earlier := position.answer_before()):
            anchor, keys = earlier
        if not (task := self._index.longest_waiting(keys)):
            return None
        missing = task.replies - count_replies(position.steps[position.start : anchor + 1])
        # Old tool results are often blanked, which only an id can tell from another user's task.
        is_edited = not task.has_key(keys[0]) and has_unique_ids(position.steps[anchor])
        held = self._histories.get(task.id) if missing > 0 or (is_edited and not missing) else None
        if held and (end := last_reply(held)) is not None:
            return _spliced(task, position, held[: end + 1], position.steps[anchor + 1 :])
        task.is_partial |= missing > 0
        return _as_sent(task, position, anchor)

    def _resumed(self, call: Call, position: CallPosition) -> Found | None:
        """The request has none of the task's replies, but a summary, or another agent's prompt."""
        previous = position.continued_reply
        if previous and previous.tool_calls:
            return None
        task, added = self._summarised(position)
        if task and task.answered_interjection:
            return self._after_own_summary(call, position, task, added)
        if task is None and not previous:
            task = self._index.latest(*position.request_keys("handoff"))
            if task and task.template == _template(call, position):
                return None  # Another user, with the same request.
        if task is None or not task.may_resume:
            return None
        if held := self._histories.get(task.id):
            return _spliced(task, position, held, added)
        task.is_partial = True
        return _as_sent(task, position, None)

    def _after_own_summary(
        self, call: Call, position: CallPosition, task: TrackedTask, added: list[Step]
    ) -> Found | None:
        """The task's last answer was a summary after all, since a fresh history opens with it."""
        held = self._histories.get(task.id)
        is_same_agent = task.template == _template(call, position)
        is_marked = any(step.compaction for step in position.steps)
        if not held or position.last_reply is not None or not (is_same_agent or is_marked):
            return None
        if self._index.latest(*position.quoted_keys(added[0])) is not task:
            return None
        return replace(_spliced(task, position, held[: task.reply_at - 1], added), answered=None)

    def _summarised(self, position: CallPosition) -> tuple[TrackedTask | None, list[Step]]:
        """The task that a summary in this one stands for, and the steps from that summary on."""
        steps = position.steps
        for index in reversed(range(position.start, len(steps))[-4:]):
            step = steps[index]
            if step.role is not Role.USER and not step.compaction:
                continue
            keys = position.quoted_keys(step)
            if step.compaction:
                keys += position.request_keys("request")
                keys.append(local_key("conversation", position.scope))
            if task := self._index.latest(*keys):
                summary = replace(step, role=Role.USER, compaction=True)
                return task, [summary, *steps[index + 1 :]]
        return None, []

    def _aside(
        self, call: Call, position: CallPosition, purpose: SideCall, retried: Found | None
    ) -> Found:
        """A side call often carries a task's history, but doesn't move that task on."""
        named = local_key("conversation", position.scope)
        parent = self._index.latest(*position.earlier_keys, named)
        task = retried.task if retried else self._new_task(call, position, parent)
        task.kind, task.parent_task_id = TaskKind.AUXILIARY, parent.id if parent else None
        found = Found(task, position.steps, len(position.steps) - 1)
        if parent and purpose is SideCall.COMPACTION:
            found.compacts = parent
            self._keep_last_results(parent, position)
        return found

    def _keep_last_results(self, task: TrackedTask, position: CallPosition) -> None:
        """The results that filled the context may appear in no other request."""
        held = self._histories.get(task.id)
        if held and held[-1].tool_calls and position.last_reply is not None:
            results = [s for s in position.steps[position.last_reply :] if s.role is Role.TOOL]
            self._histories.put([task.id], held + results, is_likely=True, extends=task.id)

    def _begun(self, call: Call, position: CallPosition) -> Found:
        earlier = self._index.longest_waiting(position.earlier_keys)
        is_compacted = any(step.compaction for step in position.steps[position.start :])
        if earlier is None and is_compacted:
            earlier = self._summarised(position)[0]
        task = self._new_task(call, position, earlier)
        task.is_partial = is_compacted and earlier is None
        if task.kind is TaskKind.MAIN and earlier and earlier.kind is TaskKind.SUBAGENT:
            task.kind, task.parent_task_id = earlier.kind, earlier.parent_task_id
        elif task.kind is TaskKind.MAIN and position.last_reply is None:
            whole = position.steps + position.said
            if delegation := find_parent(self._index, call, whole, task.template):
                task.parent_task_id, task.kind = delegation[0].id, delegation[1]
        answered = position.last_reply if position.continued_reply else None
        return Found(task, position.steps, position.start, answered, is_new=True)

    def _new_task(
        self, call: Call, position: CallPosition, earlier: TrackedTask | None
    ) -> TrackedTask:
        if named := call.conversation or call.request.thread:
            conversation_id = self._name_conversation(named)
        else:
            conversation_id = earlier.conversation_id if earlier else secrets.token_hex(12)
        template = _template(call, position)
        return TrackedTask(
            id=secrets.token_hex(12),
            conversation_id=conversation_id,
            kind=call.origin.kind,
            parent_task_id=call.origin.parent_task_id,
            release=call.origin.release or template,
            agent=call.origin.agent,
            client=intern(call.client),
            template=template,
        )


def _template(call: Call, position: CallPosition) -> str | None:
    """Interned, like the client, since thousands of remembered tasks share it."""
    template = fingerprint(Transcript(position.steps, tools=call.request.tools))
    return template and intern(template)


def _as_sent(task: TrackedTask, position: CallPosition, answered: int | None) -> Found:
    task.is_spliced = False
    return Found(task, position.steps, position.start, answered)


def _spliced(
    task: TrackedTask, position: CallPosition, held: list[Step], added: list[Step]
) -> Found:
    task.is_spliced = True
    # The instructions that count are those in force now.
    for index, (old, new) in enumerate(zip(held, position.steps, strict=False)):
        if old.role is not Role.SYSTEM or new.role is not Role.SYSTEM:
            break
        held[index] = old if old.text == new.text else new
    answered = last_reply(held)
    is_own = answered is not None and answered >= task.start
    return Found(task, held + added, task.start, answered if is_own else None)
