"""Simulated tasks, a reader that errs, and verdicts on a random sample."""

from dataclasses import dataclass

import numpy as np

from governance.features.cases.estimator import Stratum, corrected_rate
from sidecar.rates import share


@dataclass(frozen=True)
class Setting:
    name: str
    truth: float
    false_alarms: float = 0.2
    """The share of the tasks without the fault that the reader counts."""
    misses: float = 0.2
    tasks: int = 10_000
    verdicts: int = 100
    flagged_chance: float = 1
    """How many times likelier a task that the reader counts is to be sampled."""
    busy_weight: float = 1
    """How many times less likely a task of the busy half is to be sampled."""
    busy_truth: float | None = None


SETTINGS = (
    Setting("True rate 50%", 0.5),
    Setting("True rate 20%", 0.2),
    Setting("True rate 5%", 0.05),
    Setting("True rate 1%", 0.01),
    Setting("True rate 0.2%", 0.002),
    Setting("True rate 95%", 0.95),
    Setting("10%, false alarms only", 0.1, misses=0),
    Setting("10%, misses only", 0.1, false_alarms=0),
    Setting("40%, half of them missed", 0.4, false_alarms=0, misses=0.5),
    Setting("1%, misses only", 0.01, false_alarms=0),
    Setting("20%, 300 tasks in all", 0.2, tasks=300),
    Setting("20%, 20 verdicts", 0.2, verdicts=20),
    Setting("10%, flagged tasks sampled 10 times as often", 0.1, flagged_chance=10),
    Setting("20%, weights of 1 and 10", 0.2, busy_weight=10),
    Setting("5% and 35%, the latter weighing 10", 0.05, busy_weight=10, busy_truth=0.35),
    Setting("35% and 5%, the latter weighing 10", 0.35, busy_weight=10, busy_truth=0.05),
    Setting("1% and 5%, the latter weighing 10", 0.01, busy_weight=10, busy_truth=0.05),
    Setting("5% and 35%, the latter weighing 100", 0.05, busy_weight=100, busy_truth=0.35),
    Setting("35% and 5%, the latter weighing 30", 0.35, busy_weight=30, busy_truth=0.05),
)
TOO_UNEVEN = Setting("35% and 5%, the latter weighing 100", 0.35, busy_weight=100, busy_truth=0.05)
"""Where the method gives way: one verdict stands for half of the traffic."""


@dataclass(frozen=True)
class Outcome:
    coverage: float
    width: float
    bias: float
    measured_coverage: float
    """Of the uncorrected rate's interval."""


def simulate(setting: Setting, trials: int, seed: int = 0) -> Outcome:
    random = np.random.default_rng(seed)
    truths = (setting.truth, setting.truth if setting.busy_truth is None else setting.busy_truth)
    truth = sum(truths) / 2
    # A cell for each half of the traffic, each truth and each prediction.
    cells = [
        (
            is_hit,
            predicted,
            (rate if is_hit else 1 - rate) * (error if predicted != is_hit else 1 - error) / 2,
            (setting.flagged_chance if predicted else 1) / weight,
        )
        for rate, weight in zip(truths, (1, setting.busy_weight), strict=True)
        for is_hit, error in ((True, setting.misses), (False, setting.false_alarms))
        for predicted in (True, False)
    ]
    shares, odds = (np.array([cell[index] for cell in cells]) for index in (2, 3))
    chances = np.minimum(odds * setting.verdicts / setting.tasks / (shares @ odds), 1)
    results = []
    for tasks in random.multinomial(setting.tasks, shares, trials):
        strata = {prediction: Stratum(prediction) for prediction in (True, False)}
        sampled = random.binomial(tasks, chances)
        for (is_hit, predicted, *_), count, n, p in zip(
            cells, tasks, sampled, chances, strict=True
        ):
            strata[predicted].tasks += int(count)
            strata[predicted].add(is_hit, int(n), n / p, n / p**2)
        rate, low, high = corrected_rate(list(strata.values()))
        plain = share(strata[True].tasks, setting.tasks).interval or (0, 1)
        results.append(
            (low <= truth <= high, high - low, rate - truth, plain[0] <= truth <= plain[1])
        )
    return Outcome(*map(float, np.mean(results, axis=0)))
