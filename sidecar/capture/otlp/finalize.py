"""Builds tasks from the buffered spans of related traces, and records or retracts them."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from sidecar.capture.assessors import Assessors, Stop
from sidecar.capture.otlp.assembly import Assembly, SpanTask, as_time, assemble
from sidecar.capture.otlp.digests import digest
from sidecar.capture.otlp.pieces import Piece
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.staging import Recorded, Staging
from sidecar.capture.otlp.transcripts import TaskSteps, build_transcript, without_content
from sidecar.events import TaskRecord, new_event, stable_id
from sidecar.grouping.links import LinkKind
from sidecar.recording import Item, RecordedStop, Recorder, retraction
from sidecar.task import CapturedTask
from sidecar.transcript import Transcript
from sidecar.vocabulary import TaskKind, Via

REMEMBER_SECONDS = 3600
"""How long pieces outlast the wait for an abandoned task, so that late spans find theirs."""
_MAX_SEEKERS = 4
_TURN = "turn"
"""The basis of a worker's turn, which stands and falls with its parent's record."""


class StagedRecorder(Recorder):
    """Staged subjects are hashed already."""

    def labels(self, task: CapturedTask) -> dict[str, Any]:
        return super().labels(task) | {"subject": task.origin.subject}


@dataclass(slots=True)
class _Pending:
    basis: str
    stop: RecordedStop | None = None

    def take(self, stop: RecordedStop | None) -> None:
        self.stop = stop


class Finalizer:
    """Call `finalize` for each group that is due, and then `finish` in the same transaction."""

    def __init__(
        self,
        staging: Staging,
        recorder: Recorder,
        otlp: OtlpSettings,
        counters: Counter[str],
        last_gap: Callable[[], float],
    ) -> None:
        """`last_gap` says when spans may last have been lost."""
        self.assessors = Assessors(recorder)
        self._pending: dict[str, list[_Pending]] = defaultdict(list)
        """By group, the first stops that are with the assessors."""
        self._finished: list[Item] = []
        self._last_gap = last_gap
        self._staging = staging
        self._recorder = recorder
        self._counters = counters
        self._late_seconds = otlp.late_seconds
        self._abandon_seconds = recorder.settings.abandon_after_seconds

    def finalize(self, group: str, now: float) -> list[Item]:
        staging = self._staging
        pieces, assembly = self._merge_linked_groups(group)
        deadlines = {span_task: self._stops_at(span_task) for span_task in assembly.span_tasks}
        stopped = {
            span_task.id: span_task for span_task, deadline in deadlines.items() if deadline <= now
        }
        known = staging.stops(group)
        items: list[Item] = []
        for task_id, stop in known.items():
            owner = stop.record.parent_task_id if stop.basis == _TURN else task_id
            if stop.basis and owner not in stopped:
                items.append(self._retract(stop))
        subagents: dict[str | None, list[str]] = defaultdict(list)
        for span_task in sorted(stopped.values(), key=_subagents_first):
            parent = span_task.parent
            parent_id = parent.id if parent and parent.id in stopped else None
            items += self._record(group, span_task, parent_id, subagents[span_task.id], known, now)
            if parent_id and span_task.kind is TaskKind.SUBAGENT:
                self._recorder.subagents.link(span_task.id, parent_id)
                subagents[parent_id] += [piece.id for piece in span_task.pieces()]

        last_arrival = max((piece.arrived for piece in pieces), default=0)
        forget_at = last_arrival + self._abandon_seconds + self._late_seconds + REMEMBER_SECONDS
        if forget_at <= now:
            staging.drop(group)
        else:
            staging.set_open_links(group, assembly.open_links)
            staging.set_due(group, min([forget_at, *(t for t in deadlines.values() if t > now)]))
        return items

    def finish(self) -> list[Item]:
        self._await_assessors()
        items, self._finished = self._finished, []
        return items

    def roll_back(self) -> None:
        self.assessors.finish()
        self._pending.clear()
        self._finished.clear()

    def _await_assessors(self) -> None:
        self.assessors.finish()
        for group, stops in self._pending.items():
            if not all(each.stop for each in stops):
                self._counters["unassessed_fault"] += 1
                self._staging.drop(group)
            for each in stops:
                if each.stop:
                    self._staging.set_stop(Recorded(each.stop.record, each.basis))
                    self._finished += each.stop.items
        self._pending.clear()

    def _merge_linked_groups(self, group: str) -> tuple[list[Piece], Assembly]:
        """Merge in the groups of traces that continue this one, or that it continues."""
        pieces = self._staging.pieces(group)
        lookups: Counter[tuple[str, str]] = Counter()
        while True:
            assembly, count = assemble(pieces), len(pieces)
            for end in assembly.open_links:
                # An offer can be taken by side calls and subagents as well as by the next call.
                most, key = _MAX_SEEKERS if end.is_offer else 1, (end.trace, " ".join(end.keys))
                if lookups[key] < most:
                    other = self._staging.counterpart(group, end)
                    lookups[key] += 1 if other else most
                    if other in self._pending:  # Its stops may now have to be retracted.
                        self._await_assessors()
                    if other:
                        pieces += self._staging.pieces(other)
                        self._staging.merge(group, other)
            if len(pieces) == count:
                return pieces, assembly

    def _stops_at(self, span_task: SpanTask) -> float:
        """When the task counts as stopped, if nothing else arrives."""
        last = span_task.last
        if last.awaits and not last.next:
            return last.piece.arrived + self._abandon_seconds
        if not last.has_span:
            return last.piece.arrived + min(self._late_seconds, self._abandon_seconds)
        return 0

    def _retract(self, stop: Recorded) -> Item:
        record = stop.record = stop.record.model_copy(update={"revision": stop.record.revision + 1})
        stop.basis = None
        self._staging.set_stop(stop)
        self._recorder.subagents.forget(record.task_id)
        return retraction(record.task_id, record.stopped_at, record.revision)

    def _record(
        self,
        group: str,
        span_task: SpanTask,
        parent_id: str | None,
        subagents_pieces: list[str],
        known: dict[str, Recorded],
        now: float,
    ) -> list[Item]:
        origin, pieces = span_task.origin(Via.OTLP, parent_id), span_task.pieces()
        failure = ["failed"] * (span_task.last.piece.finish != span_task.last.sources[0].finish)
        ids = sorted([*(piece.id for piece in pieces), *subagents_pieces])
        basis = digest(repr((ids, origin, span_task.conversation_id, *failure)))
        before = known.get(span_task.id)
        if before and before.basis == basis:
            return []
        items: list[Item] = []
        last = span_task.last.piece
        stopped_at = as_time(last.end) or datetime.fromtimestamp(int(last.arrived), UTC)
        turns = [
            each
            for each in (known.values() if before else ())
            if each.basis == _TURN and each.record.parent_task_id == span_task.id
        ]
        if before and before.basis and before.record.stopped_at != stopped_at:
            items += map(self._retract, [*turns, before])
        revision = before.record.revision + 1 if before else 1
        task = CapturedTask(
            span_task.id, span_task.conversation_id, Transcript([]), origin, stopped_at, revision
        )

        built = build_transcript(
            span_task, self._staging.text_of, self._recorder.signals.finishing_tools
        )
        workers: list[TaskRecord] = []
        if before and not built:
            self._counters["otlp_corrected_without_text"] += 1
            record = self._relabelled(before.record, task, span_task)
            stop_items: list[Item] = [new_event(record, stopped_at, task.id, revision)]
        else:
            built = built or without_content(span_task.calls)
            is_lost = bool(span_task.last.awaits) and last.arrived < self._last_gap()
            task = replace(task, transcript=built.transcript, may_have_lost_end=is_lost)
            labels = self._recorder.labels(task)
            calls, since = self._call_events(task, labels, stopped_at, built, known)
            if not before and self.assessors.can_take(task):
                self._pending[group].append(pending := _Pending(basis))
                self.assessors.add(Stop(task, labels, since), pending.take)
                self._expire_text(span_task, now, has_workers=False)
                return calls
            stop = self._recorder.stop_with_workers(task, labels)
            record, stop_items, workers = stop.record, stop.items, stop.workers
            items += calls + self._recorder.tool_results(task, since, stopped_at, labels)
        if before and before.basis and _is_same([*turns, before], [*workers, record]):
            record, stop_items = before.record, []
        elif built:
            items += self._replace_turns(turns, workers)
        self._staging.set_stop(Recorded(record, basis))
        self._expire_text(span_task, now, has_workers=bool(workers))
        return items + stop_items

    def _expire_text(self, span_task: SpanTask, now: float, *, has_workers: bool) -> None:
        last = span_task.last
        may_delete = not self._recorder.settings.keep_content and last.has_content
        if has_workers or any(key.startswith(LinkKind.CREW) for key in last.piece.offers):
            may_delete = False  # Another agent may go on, and its requests won't hold these steps.
        until = now + (0 if may_delete else self._late_seconds)
        self._staging.keep_text_until(span_task.pieces(), until)

    def _replace_turns(self, before: list[Recorded], now: list[TaskRecord]) -> list[Item]:
        for record in now:
            self._staging.set_stop(Recorded(record, _TURN))
        standing = {record.task_id for record in now}
        gone = [each for each in before if each.basis and each.record.task_id not in standing]
        return [self._retract(each) for each in gone]

    def _call_events(
        self,
        task: CapturedTask,
        labels: dict[str, Any],
        stopped_at: datetime,
        built: TaskSteps,
        known: dict[str, Recorded],
    ) -> tuple[list[Item], int]:
        """Also the step from which tool results are new.

        A call's event is named for its span, so it counts once under whichever task.
        """
        items: list[Item] = []
        since = task.transcript.start
        for call, index in reversed(built.steps.items()):
            piece = call.piece
            if not call.has_span:  # Its span would bring another time, and so a second event.
                continue
            duration_ms = min((piece.end - piece.start) // 10**6, 2**32 - 1)
            time = as_time(piece.end) or stopped_at
            event = self._recorder.model_call(task, index, time, labels, duration_ms=duration_ms)
            items.append(event.model_copy(update={"id": stable_id("call", piece.trace, piece.id)}))
            # The results before a retracted stop are recorded already.
            if call.task_id != task.id and call.task_id in known:
                since = max(since, index)
        return items, since

    def _relabelled(
        self, record: TaskRecord, task: CapturedTask, span_task: SpanTask
    ) -> TaskRecord:
        """What late spans can still change once the text is gone."""
        labels = self._recorder.labels(task)
        prompts = [record.context_tokens, *(call.piece.context_tokens for call in span_task.calls)]
        changes = {
            "release": labels["release"] or record.release,
            "context_tokens": max(filter(None, prompts), default=None),
            "stopped_at": task.stopped_at,
            "revision": task.revision,
        }
        return record.model_copy(update=labels | changes)


def _subagents_first(span_task: SpanTask) -> tuple[bool, int]:
    """A task's verdict rests on those of its subagents, which end before it."""
    is_subagent = span_task.kind is TaskKind.SUBAGENT
    return not is_subagent, span_task.last.piece.end if is_subagent else 0


def _is_same(before: list[Recorded], after: list[TaskRecord]) -> bool:
    known = {each.record.task_id: each.record for each in before}
    return all(
        (old := known.get(new.task_id)) and old == new.model_copy(update={"revision": old.revision})
        for new in after
    )
