"""Paired statistics with the task as the unit. Intervals are 95%."""

import math
from collections.abc import Sequence
from functools import lru_cache

import mpmath
import numpy as np
from numpy.typing import ArrayLike, NDArray

from offline_eval.analysis.schemas import Comparison, Interval

ALPHA = 0.05
RARE_FLOOR = 3.7
"""Over n, the highest rate of something that n tasks could plausibly all have missed."""
_TINY = 1e-12

Vector = NDArray[np.float64]


def two_sided_p(t: float, degrees: float) -> float:
    """The chance that Student's t lies further from zero than this."""
    # Below about 1e-300 a float is zero anyway, and mpmath's series can take minutes to say so.
    if degrees / 2 * math.log1p(t * t / degrees) > 690:
        return 0.0
    with mpmath.workdps(30):
        x = degrees / (degrees + mpmath.mpf(t) ** 2)
        return float(mpmath.betainc(degrees / 2, 0.5, 0, x, regularized=True))


@lru_cache(maxsize=1024)
def critical_t(degrees: float) -> float:
    """The t whose two-sided p is ALPHA, for one degree of freedom or more."""

    def excess(t: float) -> float:
        return math.log(two_sided_p(float(t), degrees) / ALPHA)

    # It lies between the normal distribution's 1.96 and the 12.71 of one degree.
    return float(mpmath.findroot(excess, (1.9, 13), solver="anderson", tol=1e-14))


class _Sample:
    """With equal weights, these are the textbook mean, its variance and n - 1 degrees."""

    def __init__(self, size: int, weights: ArrayLike | None) -> None:
        given = np.ones(size) if weights is None else np.asarray(weights, float)
        self.shares = given / given.sum()
        self.size = float(1 / (self.shares**2).sum())
        self.degrees = max(self.size - 1, 1)
        self.t = critical_t(self.degrees)

    def mean(self, values: Vector) -> float:
        # Shares don't add up to exactly one, and a mean of ones should be one.
        return float(values[0] + self.shares @ (values - values[0]))

    def covariance(self, one: Vector, other: Vector) -> float:
        """The covariance of the two means."""
        products = (one - self.mean(one)) * (other - self.mean(other))
        return float((self.shares**2 / np.maximum(1 - self.shares, _TINY)) @ products)

    def half_width(self, values: Vector, informative: int, scale: float = 1) -> float:
        width = self.t * math.sqrt(self.covariance(values, values))
        # With rare outcomes the spread says too little: most samples haven't met one yet.
        return max(width, RARE_FLOOR * scale / self.size) if informative < 10 else width


def compare(
    control: ArrayLike, treatment: ArrayLike, weights: ArrayLike | None = None
) -> Comparison:
    """Paired t for control minus treatment, and Fieller's interval for the relative decline."""
    x, y = np.asarray(control, float), np.asarray(treatment, float)
    if not len(x):
        return Comparison(tasks=0)
    sample = _Sample(len(x), weights)
    gaps = np.where(abs(x - y) < _TINY, 0, x - y)
    x_mean, y_mean, gap = sample.mean(x), sample.mean(y), sample.mean(gaps)
    result = Comparison(
        tasks=len(x),
        differing_tasks=int(np.count_nonzero(gaps)),
        control_mean=x_mean,
        treatment_mean=y_mean,
        difference=gap,
        relative_decline=gap / x_mean if abs(x_mean) > _TINY else None,
    )
    if len(x) < 2:
        return result
    error = math.sqrt(sample.covariance(gaps, gaps))
    scale = max(1, float(np.ptp(np.concatenate([x, y]))))
    # Where every task flips, the rare outcome is one that doesn't.
    all_flip = abs(gap) == scale == 1
    half = sample.half_width(gaps, 0 if all_flip else result.differing_tasks, scale)
    result.difference_interval = (gap - half, gap + half)
    result.deviation = error * math.sqrt(len(x))
    if error > _TINY:
        result.p_value = two_sided_p(gap / error, sample.degrees)
    else:
        result.p_value = 0 if abs(gap) > _TINY else 1
    result.relative_decline_interval = _fieller(sample, x, y)
    return result


def _fieller(sample: _Sample, x: Vector, y: Vector) -> Interval | None:
    """None where the control's mean can't be told from zero, so that any ratio would fit."""
    x_mean, y_mean, t_squared = sample.mean(x), sample.mean(y), sample.t**2
    a = x_mean**2 - t_squared * sample.covariance(x, x)
    if a <= _TINY**2:
        return None
    if not y.any():
        # The formula would be sure of a total decline, though a rare success may just be unseen.
        return 1 - RARE_FLOOR * max(1, float(abs(x).max())) / abs(x_mean) / sample.size, 1
    b = x_mean * y_mean - t_squared * sample.covariance(x, y)
    c = y_mean**2 - t_squared * sample.covariance(y, y)
    root = math.sqrt(max(b * b - a * c, 0))
    return 1 - (b + root) / a, 1 - (b - root) / a


def mean_share(
    values: ArrayLike, weights: ArrayLike | None = None
) -> tuple[float, Interval | None]:
    """The mean of one share for each task, with its interval."""
    shares = np.asarray(values, float)
    sample = _Sample(len(shares), weights)
    mean = sample.mean(shares)
    if len(shares) < 2:
        return mean, None
    half = sample.half_width(shares, int(min((shares > 0).sum(), (shares < 1).sum())))
    return mean, (max(mean - half, 0), min(mean + half, 1))


def holm(p_values: Sequence[float], weights: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, where each test's share of the error follows its weight."""
    adjusted = [1.0] * len(p_values)
    left, highest = sum(weights), 0.0
    for index in sorted(range(len(p_values)), key=lambda i: p_values[i] / weights[i]):
        highest = max(highest, p_values[index] * max(left / weights[index], 1))
        adjusted[index] = min(highest, 1)
        left -= weights[index]
    return adjusted


def tasks_needed(deviation: float | None, gap: float | None) -> int | None:
    """For 80% power to find `gap`, given the spread of the tasks' differences in a pilot."""
    if not deviation or not gap or deviation < _TINY or abs(gap) < _TINY:
        return None
    return math.ceil((2.8 * deviation / gap) ** 2 + 2)
