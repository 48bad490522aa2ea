"""Picks the few causes that may have risen, so that only those need a stream."""

import numpy as np
from numpy.typing import NDArray

MOST_WATCHED = 10
"""For one agent and model."""

_FEWEST_TASKS = 5
_MOST_SCREENED = 1000
_WINDOW_HOURS = (1, 6, 24, 96)
_LEAST_EVIDENCE = 6
"""A log likelihood ratio, well below any at which the detector fires."""

Integers = NDArray[np.int64]


def rising_causes(
    hours: Integers, causes: Integers, numbers: Integers, is_own: NDArray[np.bool_], since: int
) -> list[int]:
    """Those that one model met more often, in some window, than its agent had before it.

    Each place stands for `numbers` alike tasks of the agent. Cause 0 means that they ended well.
    """
    recent = is_own & (hours >= since) & (causes > 0)
    names, place = np.unique(causes[recent], return_inverse=True)
    sizes = np.bincount(place, numbers[recent])
    largest = np.argsort(-sizes, kind="stable")[:_MOST_SCREENED]
    names = np.sort(names[largest[sizes[largest] >= _FEWEST_TASKS]])
    if not names.size:
        return []
    width = int(hours.max()) + 2
    row = np.searchsorted(names, causes).clip(max=len(names) - 1)
    # The last row takes every other task, so that the rows add up to the traffic.
    cell = np.where(names[row] == causes, row, len(names)) * width + hours + 1

    def running(weights: Integers) -> NDArray[np.floating]:
        grid = np.bincount(cell, weights, (len(names) + 1) * width).reshape(-1, width)
        return grid.cumsum(axis=1, dtype=float)

    everyone, own = running(numbers), running(numbers * is_own)
    ends, evidence = np.arange(since + 1, width), np.zeros(len(names))
    for length in _WINDOW_HOURS:
        starts = np.maximum(ends - length, 0)
        before, within = everyone[:, starts], own[:, ends] - own[:, starts]
        expected = (before[:-1] + 0.5) / (before.sum(axis=0) + 1) * within.sum(axis=0) + 1e-9
        seen = np.maximum(within[:-1], expected)
        evidence = np.maximum(evidence, (seen * np.log(seen / expected) - seen + expected).max(1))
    ranked = np.argsort(-evidence, kind="stable")[:MOST_WATCHED]
    return [int(names[each]) for each in ranked if evidence[each] >= _LEAST_EVIDENCE]
