"""Runs the detector over every agent's streams, and reports each change as a `Shift`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from governance.features.alerts.events import Shift
from governance.features.alerts.findings import Findings, Learning, StreamKey
from governance.features.alerts.incidents import IncidentRecord
from governance.features.drift.agent_counts import AgentCounts
from governance.features.drift.baseline import CELL_MINIMUM, still_missing
from governance.features.drift.detector import watch
from governance.features.drift.metrics import cause_number
from governance.features.drift.scores import Checkpoint, Sensitivity
from governance.features.drift.settings import DriftSettings
from governance.features.drift.stream import Change, Slice, Stream
from governance.features.drift.timestamps import BUCKET, DAY, HOUR, WEEK, moment, seconds

_RETIRED_AFTER_TASKS = 50
_NEVER = 2**40
_FOR_CAUSES = 0.25
"""All causes together may use this part of the budget, which the rates leave unused."""
_CAUSE_CAP = 0.17
"""A rare cause is easily swamped by one task's retries, so its rise must show in more buckets."""

Past = list[tuple[IncidentRecord, Shift]]


def detect_shifts(
    agents: list[AgentCounts],
    records: Sequence[IncidentRecord],
    settings: DriftSettings,
    since: int,
    checkpoints: dict[StreamKey, Checkpoint] | None = None,
) -> Findings:
    """Empties `agents` as it goes, so that one agent's grids are in memory at a time."""
    run = _Detection(records, settings, since, {} if checkpoints is None else checkpoints)
    plans = [run.plan(agent) for agent in agents]
    counts = [count for plan in plans for metrics in plan.values() for count in metrics.values()]
    run.findings.streams = sum(count >= CELL_MINIMUM for count in counts)
    budget = settings.false_alarms_per_week / max(run.findings.streams, 1)
    # Any cause that was ever seen could have risen by chance, so each has its part.
    causes = sum(
        agent.cause_count(m) for agent, plan in zip(agents, plans, strict=True) for m in plan
    )
    for_cause = _FOR_CAUSES * settings.false_alarms_per_week / max(causes, 1)
    while agents:
        agent, plan = agents.pop(), plans.pop()
        for model, metrics in plan.items():
            run.visit(agent, model, list(metrics), Sensitivity(budget, settings.tolerance))
            rising = run.causes_to_watch(agent, model)
            run.visit(agent, model, rising, Sensitivity(for_cause, settings.tolerance, _CAUSE_CAP))
    return run.findings


def shift_of(change: Change, metric: str, median: int | None, previous: str | None) -> Shift:
    return Shift(
        metric=metric,
        direction="up" if change.direction > 0 else "down",
        category=change.slice.category,
        context_buckets=list(change.slice.contexts),
        changed_at=moment(change.changed_at),
        opened_at=moment(change.opened_at),
        recovered_at=None if change.closed_at is None else moment(change.closed_at),
        is_settled=change.is_settled,
        hits_before=change.before[0],
        tasks_before=change.before[1],
        hits_after=change.after[0],
        tasks_after=change.after[1],
        expected=round(change.expected, 6),
        median=median,
        previous_model=previous if change.is_inherited else None,
    )


class _Detection:
    def __init__(
        self,
        records: Sequence[IncidentRecord],
        settings: DriftSettings,
        since: int,
        checkpoints: dict[StreamKey, Checkpoint],
    ) -> None:
        self.findings = Findings()
        self._settings = settings
        self._since = since
        self._checkpoints = checkpoints
        self._past: dict[tuple[str, StreamKey], Past] = defaultdict(list)
        for record in records:
            for shift in record.facts.shifts:
                key = StreamKey(record.facts.agent or "", record.facts.model, shift.metric)
                self._past[record.facts.kind, key].append((record, shift))

    def plan(self, agent: AgentCounts) -> dict[str | None, dict[str, int]]:
        """The streams to watch, by model and rate, with their numbers of tasks."""
        recent = max(self._since - agent.origin, 0) // BUCKET
        return {
            model: {metric: n for metric, n in agent.counted_tasks(model).items() if n}
            for model, traffic in agent.traffic.items()
            if traffic[recent:].any()
        }

    def causes_to_watch(self, agent: AgentCounts, model: str | None) -> list[str]:
        lasting = [
            key.metric
            for (_, key), past in self._past.items()
            if key[:2] == (agent.name, model) and any(s.cause_id and _lasts(r, s) for r, s in past)
        ]
        return list(dict.fromkeys([*lasting, *agent.rising_causes(model, self._since)]))

    def visit(
        self, agent: AgentCounts, model: str | None, metrics: list[str], sensitivity: Sensitivity
    ) -> None:
        self.findings.first_seen[agent.name, model] = moment(
            agent.origin + int((agent.traffic[model] > 0).argmax()) * BUCKET
        )
        self._note_retired_model(agent, model)
        before = agent.predecessor(model)
        for metric in metrics:
            key, is_cause = StreamKey(agent.name, model, metric), bool(cause_number(metric))
            if restart := agent.restarted_at(metric):
                self.findings.restarts[key] = moment(restart)
            medians = [s.median for record, s in self._past["drift", key] if _lasts(record, s)]
            median = medians[0] if medians else agent.median(metric)
            stream = agent.stream(model, metric, median)
            for old in before:
                earlier, changes = self._prepared(
                    agent.stream(old, metric, median), key._replace(model=old)
                )
                stream = replace(stream, previous=earlier.without(changes))
            stream, known = self._prepared(stream, key)
            checkpoint = self._checkpoints.setdefault(key, Checkpoint())
            # A transient from before an acceptance or a restart must not be found again.
            since = max([self._since, *(seconds(s.opened_at) for _, s in self._past["drift", key])])
            self.findings.shifts[key] = [
                shift_of(change, metric, median, next(iter(before), None))
                for change in watch(stream, sensitivity, known, since, checkpoint)
                if change.closed_at != _NEVER and not (is_cause and change.direction < 0)
            ]
            if not is_cause and (missing := still_missing(stream)):
                self.findings.learning.append(Learning(key, *missing))

    def _prepared(self, stream: Stream, key: StreamKey) -> tuple[Stream, list[Change]]:
        """The stream from its last accepted change on, and the changes that bear on it."""
        restart = self.findings.restarts.get(key)
        past = [
            (record, shift)
            for record, shift in self._past["drift", key]
            if not (restart and shift.changed_at < restart)
        ]
        accepted = [s for record, s in past if record.is_accepted and not s.recovered_at]
        known = [_change(record, s) for record, s in past if s not in accepted]
        if not accepted:
            return stream, known
        onset = seconds(max(shift.changed_at for shift in accepted))
        if any(c.closed_at is None and c.changed_at < onset + DAY for c in known):
            # Another change still needs the old baseline, so the accepted one is only set aside.
            aside = [_change(record, s) for record, s in past if s in accepted]
            return stream, known + [replace(change, closed_at=_NEVER) for change in aside]
        return stream.restarted(onset), known

    def _note_retired_model(self, agent: AgentCounts, model: str | None) -> None:
        """A model that was rolled back has no tasks with which to show a recovery."""
        own = agent.traffic[model]
        everyone = np.sum(list(agent.traffic.values()), axis=0)
        end = int(np.flatnonzero(own)[-1]) + 1
        lately = slice(max(end - HOUR // BUCKET, 0), end)
        due = everyone[end:].sum() * own[lately].sum() / everyone[lately].sum()
        # It must also be a longer pause than any that the model made in the last week.
        busy = np.flatnonzero(own[max(end - WEEK // BUCKET, 0) :])
        pause = max(HOUR // BUCKET, 2 * int(np.diff(busy).max(initial=0)))
        if due >= _RETIRED_AFTER_TASKS and len(own) - end >= pause:
            self.findings.retired[agent.name, model] = moment(agent.origin + end * BUCKET)


def _lasts(record: IncidentRecord, shift: Shift) -> bool:
    return not (record.closed_at or shift.recovered_at)


def _change(record: IncidentRecord, shift: Shift) -> Change:
    closed_at = shift.recovered_at or record.closed_at
    return Change(
        direction=1 if shift.direction == "up" else -1,
        slice=Slice(shift.category, tuple(shift.context_buckets)),
        changed_at=seconds(shift.changed_at),
        opened_at=seconds(shift.opened_at),
        closed_at=seconds(closed_at) if closed_at else None,
        is_settled=shift.is_settled,
        before=(shift.hits_before, shift.tasks_before),
        after=(shift.hits_after, shift.tasks_after),
        expected=shift.expected,
        is_inherited=shift.previous_model is not None,
    )
