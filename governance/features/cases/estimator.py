"""A rate corrected by a random sample of verdicts: stratified prediction-powered inference.

Every task has the signals' prediction, and a few have a verdict. The tasks are put into strata by
that prediction. The sample says how often the verdict is a hit in each, and all tasks say how
large each is. For a yes-or-no prediction, that is the estimate with the best weight on it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_Z = 1.959964


@dataclass
class Stratum:
    """Tasks with one prediction, and the sums over those of them that have a verdict."""

    prediction: bool
    tasks: int = 0
    verdicts: int = 0
    weight: float = 0
    squared_weight: float = 0
    hit_weight: float = 0
    hit_squared_weight: float = 0

    def add(self, is_hit: bool, verdicts: int, weight: float, squared_weight: float) -> None:
        """Some verdicts that agree. Each weighs the inverse of its chance of being sampled."""
        self.verdicts += verdicts
        self.weight += weight
        self.squared_weight += squared_weight
        self.hit_weight += is_hit * weight
        self.hit_squared_weight += is_hit * squared_weight

    @property
    def rate(self) -> float:
        return self.hit_weight / self.weight if self.verdicts else float(self.prediction)

    @property
    def unsampled(self) -> float:
        """The tasks that the sample can't stand for, as in a period when nobody judged it.

        The weights add up to about the number of tasks. This is a shortfall beyond chance.
        """
        return max(self.tasks - self.weight - _Z * math.sqrt(self.squared_weight), 0)

    def interval(self) -> tuple[float, float]:
        """Wilson's, with a continuity correction, on what the weighted sample is worth.

        A normal interval would have no width where the sample happens to show no error.
        """
        if not self.verdicts:
            return 0, 1
        rate, size = self.rate, self.weight**2 / self.squared_weight
        squares = (1 - 2 * rate) * self.hit_squared_weight + rate**2 * self.squared_weight
        if 0 < rate < 1 and squares > 0:
            size = min(size, rate * (1 - rate) * self.weight**2 / squares)
        low, high = max(rate - 0.5 / size, 0), min(rate + 0.5 / size, 1)
        return _wilson_bound(low, size, -_Z), _wilson_bound(high, size, _Z)


def _wilson_bound(rate: float, size: float, z: float) -> float:
    spread = z * math.sqrt(rate * (1 - rate) / size + z**2 / (4 * size**2))
    return (rate + z**2 / (2 * size) + spread) / (1 + z**2 / size)


def corrected_rate(strata: Sequence[Stratum]) -> tuple[float, float, float]:
    """The estimate, and the ends of its 95% interval."""
    tasks = sum(each.tasks for each in strata)
    rate = sum(each.tasks * each.rate for each in strata) / tasks
    # The strata's sizes are uncertain too, as the measured rate is.
    between = _Z**2 * sum(each.tasks * (each.rate - rate) ** 2 for each in strata) / tasks**2
    intervals = [each.interval() for each in strata]

    def reach(side: int) -> float:
        squares, unknown = between, 0.0
        for stratum, interval in zip(strata, intervals, strict=True):
            sampled = stratum.tasks - stratum.unsampled
            squares += (sampled / tasks * (interval[side] - stratum.rate)) ** 2
            # Those could be anything, so they don't average out with the others.
            unknown += stratum.unsampled / tasks * abs(side - stratum.rate)
        return math.sqrt(squares) + unknown

    return rate, max(rate - reach(0), 0), min(rate + reach(1), 1)
