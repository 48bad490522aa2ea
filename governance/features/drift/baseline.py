"""What a stream normally does: each cell's rate, and how unsteady the rates are."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from governance.features.drift.stream import Floats, Stream
from governance.features.drift.timestamps import DAY, HOUR

BASELINE_DAYS = 14
GAP_DAYS = 2
"""A baseline ends this long before the day that it judges, so a slow change can't hide in it."""
INHERIT_DAYS = 7
CELL_MINIMUM = 30
_PRIOR_TASKS = 10
_MINIMUM_BUCKETS = 7
_SLOW_BLOCKS = 6


@dataclass(frozen=True)
class Baseline:
    tasks: Floats
    """By cell, with bursts down-weighted. Zero for a cell that is still learning."""
    rate: Floats
    dispersion: Floats
    """By slice: the variance of an hour's hits, over what independent tasks would give."""
    wander: float
    """The standard deviation of the slow variation in the log odds."""
    source: "History"
    span: slice

    @property
    def days(self) -> float:
        stream = self.source.stream
        return int(self.span.stop - max(self.span.start, stream.first)) / stream.per_day

    @property
    def information(self) -> Floats:
        return (self.tasks + _PRIOR_TASKS) * (self.tasks > 0) * self.rate * (1 - self.rate)


class History:
    """A stream made ready for scoring, with a baseline for each of its days."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        weight = _burst_weights(stream)
        self.tasks, self.hits = stream.tasks * weight, stream.hits * weight
        self._block = max(HOUR // stream.width, 1)
        self._block_tasks = totals(self.tasks, self._block).astype(float)
        self._block_hits = totals(self.hits, self._block).astype(float)
        self._fitted: dict[tuple[int, int], Baseline] = {}

    @cached_property
    def learned_at(self) -> int:
        """The bucket from which the stream's own history is enough. It can lie past the end."""
        enough = self._block_tasks.T.cumsum(axis=1).max(axis=0) >= CELL_MINIMUM
        by_count = int(enough.argmax()) + 1 if enough.any() else len(enough) + 1
        return max(by_count, -(-self.old_enough_at // self._block)) * self._block

    @cached_property
    def old_enough_at(self) -> int:
        """After a day, and after enough buckets with tasks to tell how much they scatter."""
        stream = self.stream
        busy = np.flatnonzero(self.tasks @ np.ones(self.tasks.shape[1], self.tasks.dtype))
        lacking = _MINIMUM_BUCKETS - len(busy)
        scattered = stream.end + lacking if lacking > 0 else int(busy[_MINIMUM_BUCKETS - 1]) + 1
        return max(stream.first + stream.per_day, scattered)

    @property
    def watched_from(self) -> int:
        return self.stream.first if self._inherited else self.learned_at

    def baseline(self, bucket: int) -> Baseline:
        per_day = self.stream.per_day
        midnight = bucket // per_day * per_day
        if self._inherited and (
            midnight < max(self.stream.first + INHERIT_DAYS * per_day, self.learned_at)
        ):
            return self._inherited
        return self.ending(max(midnight - GAP_DAYS * per_day, self.learned_at))

    def ending(self, bucket: int) -> Baseline:
        end, reach = bucket // self._block, BASELINE_DAYS * DAY // (self._block * self.stream.width)
        # After a long pause, the days before it are all that is known.
        if end > reach and not self._block_tasks[end - reach : end].any():
            busy = np.flatnonzero(self._block_tasks[:end].any(axis=1))
            end = int(busy[-1]) + 1 if busy.size else end
        start = max(end - reach, 0)
        if (start, end) not in self._fitted:
            self._fitted[start, end] = self._fit(start, end)
        return self._fitted[start, end]

    @cached_property
    def _inherited(self) -> Baseline | None:
        if self.stream.previous is None:
            return None
        frozen = History(self.stream.previous).ending(self.stream.first)
        return frozen if frozen.tasks.any() else None

    def _fit(self, start: int, end: int) -> Baseline:
        members = self.stream.layout.members
        tasks, hits = self._block_tasks[start:end], self._block_hits[start:end]
        cell_tasks, cell_hits = column_sums(tasks), column_sums(hits)
        overall = (cell_hits.sum() + 0.5) / (cell_tasks.sum() + 1)
        rate = (cell_hits + _PRIOR_TASKS * overall) / (cell_tasks + _PRIOR_TASKS)
        cell_tasks *= cell_tasks >= CELL_MINIMUM
        known = members * (cell_tasks > 0)[:, None]
        surplus = (hits - tasks * rate) @ known
        variance = (tasks * (rate * (1 - rate))) @ known
        # One degree of freedom went into the rates, which matters with a few daily buckets.
        blocks = max(int(np.count_nonzero(variance[:, 0])), 2)
        scatter = column_sums(surplus**2) * blocks / (blocks - 1)
        dispersion = np.maximum(scatter / np.maximum(column_sums(variance), 1e-9), 1)
        wander = _slow_variation(surplus[:, 0], variance[:, 0], float(dispersion[0]))
        span = slice(start * self._block, end * self._block)
        return Baseline(cell_tasks, rate, dispersion, wander, self, span)


def still_missing(stream: Stream) -> tuple[int, int] | None:
    """While learning: the seconds still to wait, and the tasks that the busiest cell lacks."""
    # Most streams learned long ago, and their first days show it.
    early = stream.first + 2 * stream.per_day
    for end in sorted({min(early, stream.end), stream.end}):
        history = History(replace(stream, tasks=stream.tasks[:end], hits=stream.hits[:end]))
        if history.watched_from <= end and history.stream.first < end:
            return None
    lacking = max(CELL_MINIMUM - float(column_sums(history.tasks).max()), 0)
    wait = max((history.old_enough_at if lacking else history.learned_at) - stream.end, 0)
    return wait * stream.width, int(np.ceil(lacking))


def column_sums(counts: Floats) -> Floats:
    """As a product, which is many times faster than `sum` down a narrow array."""
    return np.ones(len(counts), counts.dtype) @ counts


def totals(counts: Floats, size: int) -> Floats:
    """Sums over each `size` rows. The last sum may have fewer."""
    whole = len(counts) // size * size
    sums = np.ones(size, counts.dtype) @ counts[:whole].reshape(-1, size, counts.shape[1])
    return sums if whole == len(counts) else np.vstack([sums, column_sums(counts[whole:])])


def _burst_weights(stream: Stream) -> Floats:
    """Down-weight a cell's bucket that is far busier than usual: it is often one task, retried.

    The weight doesn't look at the hits, so it leaves the rate unbiased.
    """
    tasks, per_day = stream.tasks, stream.per_day
    busy = totals((tasks > 0).astype(tasks.dtype), per_day)
    usual = totals(tasks, per_day) / np.maximum(busy, 1)
    usual[1:] = np.where(busy[:-1] > 0, usual[:-1], usual[1:])
    limit = np.repeat(1.5 * usual + 2 * np.sqrt(usual) + 1e-6, per_day, axis=0)[: len(tasks)]
    weights: Floats = limit / np.maximum(tasks, limit)
    return weights


def _slow_variation(surplus: Floats, variance: Floats, dispersion: float) -> float:
    """The variation of six-hour totals that hourly noise doesn't explain, in log odds."""
    starts = np.arange(0, len(surplus), _SLOW_BLOCKS)
    surplus, variance = np.add.reduceat(surplus, starts), np.add.reduceat(variance, starts)
    if np.count_nonzero(variance) < 3:
        return 0
    excess = float(surplus @ surplus - dispersion * variance.sum())
    return float(np.sqrt(max(excess, 0) / (variance @ variance)))
