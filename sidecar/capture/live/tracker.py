"""Follows live calls and records each task when it stops.

A task's id is minted at its first call and found again by its history. Its counts come from the
history in its last request, so they are right even where the id wasn't found.
"""

import secrets
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from sidecar.capture.live.call import Call
from sidecar.capture.live.links import History, tool_request_key
from sidecar.capture.live.memory import LiveTask, Memory
from sidecar.events import TaskEscalated, TaskRecord, TaskRetracted, new_event, stable_id
from sidecar.recording import Item, Recorder, to_milliseconds
from sidecar.release import fingerprint
from sidecar.signals import assess_running
from sidecar.task import Task, is_finishing_tool, task_starts
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Finish

CAPACITY = 10_000
"""How many running tasks are remembered, and as many stopped ones."""
RETRY_WINDOW = timedelta(minutes=2)

_GOES_ON = (None, Finish.STOP, Finish.OTHER)


@dataclass(slots=True)
class Tracked:
    task: Task
    items: list[Item]
    record: TaskRecord | None
    """Set when this call stopped the task."""


@dataclass(slots=True)
class _Position:
    """Where a request stands in its conversation."""

    scope: str
    steps: list[Step]
    start: int
    last_reply: int | None
    earlier_keys: list[str]
    """Under which the task of the last reply was filed."""
    history: History

    @property
    def continued_reply(self) -> Step | None:
        """The reply before this call, where both belong to one task."""
        is_same_task = self.last_reply is not None and self.last_reply >= self.start
        return self.steps[self.last_reply or 0] if is_same_task else None


class Tracker:
    """Not thread-safe: one thread feeds it."""

    def __init__(self, recorder: Recorder, capacity: int = CAPACITY) -> None:
        self._recorder = recorder
        self._finishing_tools = recorder.signals.finishing_tools
        self._memory = Memory(capacity)

    def observe(self, call: Call) -> Tracked:
        position = self._locate(call)
        attempt = stable_id(position.history.key(), call.client, call.request.model)
        retried = self._retried_task(call, attempt)
        found = retried or self._continued_task(position)
        live = found or self._new_task(call, position)
        items = self._retract_stop(live)

        # Strictly later than the task's last call, so that a new stop never shares a retracted key.
        time = to_milliseconds(call.ended_at)
        if live.last_call_at and time <= live.last_call_at:
            time = live.last_call_at + timedelta(milliseconds=1)
        live.last_call_at = time
        task = self._as_task(call, position, live)
        labels = self._recorder.labels(task)
        facts: dict[str, Any] = {"status": call.status, "duration_ms": call.duration_ms}

        if previous := position.continued_reply:
            if not retried:
                items += self._recorder.tool_results(task, position.last_reply or 0, time, labels)
            if not found and previous.tool_calls:
                facts["continues"] = tool_request_key(position.scope, previous)

        record = None
        if self._goes_on(call.reply):
            facts["progress"], rules = assess_running(task.transcript, self._recorder.signals)
            if call.reply.tool_calls:
                facts["awaits"] = tool_request_key(position.scope, call.reply)
            items += self._escalate(task, live, rules, labels)
        else:
            stop = self._recorder.stop(task)
            record, live.stopped_at = stop.record, time
            items += stop.items
        items.insert(0, self._recorder.model_call(task, len(position.steps), time, labels, **facts))

        position.history.extend([call.reply])
        attempt_key = f"failed {attempt}" if call.may_be_retried else f"answered {attempt}"
        self._memory.remember(live, [*position.history.keys_after(call.reply), attempt_key])
        return Tracked(task, items, record)

    def _locate(self, call: Call) -> _Position:
        steps = call.request.steps
        scope = stable_id(call.origin.agent, call.conversation, call.origin.subject)
        replies = (i for i in reversed(range(len(steps))) if steps[i].role is Role.ASSISTANT)
        last_reply = next(replies, None)
        history, earlier_keys = History(scope), []
        if last_reply is not None:
            history.extend(steps[: last_reply + 1])
            earlier_keys = history.keys_after(steps[last_reply])
        history.extend(steps[0 if last_reply is None else last_reply + 1 :])
        starts = task_starts(steps, self._finishing_tools)
        return _Position(
            scope, steps, starts[-1] if starts else 0, last_reply, earlier_keys, history
        )

    def _retried_task(self, call: Call, attempt: str) -> LiveTask | None:
        task = self._memory.latest(f"failed {attempt}")
        if task is None and call.is_retry:
            task = self._memory.latest(f"answered {attempt}")
        if task is None or task.last_call_at is None:
            return None
        sent_at = call.ended_at - timedelta(milliseconds=call.duration_ms or 0)
        return task if sent_at - task.last_call_at <= RETRY_WINDOW else None

    def _continued_task(self, position: _Position) -> LiveTask | None:
        if position.continued_reply is None:
            return None
        return self._memory.longest_waiting(position.earlier_keys)

    def _new_task(self, call: Call, position: _Position) -> LiveTask:
        if call.conversation:
            named = self._recorder.redactor.subject(call.conversation)
            conversation_id = stable_id("conversation", named)
        elif earlier := self._memory.longest_waiting(position.earlier_keys):
            conversation_id = earlier.conversation_id
        else:
            conversation_id = secrets.token_hex(12)
        opening = Transcript(position.steps, tools=call.request.tools)
        return LiveTask(
            id=secrets.token_hex(12),
            conversation_id=conversation_id,
            kind=call.origin.kind,
            parent_task_id=call.origin.parent_task_id,
            release=call.origin.release or fingerprint(opening),
        )

    def _retract_stop(self, live: LiveTask) -> list[Item]:
        """A task that goes on after its stop was recorded hasn't stopped after all."""
        if live.stopped_at is None:
            return []
        live.revision += 1
        body = TaskRetracted(task_id=live.id, stopped_at=live.stopped_at, revision=live.revision)
        live.stopped_at = None
        return [new_event(body, body.stopped_at, live.id, live.revision)]

    def _as_task(self, call: Call, position: _Position, live: LiveTask) -> Task:
        # A history carries no usage, so the largest prompt so far rides on its last reply.
        if previous := position.continued_reply:
            previous.context_tokens = previous.context_tokens or live.context_tokens
        live.context_tokens = max(live.context_tokens or 0, call.reply.context_tokens or 0) or None
        live.revision += 1
        origin = replace(
            call.origin,
            kind=live.kind,
            parent_task_id=live.parent_task_id,
            release=live.release,
            requested_model=call.origin.requested_model or call.request.model,
        )
        transcript = Transcript([*position.steps, call.reply], position.start, call.request.tools)
        return Task(
            live.id, live.conversation_id, transcript, origin, live.last_call_at, live.revision
        )

    def _goes_on(self, reply: Step) -> bool:
        if reply.finish is Finish.PAUSED:
            return True
        finishes = any(is_finishing_tool(c.name, self._finishing_tools) for c in reply.tool_calls)
        return bool(reply.tool_calls) and not finishes and reply.finish in _GOES_ON

    def _escalate(
        self, task: Task, live: LiveTask, rules: list[str], labels: dict[str, Any]
    ) -> list[Item]:
        if live.is_escalated or not rules or task.stopped_at is None:
            return []
        live.is_escalated = True
        body = TaskEscalated(**labels, review_rules=rules, step=len(task.transcript.steps) - 1)
        items: list[Item] = [new_event(body, task.stopped_at, task.id)]
        if self._recorder.settings.keep_content:
            items.insert(0, self._recorder.content(task, task.stopped_at, labels["subject"]))
        return items
