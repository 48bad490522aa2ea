"""Runs the detector on a file of counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from governance.features.drift.agent_counts import MAX_CATEGORIES
from governance.features.drift.baseline import still_missing
from governance.features.drift.csv_file import CountsFile, Labels
from governance.features.drift.detector import watch
from governance.features.drift.scores import Sensitivity
from governance.features.drift.stream import Change, Layout, Stream, predecessor
from governance.features.drift.timestamps import BUCKET, DAY, HOUR, floor, moment
from sidecar.errors import InputError

MAX_GRID = 20_000_000
"""A stream's buckets times its slices: over nine years of 5-minute buckets in twenty slices."""


@dataclass(frozen=True)
class Found:
    labels: Labels
    change: Change
    previous_model: str | None


@dataclass
class Result:
    width: int
    streams: int
    found: list[Found] = field(default_factory=list)
    learning: list[tuple[Labels, int, int]] = field(default_factory=list)
    """With the seconds and the tasks that each lacks."""


def detect(counts: CountsFile, sensitivity: Sensitivity, *, fleet: bool) -> Result:
    streams = {_stream_of(labels) for labels in counts.labels}
    result = Result(_width(counts), len(streams))
    if fleet:
        budget = sensitivity.false_alarms_per_week / len(streams)
        sensitivity = replace(sensitivity, false_alarms_per_week=budget)
    for group, rows in _comparison_groups(counts):
        by_model = _streams(counts, rows, result.width)
        traffic = {model: stream.tasks.sum(axis=1) for model, stream in by_model.items()}
        steady: dict[str | None, Stream] = {}
        for model, stream in sorted(by_model.items(), key=lambda pair: pair[1].first):
            previous = None
            for previous in predecessor(model, traffic, stream.per_day):
                stream = replace(stream, previous=steady[previous])
            changes, labels = watch(stream, sensitivity), group._replace(model=model)
            steady[model] = stream.without(changes)
            result.found += [
                Found(labels, change, previous if change.is_inherited else None)
                for change in changes
            ]
            if missing := still_missing(stream):
                result.learning.append((labels, *missing))
    result.found.sort(key=lambda found: found.change.opened_at)
    return result


def _stream_of(labels: Labels) -> Labels:
    return labels._replace(category=None, context_bucket=None)


def _width(counts: CountsFile) -> int:
    """The widest bucket that divides a day and fits every time. Finer rows are added up."""
    gaps = np.diff(np.unique(counts.time))
    if len(gaps) > 1 and gaps.min() > DAY + HOUR:
        raise InputError(
            f"its times are {gaps.min() / DAY:.0f} days apart or more."
            " Give counts for each day, hour or few minutes.",
            counts.path,
        )
    width = math.gcd(int(np.gcd.reduce(gaps)), DAY) if len(gaps) else BUCKET
    return max(width, BUCKET)


def _comparison_groups(counts: CountsFile) -> Iterator[tuple[Labels, NDArray[np.int64]]]:
    """The rows of each agent and metric, whose models are compared with one another."""
    groups: dict[Labels, int] = {}
    group_of = [
        groups.setdefault(_stream_of(labels)._replace(model=None), len(groups))
        for labels in counts.labels
    ]
    group = np.array(group_of)[counts.label]
    ends = np.bincount(group).cumsum()[:-1]
    return zip(groups, np.split(group.argsort(kind="stable"), ends), strict=True)


def _streams(counts: CountsFile, rows: NDArray[np.int64], width: int) -> dict[str | None, Stream]:
    time, tasks, hits = counts.time[rows], counts.tasks[rows], counts.hits[rows]
    used, label = np.unique(counts.label[rows], return_inverse=True)
    labels: list[Labels] = [counts.labels[index] for index in used]
    sizes = np.bincount(label, tasks)
    categories = _commonest([each.category for each in labels], sizes)
    contexts = _commonest([each.context_bucket for each in labels], sizes)
    cells = list(zip(categories, contexts, strict=True))
    layout = Layout(sorted(set(cells), key=str))
    first, last = int(time.min()), int(time.max())
    # Buckets keep the file's own edges, such as days that start at 08:00.
    origin = floor(first, DAY) + (0 if ((time - first) % width).any() else first % width)
    buckets = (last - origin) // width + 1
    if buckets * len(layout.slices) > MAX_GRID:
        span = f"{moment(first):%Y-%m-%d} to {moment(last):%Y-%m-%d}"
        raise InputError(f"a stream runs from {span}, which is too long. Split it.", counts.path)
    cell = np.array([layout.cells.index(each) for each in cells])[label]
    place = (time - origin) // width * len(layout.cells) + cell
    models: dict[str | None, list[int]] = defaultdict(list)
    for index, each in enumerate(labels):
        models[each.model].append(index)
    streams = {}
    for model, indexes in models.items():
        own = np.isin(label, indexes)
        grids = (
            np.bincount(place[own], each[own], buckets * len(layout.cells))
            for each in (tasks, hits)
        )
        own_tasks, own_hits = (grid.astype(np.float32).reshape(buckets, -1) for grid in grids)
        streams[model] = Stream(layout, origin, width, own_tasks, own_hits)
    return streams


def _commonest(names: list[str | None], sizes: NDArray[np.generic]) -> list[str | None]:
    """The names, with the rare ones blanked."""
    totals: Counter[str | None] = Counter()
    for name, size in zip(names, sizes.tolist(), strict=True):
        totals[name] += size
    kept = {name for name, _ in totals.most_common(MAX_CATEGORIES)}
    return [name if name in kept else None for name in names]
