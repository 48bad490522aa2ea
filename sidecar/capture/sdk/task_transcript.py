"""A task context's transcript: its model calls, joined with what the tool decorator saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sidecar.grouping import Call
from sidecar.grouping.handoffs import with_agents
from sidecar.grouping.transcript_builder import TranscriptBuilder
from sidecar.transcript import Exchange, Reported, Role, Step, ToolCall, Transcript, exchanges


@dataclass(slots=True)
class ToolRun:
    """What the tool decorator saw."""

    call: ToolCall
    result: Step


class TaskTranscript(TranscriptBuilder):
    def __init__(self, finishing_tools: Sequence[str]) -> None:
        super().__init__(finishing_tools)
        self.reported = Reported()
        self.runs: list[ToolRun] = []
        """Those that no step shows yet."""
        self._matched: set[int] = set()
        self._recent_from = 0

    def transcript(self) -> Transcript:
        """A copy that later entries leave alone."""
        reported = replace(
            self.reported,
            acceptance_items=dict(self.reported.acceptance_items),
            approaches=list(self.reported.approaches),
        )
        whole = Transcript(
            list(self.steps),
            self.start,
            self.tools,
            reported=None if reported == Reported() else reported,
            is_partial=self.is_partial,
        )
        return with_agents(whole, self.agents)

    def so_far(self) -> Transcript:
        """The transcript with the tool runs that no request has shown yet."""
        copy = TaskTranscript(self._finishing_tools)
        vars(copy).update(vars(self), steps=list(self.steps), _matched=set(self._matched))
        copy.attach_runs()
        return copy.transcript()

    def add_call(self, call: Call) -> None:
        said = self.add_request(call)
        self.attach_runs(before=call.sent_at + timedelta(milliseconds=1))
        self._recent_from = len(self.steps)
        self.add_reply(said, call.ended_at)

    def add_history(self, history: Transcript, time: datetime) -> None:
        super().add_history(history, time)
        self.attach_runs(only_answered=True)

    def attach_runs(self, before: datetime | None = None, only_answered: bool = False) -> None:
        """Join each run to the call that asked for it. A run that none asked for gets steps."""
        if not self.runs:
            return
        asked = [e for e in exchanges(self.steps, self.start) if id(e.call) not in self._matched]
        runs, self.runs = self.runs, []
        for run in runs:
            is_later = before and run.result.time and run.result.time > before
            exchange = None if is_later else self._asking(run, asked)
            if is_later or (only_answered and not (exchange and exchange.result)):
                self.runs.append(run)
            elif exchange is None:
                # An assistant's step would count as a model call.
                self._matched.add(id(run.call))
                self.steps += [Step(Role.SYSTEM, tool_calls=[run.call]), run.result]
            else:
                self._matched.add(id(exchange.call))
                self._note_result(exchange, run.result)

    def _asking(self, run: ToolRun, asked: list[Exchange]) -> Exchange | None:
        def likeness(exchange: Exchange) -> int:
            given, ran = exchange.call, run.call
            fits = all(ran.arguments.get(key) == value for key, value in given.arguments.items())
            if given.name == ran.name and fits:
                return 3
            if exchange.call_step < self._recent_from:
                return 0
            # A framework may offer the function under another name, or convert its arguments.
            has_same_result = (
                exchange.result is not None and exchange.result.text == run.result.text
            )
            return (
                2
                if given.name == ran.name
                else int(has_same_result or (fits and bool(given.arguments)))
            )

        best = max(
            (e for e in asked if id(e.call) not in self._matched), key=likeness, default=None
        )
        return best if best and likeness(best) else None

    def _note_result(self, exchange: Exchange, result: Step) -> None:
        if exchange.result is None or exchange.result_step is None:
            self.steps.append(
                replace(result, call_id=exchange.call.id, tool_name=exchange.call.name)
            )
        else:
            # The text stays what the model was shown.
            self.steps[exchange.result_step] = replace(
                exchange.result,
                is_error=result.is_error or exchange.result.is_error,
                withheld_by=result.withheld_by,
            )
