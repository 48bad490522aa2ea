"""Turns the SDK's observations into events, wherever the spool and the hash key are."""

import logging
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from cachetools import LRUCache

from sidecar.capture.compression import TooLargeError
from sidecar.capture.live import LiveRecorder
from sidecar.capture.proxy.reading import read_call
from sidecar.capture.sdk.observations import (
    MAX_CALL_BYTES,
    Labels,
    Losses,
    Observation,
    Report,
    TaskUpdate,
    UngroupedCall,
)
from sidecar.errors import describe_fault
from sidecar.events import Content, TaskReport, new_event, stable_id
from sidecar.grouping.rules import goes_on
from sidecar.grouping.side_calls import side_call_of
from sidecar.ids import TaskKeys
from sidecar.providers.message_cache import MessageCache
from sidecar.recording import DEFAULT_AGENT, Item, Recorder, gap_event
from sidecar.task import CapturedTask, Origin
from sidecar.times import to_milliseconds
from sidecar.transcript import Role
from sidecar.vocabulary import TaskKind, Via

_REMEMBERED_ESCALATIONS = 10_000
_MESSAGE_BYTES = 32 << 20
"""Less than the proxy holds, since this is the agent's own memory."""

log = logging.getLogger("sidecar")


class EventBuilder:
    """Not thread-safe: one thread feeds it."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._live = LiveRecorder(recorder)
        self._messages = MessageCache(_MESSAGE_BYTES)
        self._escalated: LRUCache[str, None] = LRUCache(_REMEMBERED_ESCALATIONS)

    def record(self, observation: Observation, counters: Counter[str]) -> list[Item]:
        """The observation's events and content. What can't be assessed is counted."""
        try:
            match observation:
                case UngroupedCall():
                    return self._ungrouped_call(observation, counters)
                case TaskUpdate():
                    return self._task_update(observation, counters)
                case Report():
                    return self._report(observation)
                case Losses():
                    counters.update(observation.counts)
                    reason, time = min(observation.counts, default=""), observation.time
                    since = observation.since or time
                    return [self._gap(each, reason, since, time) for each in observation.agents]
        except Exception as error:
            log.error("An observation can't be assessed: %s", describe_fault(error))
            counters["unassessed_fault"] += 1
        return []

    def _gap(self, agent: str | None, reason: str, since: datetime, until: datetime) -> Item:
        label = self._recorder.redactor.label(agent or DEFAULT_AGENT)
        return gap_event(Via.SDK, label, reason, since, until)

    def _ungrouped_call(self, seen: UngroupedCall, counters: Counter[str]) -> list[Item]:
        try:
            call = read_call(seen.capture, MAX_CALL_BYTES, self._messages)
        except ValueError as error:
            is_too_large = isinstance(error, TooLargeError)
            reason = "unassessed_too_large" if is_too_large else "unassessed_unparsed"
            counters[reason] += 1
            time = datetime.fromtimestamp(seen.capture.ended_at, UTC)
            return [self._gap(seen.labels.agent, reason, time, time)]
        call.origin = _labelled(call.origin, seen.labels)
        call.conversation = seen.labels.conversation or call.conversation
        may_be_agent = seen.labels.kind is TaskKind.AUXILIARY and call.request.tools
        if may_be_agent and not side_call_of(call, self._recorder.signals.finishing_tools):
            call.origin.kind = TaskKind.SUBAGENT
        items = self._live.observe(call).items
        counters["sdk_calls"] += 1
        return items

    def _task_update(self, update: TaskUpdate, counters: Counter[str]) -> list[Item]:
        task = self._as_task(update)
        labels = self._recorder.labels(task)
        steps, time = task.transcript.steps, to_milliseconds(update.time)
        first = max(update.new_from, task.transcript.start)
        # A reply without a time only marks a task that failed before its first call.
        replies = [
            i for i in range(first, len(steps)) if steps[i].role is Role.ASSISTANT and steps[i].time
        ]

        facts: dict[str, Any] = {"status": update.status, "duration_ms": update.duration_ms}
        closing: list[Item] = []
        if update.revision:
            task.status = update.status
            closing = self._recorder.stop_with_workers(task, labels).items
        elif replies:
            last, is_escalated = steps[replies[-1]], task.id in self._escalated
            progress, closing = self._recorder.progress(task, labels, is_escalated=is_escalated)
            if closing:
                self._escalated[task.id] = None
            # Only its context ends such a task, so even a finishing tool leaves it running.
            if last.tool_calls and goes_on(last.finish, wants_tool=True):
                # Should the process die here, the consumer side finds the task abandoned.
                facts |= {"progress": progress, "awaits": stable_id(task.id, replies[-1])}

        items: list[Item] = []
        for index in replies:
            called_at = to_milliseconds(steps[index].time or time)
            live = facts if index == replies[-1] else {}
            items.append(self._recorder.model_call(task, index, called_at, labels, **live))
        results = self._recorder.tool_results(task, task.transcript.start, time, labels)
        items += [event for event in results if event.body.step >= first]
        counters["sdk_calls"] += len(replies)
        return items + closing

    def _report(self, report: Report) -> list[Item]:
        """The consumer's side finds the task, which may lie on another replica or come later."""
        redactor, fields = self._recorder.redactor, dict(report.fields)
        keys, text = TaskKeys.of(report.task_id, redactor), (fields.pop("comment") or "").strip()
        items: list[Item] = []
        if text and self._recorder.settings.keep_content:
            said = {"text": redactor.text(text)}
            own = stable_id("comment", keys.conversation_key, report.time.timestamp())
            items.append(Content(id=own, kind="comment", owner_id=own, time=report.time, body=said))
            fields["comment_id"] = own
        body = TaskReport(
            task_id=keys.plain or keys.conversation_key,
            response_key=keys.response_key,
            conversation_key=keys.conversation_key,
            **fields,
        )
        return [
            *items,
            new_event(body, report.time, body.model_dump_json(), report.time.timestamp()),
        ]

    def _as_task(self, update: TaskUpdate) -> CapturedTask:
        named = update.labels.conversation
        return CapturedTask(
            id=update.task_id,
            conversation_id=self._recorder.conversation_id(named)
            if named
            else stable_id("conversation", update.root_task_id),
            transcript=update.transcript,
            origin=_labelled(
                Origin(Via.SDK, requested_model=update.requested_model), update.labels
            ),
            stopped_at=to_milliseconds(update.time),
            revision=update.revision,
        )


def _labelled(origin: Origin, labels: Labels) -> Origin:
    given = labels.model_dump(exclude={"conversation"}, exclude_defaults=True)
    return replace(origin, via=Via.SDK, **given)
