"""False alarms on simulated quiet traffic, and the delay on a cause that appears or grows."""

import argparse

import numpy as np

from governance.features.alerts.detection import detect_shifts
from governance.features.drift.agent_counts import AgentCounts, Group
from governance.features.drift.metrics import cause_metric
from governance.features.drift.settings import DriftSettings
from governance.features.drift.timestamps import BUCKET, DAY, HOUR, WEEK, seconds
from sidecar.rates import RATIOS

TASKS_PER_BUCKET = 20
FAILING = 0.15
CAUSES = 2000
"""With Zipf's shares, so that some are common and most are seen once or never."""

_BUCKETS = 2 * WEEK // BUCKET
_NEW, _TENTH = 10**9, 10
QUIET = ("steady", "daily_cycle", "overdispersed", "retry_bursts", "all_differ", "low_volume")
CHANGES = {"new, 1% of tasks": (_NEW, 0.01), "new, 5%": (_NEW, 0.05), "0.2% to 1%": (_TENTH, 0.008)}


def _traffic(scenario: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each task's bucket and cause."""
    wave = np.sin(np.arange(_BUCKETS) * 2 * np.pi * BUCKET / DAY) * (scenario == "daily_cycle")
    volume = TASKS_PER_BUCKET / (20 if scenario == "low_volume" else 1)
    bucket = np.repeat(np.arange(_BUCKETS), rng.poisson(volume * (1 + 0.8 * wave)))
    shares = 1 / np.arange(1, CAUSES + 1)
    cause = 1 + rng.choice(CAUSES, len(bucket), p=shares / shares.sum())
    failing = FAILING * (1 + 0.3 * wave[bucket])
    if scenario == "overdispersed":
        # Each cause has good and bad hours of its own.
        swings = rng.lognormal(-0.125, 0.5, (_BUCKETS * BUCKET // HOUR, 50))
        failing = failing * swings[bucket * BUCKET // HOUR, cause % 50]
    if scenario == "all_differ":
        cause = rng.integers(1, 2**47, len(bucket))
    cause *= rng.random(len(bucket)) < failing
    if scenario == "retry_bursts":
        # Three times a day, a task that fails is retried 5 to 40 times within ten minutes.
        retried = np.repeat(rng.choice(np.flatnonzero(cause), 42), rng.integers(5, 41, 42))
        later = np.minimum(bucket[retried] + rng.integers(0, 2, len(retried)), _BUCKETS - 1)
        bucket, cause = np.append(bucket, later), np.append(cause, cause[retried])
    return bucket, cause


def _alarms(bucket: np.ndarray, cause: np.ndarray) -> list[tuple[str, int]]:
    """The second week's, each with its metric and its bucket. The rates count none of the tasks."""
    zero, one = np.zeros_like(bucket), np.ones_like(bucket)
    rows = np.vstack([bucket, zero, zero, one, zero, cause, *[-one] * len(RATIOS), one])
    agent = AgentCounts("agent", {Group("model", None, ()): rows}, ["all"], 0, 2 * WEEK, 0)
    found = detect_shifts([agent], [], DriftSettings(), WEEK).shifts.values()
    return [
        (s.metric, seconds(s.opened_at) // BUCKET) for each in found for s in each if s.cause_id
    ]


def run(options: argparse.Namespace) -> list[str]:
    rng, budget = np.random.default_rng(options.seed), DriftSettings().false_alarms_per_week
    print(f"\nAlerts on causes (simulated, {options.runs} weeks each, a budget of {budget})\n")
    misses = []
    for scenario in QUIET:
        count = sum(len(_alarms(*_traffic(scenario, rng))) for _ in range(options.runs))
        print(f"  {scenario}: {count / options.runs:.3f} false alarms a week")
        if count / options.runs > budget:
            misses.append(f"{scenario}: {count} false alarms in {options.runs} weeks")
    for name, (number, share) in CHANGES.items():
        waits = []
        for _ in range(max(options.runs // 4, 1)):
            bucket, cause = _traffic("steady", rng)
            onset = rng.integers(8 * DAY, 12 * DAY) // BUCKET
            cause[(bucket >= onset) & (rng.random(len(bucket)) < share)] = number
            own = [at for metric, at in _alarms(bucket, cause) if metric == cause_metric(number)]
            waits.append((own[0] - onset) * BUCKET / 60 if own and own[0] > onset else np.inf)
        found = f"found in {np.isfinite(waits).mean():.0%} of runs"
        print(f"  {name}: {found}, after a median of {np.median(waits):.0f} minutes")
    return misses
