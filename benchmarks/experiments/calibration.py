"""Simulated experiments: how often intervals cover the truth, and chance is claimed."""

import itertools

import numpy as np

from offline_eval.analysis.contrasts import findings_of
from offline_eval.analysis.statistics import compare
from offline_eval.analysis.task_scores import TaskScores
from offline_eval.arms import arms_of
from offline_eval.scoring.scores import Score
from offline_eval.spec import Primary, Spec
from offline_eval.task import EvalTask, Status, Trial

_LABELS = {"control": "a", "treatment": "b", "placebo": "c"}
_DESIGNS = {
    "2 arms": {"label": {"control": "a", "treatment": "b"}},
    "9 arms": {
        "label": _LABELS,
        "padding": {"tokens": [0, 8000], "positions": ["before", "after"]},
    },
}


def _task_means(random, ease, rate, repeats, items):
    """Each task has an ease, and each run of it a form of its own that its items share."""
    form = random.uniform(0.5, 1.5, (len(ease), repeats))
    return (random.binomial(items, ease[:, None] * form * rate) / items).mean(axis=1)


def _covers(interval, truth):
    return interval is None or interval[0] <= truth <= interval[1]


def _one_setting(random, experiments, tasks, repeats, items, rates, is_weighted):
    covered, gaps = np.zeros(2), np.zeros(2)
    for _ in range(experiments):
        ease = 3 * random.beta(1, 2, tasks)
        x, y = (_task_means(random, ease, rate, repeats, items) for rate in rates)
        weights = np.where(np.arange(tasks) % 4, 10, 1) if is_weighted else None
        result = compare(x, y, weights)
        covered += (
            _covers(result.difference_interval, rates[0] - rates[1]),
            _covers(result.relative_decline_interval, 1 - rates[1] / rates[0]),
        )
        gaps += (result.difference, result.control_mean)
    return covered / experiments, gaps / experiments


def coverage(experiments):
    print(
        f"\nCoverage of 95% intervals, {experiments:,} simulated experiments a row (target 92.5%)"
    )
    print("  rates    tasks repeats items weights | difference relative | mean gap, decline")
    random = np.random.default_rng(1)
    grid = itertools.product((20, 50, 200), (1, 5), (1, 10))
    settings = [(*each, (0.16, 0.10), False) for each in grid]
    settings += [(50, 3, 1, (0.06, 0.01), False), (50, 3, 10, (0.16, 0.10), True)]
    lowest = 1
    for tasks, repeats, items, rates, is_weighted in settings:
        covered, (gap, control) = _one_setting(
            random, experiments, tasks, repeats, items, rates, is_weighted
        )
        lowest = min(lowest, *covered)
        print(
            f"  {rates[0]:>3.0%} {rates[1]:>3.0%} {tasks:6} {repeats:7} {items:5}"
            f" {'1 and 10' if is_weighted else '':>8}| {covered[0]:10.1%} {covered[1]:8.1%} |"
            f" {gap * 100:.2f} points, {gap / control:.1%}"
        )
    return lowest >= 0.925


def claims_by_chance(vary, tasks, repeats, experiments):
    """The share of experiments with any significant finding, on any metric, with none planted."""
    random = np.random.default_rng(2)
    arms = {a.name: a.levels for a in arms_of(Spec(tasks={"suite": "none"}, vary=vary))}
    made = [EvalTask(id=str(n), unit=str(n), steps=[], request_step=0) for n in range(tasks)]
    trials = [
        (task, Trial(task_id=task.id, arm=arm, repeat=repeat, status=Status.FINISHED))
        for task, arm, repeat in itertools.product(made, arms, range(repeats))
    ]
    endings = [
        {name: float(name == ending) for name in ("completion", "stop", "refusal")}
        for ending in ("completion", "stop", "refusal")
    ]
    claims = 0
    for _ in range(experiments):
        bounds = random.dirichlet((3, 1, 1), tasks).cumsum(axis=1)[:, :2]
        draws = random.random((tasks, len(arms) * repeats, 1))
        drawn = (draws > bounds[:, None, :]).sum(axis=2).ravel()
        scores = (Score(*each, "", endings[n]) for each, n in zip(trials, drawn, strict=True))
        claims += any(each.significant for each in findings_of(TaskScores(scores, arms), Primary()))
    return claims / experiments


def false_claims(experiments):
    print(f"\nExperiments that claim any effect with none planted, of {experiments:,} (target 6%)")
    highest = 0
    for (name, vary), (tasks, repeats) in itertools.product(
        _DESIGNS.items(), ((6, 1), (12, 3), (40, 3))
    ):
        share = claims_by_chance(vary, tasks, repeats, experiments)
        highest = max(highest, share)
        print(f"  {name}, {tasks} tasks × {repeats}, three metrics: {share:.1%}")
    return highest <= 0.06
