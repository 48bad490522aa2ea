"""Replays a stream and returns its changes. It keeps no state but the changes it is given."""

from collections.abc import Sequence
from dataclasses import replace

from governance.features.drift.baseline import Baseline, History
from governance.features.drift.scores import Checkpoint, Sensitivity, first_alarm, locate, recovery
from governance.features.drift.stream import Change, Stream
from governance.features.drift.timestamps import DAY, HOUR, WEEK


def watch(
    stream: Stream,
    sensitivity: Sensitivity,
    known: Sequence[Change] = (),
    since: int = 0,
    checkpoint: Checkpoint | None = None,
) -> list[Change]:
    """The known changes brought up to date, and then those found from `since` on.

    While a change lasts, its slice is left out of baselines and the rest is still watched.
    """
    changes = sorted(known, key=lambda change: change.opened_at)
    if not changes and not _can_move(stream):
        return []
    for index, change in enumerate(changes):
        if change.closed_at is None:
            changes[index] = _follow(History(stream.without(changes[:index])), change)
    start = stream.bucket(max([since, *(change.opened_at for change in changes)]))
    while True:
        history = History(stream.without(changes))
        start = max(start, history.watched_from)
        if not (alarm := first_alarm(history, start, sensitivity, checkpoint or Checkpoint())):
            return changes
        bucket, direction = alarm
        start = bucket + 1
        found = _follow(history, _opened(history, bucket, direction))
        index = next((i for i, old in enumerate(changes) if _is_part_of(found, old)), len(changes))
        if index < len(changes):
            wider = replace(
                changes[index], slice=changes[index].slice.around(found.slice), is_settled=True
            )
            changes[index] = _follow(History(stream.without(changes[:index])), wider)
        else:
            changes.append(found)


def _can_move(stream: Stream) -> bool:
    """A stream without any hit is skipped: most rates of most agents are always zero."""
    return bool(stream.hits.any() or (stream.previous and stream.previous.hits.any()))


def _opened(history: History, alarm: int, direction: int) -> Change:
    stream = history.stream
    chosen, changed = locate(history, _earliest(history, alarm), alarm, alarm + 1, direction)
    return Change(direction, chosen, stream.time(changed), stream.time(alarm + 1))


def _earliest(history: History, alarm: int) -> int:
    reach = max(WEEK // history.stream.width, 14)
    return min(max(alarm - reach, history.watched_from), alarm)


def _follow(history: History, change: Change) -> Change:
    """Use what came after the alarm: to place the change better, to measure it, to close it."""
    stream = history.stream
    opened = stream.bucket(change.opened_at)
    if not change.is_settled and history.watched_from < opened:
        wait = min(max(3 * (change.opened_at - change.changed_at), 2 * HOUR), 2 * DAY)
        enough = opened + max(wait // stream.width, 1)
        end = max(min(enough, _closing(history, change) or stream.end), opened)
        start = _earliest(history, opened - 1)
        chosen, changed = locate(history, start, opened - 1, end, change.direction)
        change = replace(
            change, slice=chosen, changed_at=stream.time(changed), is_settled=enough <= stream.end
        )
    closed = _closing(history, change)
    return _measured(history, replace(change, closed_at=closed and stream.time(closed)))


def _frozen_baseline(history: History, change: Change) -> Baseline:
    """The baseline at the onset, unless the slice was still learning then."""
    stream = history.stream
    at_onset = history.baseline(stream.bucket(change.changed_at))
    if at_onset.tasks[stream.layout.members_of(change.slice)].any():
        return at_onset
    return history.baseline(stream.bucket(change.opened_at) - 1)


def _closing(history: History, change: Change) -> int | None:
    changed, opened = map(history.stream.bucket, (change.changed_at, change.opened_at))
    baseline = _frozen_baseline(history, change)
    return recovery(history, baseline, change.slice, changed, opened, change.direction)


def _measured(history: History, change: Change) -> Change:
    stream = history.stream
    changed = stream.bucket(change.changed_at)
    baseline = _frozen_baseline(history, change)
    cells = stream.layout.members_of(change.slice) & (baseline.tasks > 0)
    # The stretch that proves a recovery would understate the change.
    span = slice(changed, stream.bucket(change.opened_at) if change.closed_at else stream.end)
    tasks = stream.tasks[span, cells].sum(axis=0, dtype=float)
    if not tasks.any():
        return change
    return replace(
        change,
        before=_counts(baseline.source.stream, baseline.span, cells.nonzero()[0].tolist()),
        after=_counts(stream, span, cells.nonzero()[0].tolist()),
        expected=float(tasks @ baseline.rate[cells] / tasks.sum()),
        is_inherited=baseline.source is not history,
    )


def _counts(stream: Stream, span: slice, cells: list[int]) -> tuple[int, int]:
    hits, tasks = (each[span, cells].sum(dtype=float) for each in (stream.hits, stream.tasks))
    return round(hits), round(tasks)


def _is_part_of(found: Change, earlier: Change) -> bool:
    """Whether a later alarm only shows that an open change is wider than it first looked."""
    is_open = earlier.closed_at is None or earlier.closed_at > found.opened_at
    leeway = max(earlier.opened_at - earlier.changed_at, 2 * HOUR)
    began_with_it = found.changed_at <= earlier.opened_at + leeway
    return is_open and began_with_it and found.direction == earlier.direction
