"""Finds the task that a call belongs to, and restores the steps that its request has lost.

A task is found again by its history. Its transcript is the history in its last request, so its
counts are right even where it wasn't found. Only what a request leaves out comes from memory.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from sys import intern

from cachetools import LRUCache

from sidecar.grouping import crews, handoffs, links, rules
from sidecar.grouping.call import Call
from sidecar.grouping.history_cache import HistoryCache
from sidecar.grouping.keys import has_unique_ids, tool_request_key
from sidecar.grouping.match import Match, as_sent, spliced
from sidecar.grouping.position import CallPosition
from sidecar.grouping.side_calls import SideCall, side_call
from sidecar.grouping.stored_history import StoredHistories
from sidecar.grouping.subagents import note_prompts, place_under_parent
from sidecar.grouping.task_index import TaskIndex, TrackedTask
from sidecar.providers.base import reply_steps
from sidecar.release import fingerprint
from sidecar.transcript import AgentSetup, Role, Step, Transcript
from sidecar.vocabulary import Finish, TaskKind

CAPACITY = 10_000
"""How many running tasks are remembered, and as many stopped ones."""
HISTORY_BYTES = 64 << 20
"""How much of running tasks' histories is held, and as much of the provider's stored ones."""

_ROUNDING = timedelta(milliseconds=5)


@dataclass(slots=True)
class GroupedCall:
    task: TrackedTask
    transcript: Transcript
    """The task up to this call's reply, which is its last step."""
    new_from: int
    """The results of tool calls made at or after this step are new with this call."""
    awaits: str | None = None
    """Names the tool request that this reply makes, alike on every replica."""
    continues: str | None = None
    """The tool request that this call answers, where the call that made it wasn't seen here."""
    repeats: list[str] | None = None
    """The requests before that one which weren't seen here either, the latest first."""
    interrupts: TrackedTask | None = None
    """For a side call: the unfinished task whose history it carries."""


class Grouper:
    """Takes calls in the order in which they ended. Not thread-safe.

    `name_conversation` turns the agent's own name for a conversation into its id.

    `is_log` is for a log file. Its times don't decide what is a retry, since logs date different
    moments of a call. It holds every call, so even a short tool-call id identifies a task.
    """

    def __init__(
        self,
        finishing_tools: Sequence[str],
        name_conversation: Callable[[str], str] = str,
        *,
        capacity: int = CAPACITY,
        history_bytes: int = HISTORY_BYTES,
        is_log: bool = False,
    ) -> None:
        self._finishing_tools = finishing_tools
        self._name_conversation = name_conversation
        self._is_log = is_log
        self._stored = StoredHistories(history_bytes)
        self._histories = HistoryCache(history_bytes)
        self._agents: LRUCache[str, dict[int, AgentSetup]] = LRUCache(history_bytes // 4, _size)
        """Of the tasks that were handed over, or may be."""
        self._index = TaskIndex(capacity, on_eviction=self._histories.drop)

    def add(self, call: Call) -> GroupedCall:
        resolved = self._stored.resolve(call)
        position = CallPosition(
            call, resolved.steps, reply_steps(call.reply), self._finishing_tools
        )
        if not self._index.latest(*position.earlier_keys):
            position = position.without_prefill() or position
        match = self._match(call, position)
        task, reply = match.task, position.reply
        task.is_partial |= resolved.has_gap and not task.is_spliced
        wants_tool = rules.asks_for_tool(reply, self._finishing_tools)
        task.is_stopped = call.is_pending or not rules.goes_on(reply.finish, wants_tool)
        task.last_call_at = call.ended_at
        self._remember(call, position, match)
        self._stored.store(call, resolved)

        last = replace(reply, finish=None) if call.is_pending else reply
        transcript = Transcript(
            [*match.steps, *position.said[:-1], last],
            match.start,
            call.request.tools,
            has_content=not call.is_pending,
            is_partial=task.is_partial,
        )
        transcript = self._with_agents(transcript, task, call, position)
        new_from = len(match.steps) if match.answered is None else match.answered
        grouped = GroupedCall(task, transcript, new_from, interrupts=match.interrupts)
        if reply.tool_calls and not task.is_stopped:
            grouped.awaits = tool_request_key(position.scope, reply)
        if match.unseen_from is not None and (keys := position.tool_requests(match.unseen_from)):
            grouped.continues, grouped.repeats = keys[0], keys[1:] or None
        return grouped

    def _with_agents(
        self, transcript: Transcript, task: TrackedTask, call: Call, position: CallPosition
    ) -> Transcript:
        agents = self._agents.pop(task.id, {})
        if agents or handoffs.may_hand_over(position.steps, position.reply):
            handoffs.note_agent(agents, transcript.task_steps, position.steps, call.request.tools)
            if _size(agents) <= self._agents.maxsize:
                self._agents[task.id] = agents
        return handoffs.with_agents(transcript, agents)

    def _match(self, call: Call, position: CallPosition) -> Match:
        offers_tools = bool(call.request.tools)
        if call.origin.kind is not TaskKind.SUBAGENT and (
            purpose := side_call(
                position.steps, position.reply, self._finishing_tools, offers_tools=offers_tools
            )
        ):
            return self._side_call(call, position, purpose)
        match = self._retried(call, position) or self._continued(position)
        match = match or self._resumed(call, position) or self._after_lost_link(call, position)
        if (
            not match
            and self._is_log
            and (failed := self._index.latest(*position.earlier_attempts()))
        ):
            match = as_sent(failed, position, None)
        if match and match.task.is_stopped and match.task.may_resume:
            match.answered = None  # The call that overflowed brought these results already.
        return match or self._begun(call, position)

    def _remember(self, call: Call, position: CallPosition, match: Match) -> None:
        """Index the task for the call that will follow."""
        task, reply = match.task, position.reply
        has_failed, is_side_call = rules.has_failed(reply.finish), task.kind is TaskKind.AUXILIARY
        steps = match.steps + ([] if has_failed else position.said)
        task.start, task.reply_at = match.start, len(match.steps)
        task.replies = _count_replies(steps[match.start :])
        task.may_resume = rules.may_resume(reply.finish, not task.is_stopped)
        task.answered_interjection = (
            task.is_stopped
            and not (has_failed or is_side_call)
            and rules.is_interjection(position.steps, self._finishing_tools)
        )
        note_prompts(task, call, reply)

        offered = links.offered(
            position.steps, reply, may_resume=task.may_resume and not is_side_call
        )
        if task.answered_interjection:
            offered += links.of_summary(reply)
        keys = [*position.next_keys(), position.attempt_key(has_failed=has_failed)]
        keys += [*task.delegations, *position.link_keys(offered)]
        if reply.finish is Finish.OVERFLOW:
            keys += position.earlier_keys[1:]  # The agent may try again with less.
        if task.kind is TaskKind.MAIN and call.conversation:
            keys.append(position.conversation_key)
        self._index.remember(task, keys)

        # After a plain answer, only another agent or a retry can take the task up again.
        is_quotable = any(links.follows_an_answer(link.kind) for link in offered)
        if task.may_resume or task.is_spliced or task.replies > 1 or is_quotable:
            self._histories.put([task.id], steps, is_likely=task.may_resume, extends=task.id)
        else:
            self._histories.drop(task.id)
        if match.summarises and not has_failed:
            keys = position.link_keys(links.of_summary(reply))
            self._index.remember(match.summarises, keys, keeps_others=True)

    def _retried(self, call: Call, position: CallPosition) -> Match | None:
        """The request repeats one that failed, or one whose reply the client says it missed."""
        attempts = list(position.failed_attempts())
        if call.is_retry:
            attempts.insert(1, (position.attempt_key(has_failed=False), []))
        for key, added in attempts:
            task = self._index.latest(key)
            if task is None or not self._is_in_time(task, call):
                continue
            if task.is_spliced and (held := self._histories.get(task.id)):
                return Match(task, held[: task.reply_at] + added, task.start)
            return as_sent(task, position, None)
        return None

    def _is_in_time(self, failed: TrackedTask, retry: Call) -> bool:
        if self._is_log or failed.last_call_at is None:
            return True
        waited = retry.sent_at - failed.last_call_at
        # A request that was sent before the other had failed is another user's.
        return waited <= rules.RETRY_WINDOW and (waited >= -_ROUNDING or retry.is_retry)

    def _continued(self, position: CallPosition) -> Match | None:
        """The request repeats a reply that we saw."""
        anchor, keys = position.last_reply, position.earlier_keys
        if anchor is None or position.continued_reply is None:
            return None
        has_log_ids = self._is_log and any(call.id for call in position.continued_reply.tool_calls)
        if has_log_ids:
            keys = [*keys, position.action_key(position.continued_reply)]
        if not self._index.latest(*keys):
            anchor, keys = self._earlier_reply(position) or (anchor, keys)
        if not (task := self._index.longest_waiting(keys)):
            return None
        missing = task.replies - _count_replies(position.steps[position.start : anchor + 1])
        # Old tool results are often blanked, which only an id can tell from another user's task.
        is_edited = not task.has_key(keys[0]) and (
            has_log_ids or has_unique_ids(position.steps[anchor])
        )
        held = self._histories.get(task.id) if missing > 0 or (is_edited and not missing) else None
        if held and (end := rules.last_reply(held)) is not None:
            match = spliced(task, position, held[: end + 1], position.steps[anchor + 1 :])
        else:
            task.is_partial |= missing > 0
            match = as_sent(task, position, anchor)
        if anchor != position.last_reply and position.steps[anchor].tool_calls:
            # Another replica saw the calls between, and has recorded the results that they brought.
            match.answered, match.unseen_from = rules.last_reply(match.steps), anchor + 1
        return match

    def _earlier_reply(self, position: CallPosition) -> tuple[int, list[str]] | None:
        """Where the last calls weren't seen: the latest reply that was, and its keys."""
        known = (each for each in position.replies_before_last() if self._index.latest(*each[1]))
        return next(known, None)

    def _after_lost_link(self, call: Call, position: CallPosition) -> Match | None:
        """A stored chain has lost a call, and only the conversation's name still leads back."""
        is_mid_task = call.request.follows and position.continued_reply
        task = self._index.latest(position.conversation_key) if is_mid_task else None
        if task is None or task.is_stopped:
            return None
        task.is_partial = True
        if held := self._histories.get(task.id):
            match = spliced(task, position, held, position.steps[position.last_reply :])
        else:
            match = as_sent(task, position, None)
        return replace(match, answered=rules.last_reply(match.steps))

    def _resumed(self, call: Call, position: CallPosition) -> Match | None:
        """The request has none of the task's replies, but a summary, or another agent's prompt."""
        if (previous := position.continued_reply) and previous.tool_calls:
            return None
        task, added = self._linked(call, position)
        if task and added and task.answered_interjection:
            return self._after_own_summary(call, position, task, added)
        if task is None or not (task.may_resume or (added and crews.context_of(added[0]))):
            return None
        if held := self._histories.get(task.id):
            return spliced(task, position, held, added)
        task.is_partial = True
        return as_sent(task, position, None)

    def _linked(self, call: Call, position: CallPosition) -> tuple[TrackedTask | None, list[Step]]:
        """The task that one of `links` finds, and the steps that the request adds to it."""
        for sought, added in links.sought(position.steps, position.start):
            for link, key in zip(sought, position.link_keys(sought), strict=True):
                if (task := self._index.latest(key)) and not (
                    links.needs_another_agent(link.kind)
                    and task.template == _template(call, position)
                ):
                    return task, added
            is_marked = added and position.steps[-len(added)].compaction
            if is_marked and (
                task := self._index.latest(*position.keys_of_marked_summary(added[0]))
            ):
                return task, added
        return None, []

    def _after_own_summary(
        self, call: Call, position: CallPosition, task: TrackedTask, added: list[Step]
    ) -> Match | None:
        """The task's last answer was a summary after all, since a fresh history opens with it."""
        held = self._histories.get(task.id)
        is_same_agent = task.template == _template(call, position)
        is_marked = any(step.compaction for step in position.steps)
        if not held or position.last_reply is not None or not (is_same_agent or is_marked):
            return None
        if self._index.latest(*position.link_keys(links.quoted_by(added[0]))) is not task:
            return None
        return replace(spliced(task, position, held[: task.reply_at - 1], added), answered=None)

    def _side_call(self, call: Call, position: CallPosition, purpose: SideCall) -> Match:
        """A side call often carries a task's history, but doesn't move that task on."""
        retried = self._retried(call, position)
        earlier = retried.task if retried else None
        carried = self._index.latest(*position.earlier_keys)
        if not carried and purpose is SideCall.COMPACTION:
            carried = self._summarised_after_gap(position)
        if earlier and earlier.kind is not TaskKind.AUXILIARY:
            carried, earlier = earlier, None
        parent = carried or self._index.latest(position.conversation_key)
        task = earlier or self._new_task(call, position, parent)
        task.kind = TaskKind.AUXILIARY
        task.parent_task_id = task.parent_task_id or (parent.id if parent else None)
        match = Match(task, position.steps, len(position.steps) - 1)
        match.interrupts = carried if carried and carried.may_resume else None
        if parent and purpose is SideCall.COMPACTION:
            match.summarises = parent
            if (held := self._histories.get(parent.id)) and held[-1].tool_calls:
                held += rules.last_results(position.steps)
                self._histories.put([parent.id], held, is_likely=True, extends=parent.id)
        return match

    def _summarised_after_gap(self, position: CallPosition) -> TrackedTask | None:
        """A request for a summary is the last to hold the steps of calls that weren't seen."""
        index, keys = self._earlier_reply(position) or (0, [])
        task = self._index.latest(*keys)
        if task and (held := self._histories.get(task.id)):
            unseen = position.steps[index + 1 : (position.last_reply or 0) + 1]
            self._histories.put([task.id], held + unseen, is_likely=True, extends=task.id)
        return task

    def _begun(self, call: Call, position: CallPosition) -> Match:
        earlier = self._index.longest_waiting(position.earlier_keys)
        is_midway = rules.begins_midway(position.steps, position.start)
        if earlier is None and is_midway:
            earlier = self._linked(call, position)[0]
        task = self._new_task(call, position, earlier)
        task.is_partial = is_midway and earlier is None
        if task.kind is TaskKind.MAIN and earlier and earlier.kind is TaskKind.SUBAGENT:
            task.kind, task.parent_task_id = earlier.kind, earlier.parent_task_id
            task.worker = earlier.worker
        elif task.kind is TaskKind.MAIN and position.last_reply is None:
            place_under_parent(task, self._index, call, position)
        answered = position.last_reply if position.continued_reply else None
        return Match(task, position.steps, position.start, answered, position.start)

    def _new_task(
        self, call: Call, position: CallPosition, earlier: TrackedTask | None
    ) -> TrackedTask:
        if named := call.conversation or call.request.thread:
            conversation_id = self._name_conversation(named)
        else:
            conversation_id = earlier.conversation_id if earlier else secrets.token_hex(12)
        template = _template(call, position)
        return TrackedTask(
            id=call.id or secrets.token_hex(12),
            conversation_id=conversation_id,
            kind=call.origin.kind,
            parent_task_id=call.origin.parent_task_id,
            release=call.origin.release or template,
            agent=call.origin.agent,
            client=intern(call.client),
            template=template,
        )


def _count_replies(steps: list[Step]) -> int:
    return [step.role for step in steps].count(Role.ASSISTANT)


def _size(agents: dict[int, AgentSetup]) -> int:
    """Roughly, in bytes. A tool's schema is taken for 2 KB."""
    return sum(500 + len(each.prompt) + 2000 * len(each.tools or ()) for each in agents.values())


def _template(call: Call, position: CallPosition) -> str | None:
    """Interned, like the client, since thousands of remembered tasks share it."""
    template = fingerprint(Transcript(position.steps, tools=call.request.tools))
    return template and intern(template)
