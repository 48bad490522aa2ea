"""Records calls as they happen, for the proxy and for the SDK outside a task context."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sidecar.capture.assessors import Assessors, Stop
from sidecar.events import TaskRecord
from sidecar.grouping import Call, GroupedCall, Grouper
from sidecar.grouping.rules import last_reply
from sidecar.recording import Item, RecordedStop, Recorder, retraction
from sidecar.task import CapturedTask
from sidecar.times import to_milliseconds


@dataclass(slots=True)
class RecordedCall:
    task: CapturedTask
    items: list[Item]
    record: TaskRecord | None = None
    """Set when this call stopped the task."""
    has_fault: bool = False

    def add_stop(self, stop: RecordedStop | None) -> None:
        if stop:
            self.record = stop.record
            self.items += stop.items
        self.has_fault = stop is None


class LiveRecorder:
    """Not thread-safe: one thread feeds it. `limits` go to the `Grouper`."""

    def __init__(self, recorder: Recorder, **limits: Any) -> None:
        self._recorder = recorder
        self._grouper = Grouper(
            recorder.signals.finishing_tools, recorder.conversation_id, **limits
        )

    def observe(self, call: Call, assessors: Assessors | None = None) -> RecordedCall:
        """With `assessors`, the result is whole only once they have finished."""
        grouped, recorder = self._grouper.add(call), self._recorder
        tracked, items = grouped.task, list[Item]()
        # Strictly later than the task's last call, so that a new stop never shares a retracted key.
        time = to_milliseconds(call.ended_at)
        if tracked.recorded_at and time <= tracked.recorded_at:
            time = tracked.recorded_at + timedelta(milliseconds=1)
        if tracked.recorded_stop:
            tracked.revision += 1
            for task_id in (*tracked.recorded_workers, tracked.id):
                items.append(retraction(task_id, tracked.recorded_stop, tracked.revision))
            recorder.subagents.forget(tracked.id)
        tracked.recorded_at, tracked.recorded_stop = time, None
        tracked.revision += 1

        task = _as_task(call, grouped, time)
        labels, index = recorder.labels(task), len(task.transcript.steps) - 1
        facts: dict[str, Any] = {"status": call.status, "duration_ms": call.duration_ms}
        facts |= {"awaits": grouped.awaits, "continues": grouped.continues}
        facts["repeats"] = grouped.repeats
        recorded = RecordedCall(task, items)
        if tracked.is_stopped:
            stop = Stop(replace(task, status=call.status), labels, grouped.new_from)
            tracked.recorded_workers = ()
            if assessors and assessors.can_take(task):
                assessors.add(stop, recorded.add_stop)
            else:
                recorded.add_stop(done := stop.record(recorder))
                tracked.recorded_workers = tuple(each.task_id for each in done.workers)
            tracked.recorded_stop = time
        else:
            if grouped.new_from < index:
                items += recorder.tool_results(task, grouped.new_from, time, labels)
            facts["progress"], escalation = recorder.progress(
                task, labels, is_escalated=tracked.is_escalated
            )
            tracked.is_escalated |= bool(escalation)
            items += escalation
        items.insert(0, recorder.model_call(task, index, time, labels, **facts))
        return recorded


def _as_task(call: Call, grouped: GroupedCall, time: datetime) -> CapturedTask:
    tracked, transcript = grouped.task, grouped.transcript
    # A history carries no usage, so the largest prompt so far is noted on its last reply.
    earlier = last_reply(transcript.steps[: tracked.reply_at])
    if earlier is not None and earlier >= transcript.start and tracked.context_tokens:
        transcript.steps[earlier] = replace(
            transcript.steps[earlier], context_tokens=tracked.context_tokens
        )
    tracked.context_tokens = (
        max(tracked.context_tokens or 0, call.reply.context_tokens or 0) or None
    )
    is_fingerprint = tracked.release == tracked.template
    origin = replace(
        call.origin,
        kind=tracked.kind,
        parent_task_id=tracked.parent_task_id,
        # Each of several agents has a fingerprint of its own.
        release=None if transcript.agents and is_fingerprint else tracked.release,
        worker=tracked.worker,
        requested_model=call.origin.requested_model or call.request.model,
    )
    return CapturedTask(
        tracked.id, tracked.conversation_id, transcript, origin, time, tracked.revision
    )
