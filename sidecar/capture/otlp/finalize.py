"""Assembles a staged family, and tells the spool what is new, corrected or withdrawn."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sidecar.capture.otlp.assembly import Assembly, SpanTask, as_time, assemble
from sidecar.capture.otlp.digests import digest
from sidecar.capture.otlp.pieces import Piece
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.staging import Recorded, Staging
from sidecar.capture.otlp.transcripts import TaskSteps, without_content, write
from sidecar.events import TaskRecord, TaskRetracted, new_event, stable_id
from sidecar.partial_history import in_doubt
from sidecar.recording import Item, Recorder
from sidecar.task import Task
from sidecar.transcript import Transcript
from sidecar.vocabulary import Via

REMEMBER_SECONDS = 3600
"""How long pieces outlast the wait for an abandoned task, so that late spans find theirs."""


class StagedRecorder(Recorder):
    """Staged subjects are hashed already."""

    def labels(self, task: Task) -> dict[str, Any]:
        return super().labels(task) | {"subject": task.origin.subject}


class Finalizer:
    def __init__(
        self, staging: Staging, recorder: Recorder, otlp: OtlpSettings, counters: Counter[str]
    ) -> None:
        self._staging = staging
        self._recorder = recorder
        self._counters = counters
        self._late_seconds = otlp.late_seconds
        self._abandon_seconds = recorder.settings.abandon_after_seconds

    def finalize(self, group: str, now: float) -> list[Item]:
        staging = self._staging
        pieces, assembly = self._gather(group)
        deadlines = {draft: self._stops_at(draft) for draft in assembly.drafts}
        stopped = {draft.id: draft for draft, deadline in deadlines.items() if deadline <= now}
        known = staging.stops(group)
        items: list[Item] = []
        for task_id, stop in known.items():
            if stop.basis and task_id not in stopped:
                items.append(self._retract(stop))
        for draft in stopped.values():
            parent_id = draft.parent.id if draft.parent else None
            items += self._record(draft, parent_id if parent_id in stopped else None, known, now)

        last_arrival = max((piece.arrived for piece in pieces), default=0)
        forget_at = last_arrival + self._abandon_seconds + self._late_seconds + REMEMBER_SECONDS
        if forget_at <= now:
            staging.drop(group)
        else:
            staging.set_open_links(group, assembly.open_links)
            staging.set_due(group, min([forget_at, *(t for t in deadlines.values() if t > now)]))
        return items

    def _gather(self, group: str) -> tuple[list[Piece], Assembly]:
        """Take in the families that continue this one, or that it continues."""
        pieces = self._staging.pieces(group)
        asked: set[tuple[str, str]] = set()
        while True:
            assembly, count = assemble(pieces), len(pieces)
            for end in assembly.open_links:
                if (end.trace, end.keys[0]) not in asked:
                    asked.add((end.trace, end.keys[0]))
                    if other := self._staging.counterpart(group, end):
                        pieces += self._staging.pieces(other)
                        self._staging.merge(group, other)
            if len(pieces) == count:
                return pieces, assembly

    def _stops_at(self, draft: SpanTask) -> float:
        """When the task counts as stopped, if nothing else arrives."""
        last = draft.last
        if last.awaits and not last.next:
            return last.piece.arrived + self._abandon_seconds
        if not last.has_span:
            return last.piece.arrived + min(self._late_seconds, self._abandon_seconds)
        return 0

    def _retract(self, stop: Recorded) -> Item:
        record = stop.record = stop.record.model_copy(update={"revision": stop.record.revision + 1})
        stop.basis = None
        self._staging.set_stop(stop)
        body = TaskRetracted(
            task_id=record.task_id, stopped_at=record.stopped_at, revision=record.revision
        )
        return new_event(body, record.stopped_at, record.task_id, record.revision)

    def _record(
        self, draft: SpanTask, parent_id: str | None, known: dict[str, Recorded], now: float
    ) -> list[Item]:
        origin, pieces = draft.origin(Via.OTLP, parent_id), draft.pieces()
        basis = digest(repr((sorted(piece.id for piece in pieces), origin, draft.conversation_id)))
        before = known.get(draft.id)
        if before and before.basis == basis:
            return []
        items: list[Item] = []
        last = draft.last.piece
        stopped_at = as_time(last.end) or datetime.fromtimestamp(int(last.arrived), UTC)
        if before and before.basis and before.record.stopped_at != stopped_at:
            items.append(self._retract(before))
        revision = before.record.revision + 1 if before else 1
        task = Task(draft.id, draft.conversation_id, Transcript([]), origin, stopped_at, revision)

        written = write(draft, self._staging.text_of, self._recorder.signals.finishing_tools)
        if before and not written:
            self._counters["otlp_corrected_without_text"] += 1
            record = self._relabelled(before.record, task, draft)
            told: list[Item] = [new_event(record, stopped_at, task.id, revision)]
        else:
            written = written or without_content(draft.calls)
            task = replace(task, transcript=written.transcript)
            labels = self._recorder.labels(task)
            stop = self._recorder.stop(task, labels)
            stop = in_doubt(stop) if written.is_cut else stop
            record, told = stop.record, stop.items
            items += self._step_events(task, labels, record, written, known)
        if before and before.basis and _is_same(before.record, record):
            record, told = before.record, []
        self._staging.set_stop(Recorded(record, basis))
        is_done_with = not self._recorder.settings.keep_content and draft.last.has_content
        self._staging.keep_text_until(pieces, now + (0 if is_done_with else self._late_seconds))
        return items + told

    def _step_events(
        self,
        task: Task,
        labels: dict[str, Any],
        record: TaskRecord,
        written: TaskSteps,
        known: dict[str, Recorded],
    ) -> list[Item]:
        """A call's event is named for its span, so it counts once under whichever task."""
        items: list[Item] = []
        since = task.transcript.start
        for call, index in reversed(written.steps.items()):
            piece = call.piece
            if not call.has_span:  # Its span would bring another time, and so a second event.
                continue
            duration_ms = min((piece.end - piece.start) // 10**6, 2**32 - 1)
            time = as_time(piece.end) or record.stopped_at
            event = self._recorder.model_call(task, index, time, labels, duration_ms=duration_ms)
            items.append(event.model_copy(update={"id": stable_id("call", piece.trace, piece.id)}))
            # A stop that was withdrawn has told of the results before it.
            if call.task_id != task.id and call.task_id in known:
                since = max(since, index)
        return [*items, *self._recorder.tool_results(task, since, record.stopped_at, labels)]

    def _relabelled(self, record: TaskRecord, task: Task, draft: SpanTask) -> TaskRecord:
        """What late spans can still change once the text is gone."""
        labels = self._recorder.labels(task)
        prompts = [record.context_tokens, *(call.piece.context_tokens for call in draft.calls)]
        changes = {
            "release": labels["release"] or record.release,
            "context_tokens": max(filter(None, prompts), default=None),
            "stopped_at": task.stopped_at,
            "revision": task.revision,
        }
        return record.model_copy(update=labels | changes)


def _is_same(before: TaskRecord, after: TaskRecord) -> bool:
    return before == after.model_copy(update={"revision": before.revision})
