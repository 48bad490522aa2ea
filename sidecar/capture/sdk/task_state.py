"""A task context's state on the background thread, which turns its entries into updates."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.reading import read_call
from sidecar.capture.sdk import snapshots
from sidecar.capture.sdk.messages import read_history
from sidecar.capture.sdk.observations import MAX_CALL_BYTES, Labels, TaskUpdate, UngroupedCall
from sidecar.capture.sdk.snapshots import Snapshot
from sidecar.capture.sdk.task_transcript import TaskTranscript, ToolRun
from sidecar.grouping import Call
from sidecar.grouping.side_calls import SideCall, side_call_of
from sidecar.parsing import well_formed
from sidecar.providers.base import reply_steps
from sidecar.transcript import ReportedApproach, Role, Step, ToolCall, Transcript
from sidecar.vocabulary import ApproachState, Finish, Risk, TaskKind

_SAYS_WHY_IT_FAILED = (Finish.FILTERED, Finish.OVERFLOW, Finish.INTERRUPTED, Finish.MALFORMED)


def child_labels(parent_task_id: str, kind: TaskKind) -> dict[str, Any]:
    return {"kind": kind, "parent_task_id": parent_task_id}


def ungrouped_call(labels: dict[str, Any], capture: Capture) -> UngroupedCall:
    # A header on one request says more than a default for all of them.
    given = {name: value for name, value in labels.items() if name not in capture.labels}
    whole = replace(capture, reply=[b"".join(capture.reply)])
    return UngroupedCall(labels=_read_labels(given), capture=whole)


def _read_labels(given: dict[str, Any]) -> Labels:
    texts = {name: well_formed(str(value)) for name, value in given.items() if value is not None}
    return Labels.model_validate({name: text for name, text in texts.items() if text})


def read_tool_call(name: str, arguments: dict[str, Snapshot]) -> ToolCall:
    return ToolCall(
        well_formed(name),
        {well_formed(key): snapshots.read(value) for key, value in arguments.items()},
    )


class TaskState:
    """One thread feeds it."""

    def __init__(
        self,
        task_id: str,
        root_task_id: str,
        labels: dict[str, Any],
        finishing_tools: Sequence[str],
    ) -> None:
        self.builder = TaskTranscript(finishing_tools)
        self._finishing_tools = finishing_tools
        self._task_id = task_id
        self._root_task_id = root_task_id
        self._labels = labels
        self._requested_model: str | None = None
        self._last_call_at: datetime | None = None
        self._stopped_at: datetime | None = None
        self._revision = 0
        self._misses_last_call = False
        self._open_call_started_at: float | None = None
        self._failure: Finish | None = None

    def call(self, capture: Capture) -> TaskUpdate | UngroupedCall:
        missed_before, self._misses_last_call = self._misses_last_call, True
        call = read_call(capture, MAX_CALL_BYTES)
        if purpose := side_call_of(call, self._finishing_tools):
            if purpose is SideCall.COMPACTION:
                self.builder.add_compaction(call)
            self._misses_last_call = missed_before
            return ungrouped_call(
                self._labels | child_labels(self._task_id, TaskKind.AUXILIARY), capture
            )
        self._misses_last_call = call.is_pending
        self._labels = self._labels | {
            name: capture.labels[name]
            for name in ("agent", "category", "release", "subject", "conversation")
            if name in capture.labels and not self._labels.get(name)
        }
        builder = self.builder
        if capture.started_at == self._open_call_started_at and builder.last_reply is not None:
            builder.replace_last_reply(replace(reply_steps(call.reply)[-1], time=call.ended_at))
            return self._new_steps(call)
        if builder.is_superseded(call) or self._stopped_at:
            # It counts as a call, at the time it was sent, but is no part of the transcript.
            detached = replace(reply_steps(call.reply)[-1], time=call.sent_at)
            transcript = builder.transcript()
            transcript.steps.append(replace(detached, tool_calls=[]))
            return self._update(call, transcript, len(builder.steps), is_detached=True)
        self._add(call)
        return self._new_steps(call)

    def open_call(self, capture: Capture) -> TaskUpdate | None:
        """Record a reply that is still streaming as the task ends. Its end corrects the record."""
        call = read_call(capture, MAX_CALL_BYTES)
        if self.builder.is_superseded(call) or side_call_of(call, self._finishing_tools):
            return None
        self._add(call)
        self._open_call_started_at = capture.started_at
        return self._new_steps(call)

    def missed_call(self) -> None:
        self._misses_last_call = True

    def messages(self, messages: Snapshot, tools: Snapshot, time: float) -> TaskUpdate | None:
        self._misses_last_call = True
        history = read_history(snapshots.read(messages), snapshots.read(tools))
        self._misses_last_call = False
        last_reply = self.builder.last_reply
        self.builder.add_history(history, moment := self._later(datetime.fromtimestamp(time, UTC)))
        if self.builder.last_reply == last_reply:
            return None
        self._last_call_at = moment
        return self._new_steps(None)

    def tool_run(
        self,
        name: str,
        arguments: dict[str, Snapshot],
        outcome: Snapshot,
        is_error: bool,
        time: float,
        withheld_by: str | None,
    ) -> None:
        value = snapshots.read(outcome)
        result = Step(
            Role.TOOL,
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
            datetime.fromtimestamp(time, UTC),
            tool_name=well_formed(name),
            # A tool that returns may still be telling of a failure, which its text then shows.
            is_error=is_error or None,
            withheld_by=withheld_by,
        )
        self.builder.runs.append(ToolRun(read_tool_call(name, arguments), result))

    def phase(self, phase: str | None) -> None:
        self.builder.reported.phase = phase and well_formed(phase)

    def items(self, items: Sequence[str], is_done: bool) -> None:
        self.builder.reported.acceptance_items.update((well_formed(i), is_done) for i in items)

    def approach(self, name: str, state: ApproachState) -> None:
        step = max(0, len(self.builder.steps) - 1)
        self.builder.reported.approaches.append(ReportedApproach(well_formed(name), state, step))

    def risk(self, risk: Risk) -> None:
        self.builder.reported.risk = risk

    def end(self, time: float, failure: Finish | None, error: str | None) -> TaskUpdate:
        builder = self.builder
        builder.attach_runs()
        # The last call's time, so that this stop replaces an `abandoned` derived from that call.
        self._stopped_at = self._last_call_at or datetime.fromtimestamp(time, UTC)
        self._failure = failure
        if error:
            builder.steps.append(Step(Role.SYSTEM, well_formed(f"The task raised {error}")))
        return self._new_steps(None)

    def _add(self, call: Call) -> None:
        call.ended_at = self._last_call_at = self._later(call.ended_at)
        self._requested_model = call.origin.requested_model or call.request.model
        self.builder.add_call(call)

    def _later(self, time: datetime) -> datetime:
        """Calls are told apart, and ordered, by their millisecond."""
        earliest = self._last_call_at and self._last_call_at + timedelta(milliseconds=1)
        return max(time, earliest or time)

    def _new_steps(self, call: Call | None) -> TaskUpdate:
        new_from, self.builder.new_from = self.builder.new_from, len(self.builder.steps)
        return self._update(call, self.builder.transcript(), new_from)

    def _update(
        self,
        call: Call | None,
        transcript: Transcript,
        new_from: int,
        *,
        is_detached: bool = False,
    ) -> TaskUpdate:
        is_stop = self._stopped_at is not None and not is_detached
        if is_stop:
            self._revision += 1
            self._apply_ending(transcript)
        return TaskUpdate(
            task_id=self._task_id,
            root_task_id=self._root_task_id,
            labels=_read_labels(self._labels),
            transcript=transcript,
            new_from=new_from,
            time=self._stopped_at or self._last_call_at or datetime.now(UTC),
            requested_model=self._requested_model,
            status=call.status if call else None,
            duration_ms=call.duration_ms if call else None,
            revision=self._revision if is_stop else 0,
        )

    def _apply_ending(self, transcript: Transcript) -> None:
        steps, last = transcript.steps, self.builder.last_reply
        if self._failure and last is None:
            steps.append(Step(Role.ASSISTANT, finish=self._failure))
        elif self._failure and last is not None:
            if steps[last].finish not in _SAYS_WHY_IT_FAILED:
                steps[last] = replace(steps[last], finish=self._failure)
        elif self._misses_last_call:
            transcript.has_content = False
