"""The three questions asked of a stream: has it changed, where and when, and has it come back."""

import math
from dataclasses import dataclass

import numpy as np

from governance.features.drift.baseline import Baseline, History, column_sums
from governance.features.drift.settings import FALSE_ALARMS_PER_WEEK, TOLERANCE
from governance.features.drift.stream import Floats, Slice
from governance.features.drift.timestamps import HOUR, WEEK, floor

_SIZES = np.log([1.35, 1.8, 3, 8, 24])
"""The changes of odds that are tried, in each direction."""
_FINE_SIZES = np.log([1.25, 1.5, 1.8, 2.3, 3, 4.5, 7, 12, 24, 60])
_LEAPS = np.log(250 * 4.0 ** np.arange(8))
"""Only a rate that was next to zero, or to one, can move this far."""
_SIGNS = np.array([1, -1])
_SLACK = 0.4
"""Corrects the threshold for tolerance and overshoot, as found by simulation."""
_BUCKET_CAP = 0.36
"""One bucket's evidence counts for at most this part of the threshold."""
_WANDER_WEIGHT = 1.3
_MATURE_DAYS = 5
_UNSEEN_WANDER = 0.1
_UNSEEN_HITS = 3
"""The hits that a baseline can miss by chance (the rule of three)."""
_RECOVERY_EVIDENCE = 12.0
_RECOVERY_SIZE = math.log(1.43)
_NEAR_ENOUGH = 0.04
"""A rate is back when it is down to this part of what it rose to."""
_CHUNK = 48
_SINGLE_THREADED_PRODUCT = 250_000


@dataclass(frozen=True)
class Sensitivity:
    false_alarms_per_week: float = FALSE_ALARMS_PER_WEEK
    """For one stream."""
    tolerance: float = TOLERANCE
    bucket_cap: float = _BUCKET_CAP


@dataclass
class Checkpoint:
    """A stream's statistics at a recent midnight. It saves time, and never changes an answer."""

    inputs: object = None
    statistics: Floats | None = None


def first_alarm(
    history: History, start: int, sensitivity: Sensitivity, checkpoint: Checkpoint
) -> tuple[int, int] | None:
    """The first bucket from `start` at which a slice has changed, and the direction.

    Each slice and direction has a Shiryaev-Roberts statistic, averaged over sizes of change.
    """
    stream = history.stream
    if start >= stream.end:
        return None
    complete = min(stream.complete_until(sign) for sign in _SIGNS)
    midnight = floor(complete - HOUR // stream.width, stream.per_day)
    inputs, carried = (stream.fingerprint(midnight), start, sensitivity), None
    if checkpoint.inputs == inputs:
        start, carried = midnight, checkpoint.statistics
    if start >= stream.end:
        return None
    budget = sensitivity.false_alarms_per_week * stream.layout.shares / 2
    threshold = np.maximum(np.log(WEEK / stream.width / budget) - _SLACK, 6).astype(np.float32)
    statistics = _accumulate(_scores(history, start, threshold, sensitivity), carried)
    by_size = statistics[: stream.end - start].reshape(-1, len(_SIZES), 2, len(threshold))
    with np.errstate(over="ignore", invalid="ignore"):
        crossed = by_size.sum(axis=1) >= len(_SIZES) * np.exp(threshold)
    for side, sign in enumerate(_SIGNS):
        crossed[max(stream.complete_until(sign) - start, 0) :, side] = False
    if crossed.any():
        bucket, way, _ = np.unravel_index(crossed.argmax(), crossed.shape)
        return start + int(bucket), int(_SIGNS[way])
    if start < midnight:
        checkpoint.inputs, checkpoint.statistics = inputs, statistics[midnight - 1 - start].copy()
    return None


def locate(history: History, start: int, alarm: int, end: int, sign: int) -> tuple[Slice, int]:
    """The likeliest slice and first bucket of a change that began by `alarm`."""
    stream, layout = history.stream, history.stream.layout
    usual = _plausible_rate(history.baseline(alarm))
    room = -np.log((usual if sign > 0 else 1 - usual).min())
    sizes = sign * np.concatenate([_FINE_SIZES, _LEAPS[room > _LEAPS]])
    scores = []
    for _, baseline, counts in _days(history, start, end):
        cost = _cumulant(_plausible_rate(baseline)[:, None], sizes)
        terms = np.concatenate([np.broadcast_to(sizes, cost.shape), -cost])
        by_slice = terms[:, :, None] * np.tile(layout.members, (2, 1))[:, None, :]
        # One dispersion for all, or the slices' likelihoods couldn't be compared.
        scores.append(_product(counts, by_slice.reshape(len(terms), -1)) / baseline.dispersion[0])
    since = np.concatenate(scores)[::-1].cumsum(axis=0)[::-1][: alarm + 1 - start]
    since = since.reshape(len(since), len(sizes), -1)
    weights = np.exp(np.maximum(since - since.max(), -60)).sum(axis=1) * stream.shares_at(alarm)
    if stream.previous and start == stream.first:
        weights[0] *= stream.per_day  # A new model most often differs from its first task.
    chosen = int(weights.sum(axis=0).argmax())
    by_time = weights[:, chosen].cumsum()
    onset = start + int(np.searchsorted(by_time, by_time[-1] / 2))
    # Every bucket of a pause is as likely as the next, but a change shows only in a task.
    return layout.slices[chosen], onset + int(stream.tasks[onset : alarm + 1].any(axis=1).argmax())


def recovery(
    history: History, baseline: Baseline, chosen: Slice, changed: int, opened: int, sign: int
) -> int | None:
    """The end of the bucket by which the slice is back at its frozen baseline."""
    layout = history.stream.layout
    cells = layout.members_of(chosen) & (baseline.tasks > 0)
    span = slice(changed, history.stream.complete_until(-sign))
    tasks, hits = history.tasks[span, cells], history.hits[span, cells].sum(axis=1, dtype=float)
    rate, seen = baseline.rate[cells], max(opened - changed, 1)
    if len(tasks) <= seen or not cells.any():
        return None
    count = tasks.sum(axis=1, dtype=float).cumsum()
    if sign > 0:
        # A baseline next to zero would take far more tasks to confirm than the rise took to find.
        rate = np.maximum(rate, _NEAR_ENOUGH * hits[:seen].sum() / max(count[seen - 1], 1))
    size = _log_odds(hits.cumsum(), count) - _log_odds((tasks @ rate).cumsum(), count)
    half = sign * np.maximum(sign * size[seen - 1 : -1] / 2, _RECOVERY_SIZE)
    cost = (tasks[seen:] * _cumulant(rate, half[:, None])).sum(axis=1)
    dispersion = baseline.dispersion[layout.slices.index(chosen) if chosen in layout.slices else 0]
    walk = np.minimum((cost - hits[seen:] * half) / dispersion, _RECOVERY_EVIDENCE / 3).cumsum()
    back = walk - np.minimum(np.minimum.accumulate(walk), 0) >= _RECOVERY_EVIDENCE - 1e-6
    return changed + seen + int(back.argmax()) + 1 if back.any() else None


def _plausible_rate(baseline: Baseline) -> Floats:
    """No nearer to zero or one than half a task of the baseline."""
    least = 0.5 / (baseline.tasks.sum() + 1)
    rate: Floats = np.clip(baseline.rate, least, 1 - least)
    return rate


def _scores(history: History, start: int, threshold: Floats, sensitivity: Sensitivity) -> Floats:
    """Each bucket's capped log likelihood ratios, by size, direction and slice, in whole chunks."""
    stream, tolerance = history.stream, sensitivity.tolerance
    cap = np.tile(sensitivity.bucket_cap * threshold, 2 * len(_SIZES))
    # The statistic gains one in every bucket, so without this mere silence would reach an alarm.
    fading = np.tile(20 * np.exp(-threshold), 2 * len(_SIZES))
    scores = np.zeros((-(-(stream.end - start) // _CHUNK) * _CHUNK, len(cap)), np.float32)
    for day, baseline, counts in _days(history, start, stream.end):
        rows = scores[day.start - start : day.stop - start]
        rows[:] = _product(counts, _score_terms(baseline, stream.layout.members, tolerance))
        rows -= (rows == 0) * fading
        # The floor keeps clear of subnormal numbers, which are slow.
        np.maximum(np.minimum(rows, cap, out=rows), np.full_like(cap, -60), out=rows)
    return scores


def _days(history: History, start: int, end: int) -> list[tuple[slice, Baseline, Floats]]:
    """Each day's buckets, its baseline, and its weighted hits beside its weighted tasks."""
    per_day = history.stream.per_day
    days = []
    while start < end:
        midnight = start // per_day * per_day
        day = slice(start, min(midnight + per_day, end))
        baseline = history.baseline(start)
        # Cap a cell's weight, or the sampling error of a small baseline would look like a change.
        so_far = history.tasks[midnight : day.stop].cumsum(axis=0)[start - midnight :]
        yesterday = column_sums(history.tasks[max(midnight - per_day, 0) : midnight])
        known = baseline.tasks.astype(np.float32)
        weight = known / np.maximum(so_far, np.maximum(yesterday, np.maximum(known, 1)))
        counts = np.hstack([history.hits[day] * weight, history.tasks[day] * weight])
        days.append((day, baseline, counts))
        start = day.stop
    return days


def _score_terms(baseline: Baseline, members: Floats, tolerance: float) -> Floats:
    """What a hit and a task of each cell add to each log likelihood ratio."""
    information = np.maximum(baseline.information @ members / baseline.dispersion, 1e-6)
    # A short baseline has seen little of the usual swings, and judges more days than it holds.
    youth = min(max((_MATURE_DAYS - baseline.days) / (_MATURE_DAYS - 1), 0), 1)
    ignorable = math.log(tolerance) + _WANDER_WEIGHT * baseline.wander + youth * _UNSEEN_WANDER
    error = np.minimum((1 + youth) / np.sqrt(information), 2)
    # A standard error says too little where the baseline holds a few hits, or none.
    error = np.maximum(error, np.log1p(_UNSEEN_HITS / information))
    null = _SIGNS[:, None] * (ignorable + error)
    size = _SIZES[:, None, None] * _SIGNS[:, None]
    rate = baseline.rate[:, None, None, None]
    scale = (members / baseline.dispersion)[:, None, None, :]
    cost = _cumulant(rate, null + size) - _cumulant(rate, null)
    terms = np.concatenate([size * scale, -cost * scale])
    return terms.reshape(len(terms), -1).astype(np.float32)


def _accumulate(scores: Floats, carried: Floats | None) -> Floats:
    """R = (R + 1) * exp(score) down the rows, with all the chunks of rows advancing together.

    One pass finds what each chunk makes of zero, which gives each its true start for the next.
    Only rows after an alarm can overflow.
    """
    chunks = scores.reshape(-1, _CHUNK, scores.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        growth = np.exp(np.maximum(chunks.sum(axis=1), -60))
        factors = np.exp(chunks, out=chunks)
        from_zero = np.zeros_like(growth)
        for step in range(_CHUNK):
            from_zero += 1
            from_zero *= factors[:, step]
        value = np.zeros_like(growth)
        value[0] = 0 if carried is None else carried
        for chunk in range(1, len(chunks)):
            value[chunk] = value[chunk - 1] * growth[chunk - 1] + from_zero[chunk - 1]
        for step in range(_CHUNK):
            value += 1
            value *= factors[:, step]
            factors[:, step] = value
    return factors.reshape(scores.shape)


def _product(counts: Floats, terms: Floats) -> Floats:
    """In pieces that BLAS keeps on one thread: its other threads would spin beside the proxy."""
    rows = max(_SINGLE_THREADED_PRODUCT // terms.size, 1)
    return np.concatenate([counts[at : at + rows] @ terms for at in range(0, len(counts), rows)])


def _cumulant(rate: Floats, log_odds_ratio: Floats) -> Floats:
    return np.log1p(rate * np.expm1(log_odds_ratio))


def _log_odds(hits: Floats, tasks: Floats) -> Floats:
    return np.log((hits + 0.5) / (np.maximum(tasks - hits, 0) + 0.5))
