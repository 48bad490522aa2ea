"""One agent's stored counts, and the streams in them: one for each model and rate."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from governance.features.drift.baseline import BASELINE_DAYS, CELL_MINIMUM, GAP_DAYS
from governance.features.drift.metrics import cause_metric, cause_number, signals_of
from governance.features.drift.rising_causes import rising_causes
from governance.features.drift.stream import Floats, Layout, Stream, predecessor
from governance.features.drift.timestamps import BUCKET, DAY, HOUR
from sidecar.rates import RATES, RATIOS

MAX_CATEGORIES = 20
"""Rarer categories are watched together, with the tasks that have none."""
_LATE_BIAS = 0.05
_BITS = {name: 1 << bit for bit, name in enumerate(RATES)}

Rows = NDArray[np.int64]
"""One column for tasks that are alike. Its rows: the bucket, the context bucket, the rates that
they hit, the rates that they count in, whether they came late, their cause, each ratio, and
their number."""
Flags = NDArray[np.bool_]
_BUCKET, _CONTEXT, _HITS, _AMONG, _LATE, _CAUSE, _RATIOS, _NUMBER = 0, 1, 2, 3, 4, 5, 6, -1


class Group(NamedTuple):
    model: str | None
    category: str | None
    versions: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class _Model:
    rows: Rows
    group: Rows
    place: Rows
    """In the flattened grid of buckets and cells."""


class AgentCounts:
    def __init__(
        self,
        name: str,
        groups: dict[Group, Rows],
        contexts: list[str],
        origin: int,
        until: int,
        late_seconds: int,
    ) -> None:
        self.name = name
        self.origin = origin
        self._groups = groups
        self._contexts = contexts
        self._buckets = (until - origin) // BUCKET
        self._late_seconds = late_seconds
        self._tasks: dict[object, Floats] = {}

    @cached_property
    def traffic(self) -> dict[str | None, Floats]:
        """Each model's tasks by bucket."""
        traffic: dict[str | None, Floats] = {}
        for group, rows in self._groups.items():
            counts = np.bincount(self._bucket(rows), rows[_NUMBER], self._buckets)
            traffic[group.model] = traffic.get(group.model, 0) + counts.astype(float)
        return traffic

    def predecessor(self, model: str | None) -> list[str | None]:
        return predecessor(model, self.traffic, DAY // BUCKET)

    def counted_tasks(self, model: str | None) -> dict[str, int]:
        """How many of a model's tasks count in each rate."""
        rows = self._models[model].rows
        kinds, kind = np.unique(rows[_AMONG], return_inverse=True)
        numbers = np.bincount(kind, rows[_NUMBER])
        return {name: int(numbers[kinds & bit > 0].sum()) for name, bit in _BITS.items()} | {
            name: int(rows[_NUMBER] @ (_percent(rows, name) >= 0)) for name in RATIOS
        }

    def cause_count(self, model: str | None) -> int:
        causes = self._models[model].rows[_CAUSE]
        return len(np.unique(causes[causes > 0]))

    def rising_causes(self, model: str | None, since: int) -> list[str]:
        """The metrics of the causes that are worth a stream."""
        models = self._models
        rows = np.hstack([each.rows[[_BUCKET, _CAUSE, _NUMBER]] for each in models.values()])
        is_own = np.repeat(
            [name == model for name in models], [len(m.group) for m in models.values()]
        )
        hours, first = self._bucket(rows) // (HOUR // BUCKET), max(since - self.origin, 0) // HOUR
        return [*map(cause_metric, rising_causes(hours, rows[1], rows[2], is_own, first))]

    def restarted_at(self, metric: str) -> int | None:
        """When a signal behind the rate took its present version, if it had another before."""
        starts = [self._versions[s][1] for s in signals_of(metric) if s in self._versions]
        return self.origin + max(starts) * BUCKET if starts else None

    def median(self, metric: str) -> int | None:
        """A ratio's median in percent, over the agent's latest baseline or else its first day."""
        if metric not in RATIOS:
            return None
        kept = [m.rows[:, self._among(m, metric)] for m in self._models.values()]
        rows = np.hstack(kept)
        if not rows.size:
            return None
        per_day, bucket = DAY // BUCKET, self._bucket(rows)
        end = max((self._buckets // per_day - GAP_DAYS) * per_day, int(bucket.min()) + per_day)
        end = min(end, int(bucket.max()) + 1)
        rows = rows[:, (bucket < end) & (bucket >= end - BASELINE_DAYS * per_day)]
        at_most = np.bincount(_percent(rows, metric), rows[_NUMBER], 101).cumsum()
        return int(np.searchsorted(at_most, at_most[-1] / 2))

    def stream(self, model: str | None, metric: str, median: int | None) -> Stream:
        counts = self._models[model]
        rows, among = counts.rows, self._among(counts, metric)
        if metric in RATES:
            is_hit = among & (rows[_HITS] & _BITS[metric] > 0)
        elif number := cause_number(metric):
            is_hit = among & (rows[_CAUSE] == number)
        else:
            is_hit = among & (_percent(rows, metric) < (median or 0))
        # Most rates count the same tasks.
        key = model, np.packbits(among).tobytes()
        if key not in self._tasks:
            self._tasks[key] = self._grid(counts, among)
        tasks, hits = self._tasks[key], self._grid(counts, is_hit)
        late = np.flatnonzero(rows[_LATE])
        late_hits, late_tasks = (rows[_NUMBER, late] @ each[late] for each in (is_hit, among))
        held = _early_bias(hits.sum(), tasks.sum(), late_hits, late_tasks) if late.size else 0
        layout = self._cells[0]
        return Stream(layout, self.origin, BUCKET, tasks, hits, None, held, self._late_seconds)

    def _bucket(self, rows: Rows) -> Rows:
        buckets: Rows = rows[_BUCKET] - self.origin // BUCKET
        return buckets

    def _grid(self, counts: _Model, chosen: Flags) -> Floats:
        width, index = len(self._cells[0].cells), np.flatnonzero(chosen)
        grid = np.bincount(counts.place[index], counts.rows[_NUMBER, index], self._buckets * width)
        return grid.astype(np.float32).reshape(-1, width)

    def _among(self, counts: _Model, metric: str) -> Flags:
        rows = counts.rows
        among: Flags = np.ones(rows.shape[1], bool)
        if metric in RATES:
            among = rows[_AMONG] & _BITS[metric] > 0
        elif metric in RATIOS:
            among = _percent(rows, metric) >= 0
        for signal in self._versions.keys() & set(signals_of(metric)):
            version, start = self._versions[signal]
            agrees = [dict(g.versions).get(signal, version) == version for g in self._groups]
            among &= np.array(agrees)[counts.group] & (self._bucket(rows) >= start)
        return among

    @cached_property
    def _versions(self) -> dict[str, tuple[int, int]]:
        """For each signal with several versions: the one now most used, and its first bucket."""
        seen: dict[str, dict[int, list[Rows]]] = {}
        for group, rows in self._groups.items():
            for signal, version in group.versions:
                seen.setdefault(signal, {}).setdefault(version, []).append(rows)
        current = {}
        for signal, versions in seen.items():
            if len(versions) > 1:
                buckets = {v: np.concatenate([*map(self._bucket, p)]) for v, p in versions.items()}
                lately = max(each.max() for each in buckets.values()) - HOUR // BUCKET
                _, version = max(((each >= lately).sum(), v) for v, each in buckets.items())
                current[signal] = version, int(buckets[version].min())
        return current

    @cached_property
    def _cells(self) -> tuple[Layout, dict[str | None, Rows]]:
        """The layout, and each category's cell by context bucket."""
        sizes: Counter[str | None] = Counter()
        for group, rows in self._groups.items():
            sizes[group.category] += int(rows[_NUMBER].sum())
        ranked = sorted((-size, name) for name, size in sizes.items() if name is not None)
        named = {name for size, name in ranked[:MAX_CATEGORIES] if -size >= CELL_MINIMUM}
        label = {name: name if name in named else None for name in sizes}
        used = {
            (label[group.category], context)
            for group, rows in self._groups.items()
            for context in np.flatnonzero(np.bincount(rows[_CONTEXT])).tolist()
        }
        cells = sorted(used, key=lambda cell: (cell[0] or "", cell[1]))
        index = {cell: place for place, cell in enumerate(cells)}
        contexts = range(len(self._contexts))
        return Layout([(name, self._contexts[c]) for name, c in cells], self._contexts), {
            name: np.array([index.get((label[name], c), 0) for c in contexts]) for name in sizes
        }

    @cached_property
    def _models(self) -> dict[str | None, _Model]:
        layout, cells = self._cells
        parts: dict[str | None, list[tuple[Rows, Rows, Rows]]] = {}
        for number, (group, rows) in enumerate(self._groups.items()):
            place = self._bucket(rows) * len(layout.cells) + cells[group.category][rows[_CONTEXT]]
            parts.setdefault(group.model, []).append((rows, np.full(len(place), number), place))
        return {
            model: _Model(*map(np.hstack, zip(*part, strict=True))) for model, part in parts.items()
        }


def _percent(rows: Rows, ratio: str) -> Rows:
    percent: Rows = rows[_RATIOS + list(RATIOS).index(ratio)]
    return percent


def _early_bias(hits: float, tasks: float, late_hits: float, late_tasks: float) -> int:
    """The direction in which a rate is off until its late tasks are in, if it is off by much."""

    def log_odds(hits: float, tasks: float) -> float:
        return math.log((hits + 0.5) / (tasks - hits + 0.5))

    bias = log_odds(hits - late_hits, tasks - late_tasks) - log_odds(hits, tasks)
    return int(math.copysign(1, bias)) if abs(bias) > _LATE_BIAS else 0
