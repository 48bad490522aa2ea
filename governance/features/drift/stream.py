"""A stream of counts, its slices, and a change found in one."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from governance.features.drift.timestamps import DAY

Floats = NDArray[np.floating]
Cell = tuple[str | None, str | None]
"""A category and a context bucket. None is a task without that label."""


@dataclass(frozen=True)
class Slice:
    category: str | None = None
    contexts: tuple[str, ...] = ()

    def holds(self, cell: Cell) -> bool:
        category, context = cell
        return self.category in (None, category) and (not self.contexts or context in self.contexts)

    def around(self, other: "Slice") -> "Slice":
        """The narrowest slice that holds both."""
        short, long = sorted((self.contexts, other.contexts), key=len)
        return Slice(
            self.category if self.category == other.category else None,
            long if short and set(short) <= set(long) else (),
        )


class Layout:
    """A stream's cells, and the slices that are watched over them.

    Given the context buckets in `order`, it also watches everything above each edge.
    """

    def __init__(self, cells: Sequence[Cell], order: Sequence[str] = ()) -> None:
        self.cells = list(cells)
        categories = sorted({category for category, _ in cells if category is not None})
        spans = [tuple(order[start:]) for start in range(len(order) - 1, 0, -1)]
        spans += sorted({(name,) for _, name in cells if name is not None})
        levels = [
            (0.4, [Slice()]),
            (0.2, [Slice(category) for category in categories]),
            (0.25, [Slice(None, span) for span in spans]),
            (0.15, [Slice(category, span) for category in categories for span in spans]),
        ]
        self.slices: list[Slice] = []
        shares: list[float] = []
        seen = {bytes(len(cells))}
        for weight, candidates in levels:
            before = len(self.slices)
            for candidate in candidates:
                # Of slices with the same cells, the first and simplest stands for them all.
                if (members := self.members_of(candidate).tobytes()) not in seen:
                    seen.add(members)
                    self.slices.append(candidate)
            added = len(self.slices) - before
            shares += [weight / max(added, 1)] * added
        self.shares = np.array(shares) / sum(shares)
        """Each slice's part of the stream's false-alarm budget."""
        self.members = np.array([self.members_of(each) for each in self.slices], float).T
        """One where the row's cell lies in the column's slice."""

    def members_of(self, chosen: Slice) -> NDArray[np.bool_]:
        return np.array([chosen.holds(cell) for cell in self.cells])


@dataclass(frozen=True)
class Change:
    """Times are seconds since 1970. `opened_at` and `closed_at` are ends of buckets."""

    direction: int
    slice: Slice
    changed_at: int
    opened_at: int
    closed_at: int | None = None
    is_settled: bool = False
    """Whether enough has been seen since the alarm to fix the slice and the change time."""
    before: tuple[int, int] = (0, 0)
    """Hits and tasks of the slice, in the baseline."""
    after: tuple[int, int] = (0, 0)
    expected: float = 0
    """What the baseline predicts for the mix of tasks since the change."""
    is_inherited: bool = False
    """Whether the baseline is the previous model's."""


@dataclass(frozen=True)
class Stream:
    """Counts by closed bucket and cell, from `origin`, which is the start of a day."""

    layout: Layout
    origin: int
    width: int
    tasks: Floats
    hits: Floats
    previous: "Stream | None" = None
    """The model that this one follows, on the same grid."""
    held_direction: int = 0
    """The direction in which the rate is biased until its late tasks arrive."""
    held_seconds: int = 0
    left_out: tuple[Change, ...] = ()

    @property
    def end(self) -> int:
        return len(self.tasks)

    @property
    def per_day(self) -> int:
        return DAY // self.width

    @cached_property
    def first(self) -> int:
        """The first bucket with a task, or the end."""
        busy = self.tasks.ravel() > 0
        return int(busy.argmax()) // len(self.layout.cells) if busy.any() else self.end

    def bucket(self, time: int) -> int:
        return min(max((time - self.origin) // self.width, 0), self.end)

    def time(self, bucket: int) -> int:
        return self.origin + bucket * self.width

    def complete_until(self, direction: int) -> int:
        """The end of the buckets that late tasks can't bias in this direction."""
        held = -(-self.held_seconds // self.width) if direction == self.held_direction else 0
        return max(self.end - held, 0)

    def fingerprint(self, end: int) -> object:
        """A hash of every input that the scores before `end` depend on."""
        counts = [zlib.crc32(each[: max(end, 0)].tobytes()) for each in (self.tasks, self.hits)]
        inherited = self.previous and self.previous.fingerprint(end)
        return self.origin, end, self.layout.cells, counts, inherited

    def restarted(self, time: int) -> "Stream":
        """The stream with no history before a time, not even an inherited one."""
        kept = (np.arange(self.end) >= self.bucket(time))[:, None]
        return replace(self, tasks=self.tasks * kept, hits=self.hits * kept, previous=None)

    def shares_at(self, bucket: int) -> Floats:
        """The slices' shares, with none for one that only left-out cells make wider."""
        layout, time = self.layout, self.time(bucket)
        watched = np.ones(len(layout.cells), bool)
        for change in self.left_out:
            if change.changed_at <= time < (change.closed_at or time + 1):
                watched &= ~layout.members_of(change.slice)
        shares: Floats = np.zeros_like(layout.shares)
        narrowest: dict[bytes, int] = {}
        for index in layout.members.sum(axis=0).argsort(kind="stable").tolist():
            alike = narrowest.setdefault(layout.members[watched, index].tobytes(), index)
            shares[alike] += layout.shares[index]
        return shares

    def without(self, changes: Sequence[Change]) -> "Stream":
        """The stream less each change's slice, for as long as the change lasted."""
        if not changes:
            return self
        tasks, hits = self.tasks.copy(), self.hits.copy()
        for change in changes:
            end = self.end if change.closed_at is None else self.bucket(change.closed_at)
            span = slice(self.bucket(change.changed_at), end)
            cells = self.layout.members_of(change.slice)
            tasks[span, cells] = hits[span, cells] = 0
        return replace(self, tasks=tasks, hits=hits, left_out=(*self.left_out, *changes))


def predecessor(
    model: str | None, traffic: Mapping[str | None, Floats], per_day: int
) -> list[str | None]:
    """The established model with the most tasks just before this one began, if any.

    `traffic` holds each of an agent's models' tasks by bucket.
    """
    first = int((traffic[model] > 0).argmax())
    established = [m for m, tasks in traffic.items() if tasks[: max(first - per_day + 1, 0)].any()]

    def recent_work(other: str | None) -> tuple[float, ...]:
        starts = (max(first - days * per_day, 0) for days in (1, 7, 30))
        return tuple(float(traffic[other][start:first].sum()) for start in starts)

    return [max(established, key=recent_work)] if established else []
