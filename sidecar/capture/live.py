"""Follows live calls and records each task when it stops.

A task's id is minted at its first call and found again by its history. Its counts come from the
history in its last request, so they are right even where the id wasn't found. Only what a request
leaves out comes from memory.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sidecar.events import Event, TaskEscalated, TaskRecord, TaskRetracted, new_event, stable_id
from sidecar.grouping.call import Call
from sidecar.grouping.grouper import Found, Grouper
from sidecar.grouping.keys import tool_request_key
from sidecar.grouping.position import CallPosition, last_reply
from sidecar.grouping.stored_history import StoredHistories
from sidecar.grouping.task_index import TrackedTask
from sidecar.partial_history import in_doubt
from sidecar.providers.base import Reply, reply_steps
from sidecar.recording import Item, Recorder
from sidecar.signals import assess_running
from sidecar.task import Task, ends_task
from sidecar.times import to_milliseconds
from sidecar.transcript import Step, Transcript
from sidecar.vocabulary import Finish

CAPACITY = 10_000
"""How many running tasks are remembered, and as many stopped ones."""
HISTORY_BYTES = 64 << 20
"""How much of running tasks' histories is held, and as much of the provider's stored ones."""

_GOES_ON = (None, Finish.STOP, Finish.OTHER)


@dataclass(slots=True)
class RecordedCall:
    task: Task
    items: list[Item]
    record: TaskRecord | None
    """Set when this call stopped the task."""


class LiveRecorder:
    """Not thread-safe: one thread feeds it."""

    def __init__(
        self, recorder: Recorder, capacity: int = CAPACITY, history_bytes: int = HISTORY_BYTES
    ) -> None:
        self._recorder = recorder
        self._finishing_tools = recorder.signals.finishing_tools
        self._stored = StoredHistories(history_bytes)
        self._grouper = Grouper(
            capacity,
            history_bytes,
            lambda name: stable_id("conversation", recorder.redactor.subject(name)),
        )

    def observe(self, call: Call) -> RecordedCall:
        resolved = self._stored.resolve(call)
        position = CallPosition(
            call, resolved.steps, reply_steps(call.reply), self._finishing_tools
        )
        if not self._grouper.knows(position):
            position = position.without_prefill() or position
        found = self._grouper.find(call, position)
        live, reply = found.task, position.reply
        live.is_partial |= resolved.has_gap and not live.is_spliced
        items = self._retract_stop(live)

        # Strictly later than the task's last call, so that a new stop never shares a retracted key.
        time = to_milliseconds(call.ended_at)
        if live.last_call_at and time <= live.last_call_at:
            time = live.last_call_at + timedelta(milliseconds=1)
        live.last_call_at = time
        task = self._as_task(call, found, position.said)
        labels = self._recorder.labels(task)
        facts: dict[str, Any] = {"status": call.status, "duration_ms": call.duration_ms}

        items += self._new_results(task, found, time, labels)
        previous = position.continued_reply
        if found.is_new and previous and previous.tool_calls:
            facts["continues"] = tool_request_key(position.scope, previous)

        record = None
        if task.transcript.has_content and self._goes_on(reply):
            facts["progress"], rules = assess_running(task.transcript, self._recorder.signals)
            if reply.tool_calls:
                facts["awaits"] = tool_request_key(position.scope, reply)
            items += self._escalate(task, live, rules, labels)
        else:
            stop = self._recorder.stop(task, labels)
            stop = in_doubt(stop) if live.is_partial else stop
            record, live.stopped_at = stop.record, time
            items += stop.items
        index = len(task.transcript.steps) - 1
        items.insert(0, self._recorder.model_call(task, index, time, labels, **facts))

        self._grouper.file(call, position, found, is_running=record is None)
        self._stored.store(call, resolved)
        return RecordedCall(task, items, record)

    def _new_results(
        self, task: Task, found: Found, time: datetime, labels: dict[str, Any]
    ) -> list[Event[Any]]:
        """Results of the agent's tools come with the request, and the provider's with the reply."""
        since = len(found.steps) if found.answered is None else found.answered
        if since == len(task.transcript.steps) - 1:
            return []
        return self._recorder.tool_results(task, since, time, labels)

    def _retract_stop(self, live: TrackedTask) -> list[Item]:
        """A task that goes on after its stop was recorded hasn't stopped after all."""
        if live.stopped_at is None:
            return []
        live.revision += 1
        body = TaskRetracted(task_id=live.id, stopped_at=live.stopped_at, revision=live.revision)
        live.stopped_at = None
        return [new_event(body, body.stopped_at, live.id, live.revision)]

    def _as_task(self, call: Call, found: Found, said: list[Step]) -> Task:
        live, steps = found.task, [*found.steps, *said]
        # A history carries no usage, so the largest prompt so far rides on its last reply.
        earlier = last_reply(found.steps)
        if earlier is not None and earlier >= found.start and live.context_tokens:
            steps[earlier] = replace(steps[earlier], context_tokens=live.context_tokens)
        live.context_tokens = max(live.context_tokens or 0, call.reply.context_tokens or 0) or None
        live.revision += 1
        origin = replace(
            call.origin,
            kind=live.kind,
            parent_task_id=live.parent_task_id,
            release=live.release,
            requested_model=call.origin.requested_model or call.request.model,
        )
        # A background call is answered where we don't see it.
        is_seen = not (isinstance(call.reply, Reply) and call.reply.is_pending)
        if not is_seen:
            steps[-1] = replace(steps[-1], finish=None)
        transcript = Transcript(steps, found.start, call.request.tools, has_content=is_seen)
        return Task(
            live.id, live.conversation_id, transcript, origin, live.last_call_at, live.revision
        )

    def _goes_on(self, reply: Step) -> bool:
        if reply.finish is Finish.PAUSED:
            return True
        finishes = any(ends_task(c, self._finishing_tools) for c in reply.tool_calls)
        return bool(reply.tool_calls) and not finishes and reply.finish in _GOES_ON

    def _escalate(
        self, task: Task, live: TrackedTask, rules: list[str], labels: dict[str, Any]
    ) -> list[Item]:
        if live.is_escalated or not rules or task.stopped_at is None:
            return []
        live.is_escalated = True
        body = TaskEscalated(**labels, review_rules=rules, step=len(task.transcript.steps) - 1)
        items: list[Item] = [new_event(body, task.stopped_at, task.id)]
        if self._recorder.settings.keep_content:
            items.insert(0, self._recorder.content(task, task.stopped_at, labels["subject"]))
        return items
