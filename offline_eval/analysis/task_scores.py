"""Averages trials into one figure for each task, and pairs those across arms."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from statistics import fmean

from offline_eval.analysis.schemas import Comparison, Mean
from offline_eval.analysis.statistics import compare, mean_share
from offline_eval.arms import PADDING_KEYS, Levels, matches
from offline_eval.scoring.metrics import METRICS
from offline_eval.scoring.scores import Score

Cells = dict[tuple[str, object], list[float]]
"""Scores by task, and by the levels of the factors that are held fixed."""


class TaskScores:
    def __init__(self, scores: Iterable[Score], arms: Mapping[str, Levels]) -> None:
        self.scores = list(scores)
        self.arms = arms
        self._tasks = {score.task.id: score.task for score in self.scores}
        self._values: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(dict)
        for score in self.scores:
            for metric, value in score.values.items():
                self._values[metric, score.trial.arm].setdefault(score.task.id, []).append(value)
        present = dict.fromkeys(metric for metric, _ in self._values)
        self.metrics = [name for name in dict.fromkeys([*METRICS, *present]) if name in present]

    def where(self, keep: Callable[[Score], object]) -> "TaskScores":
        return TaskScores(filter(keep, self.scores), self.arms)

    def by_task(self, metric: str, arm: str) -> dict[str, list[float]]:
        return self._values.get((metric, arm), {})

    def mean(self, metric: str, selection: Levels) -> Mean | None:
        cells = self._cells(metric, selection, None)
        if not cells:
            return None
        values, weights = self._by_unit({key: fmean(cell) for key, cell in cells.items()})
        mean, interval = mean_share(values, weights)
        trials = sum(map(len, cells.values()))
        return Mean(mean=mean, interval=interval, tasks=len(values), trials=trials)

    def compare(self, metric: str, control: Levels, treatment: Levels) -> Comparison:
        """Pair only equal tasks and levels, so that trials lost in one arm cause no bias."""
        varied = {*control, *treatment}
        if control.get("tokens") != treatment.get("tokens"):
            varied |= set(PADDING_KEYS)
        sides = [
            self._cells(metric, side, varied if control and treatment else None)
            for side in (control, treatment)
        ]
        shared = [key for key in sides[0] if key in sides[1]]
        (x, weights), (y, _) = (
            self._by_unit({key: fmean(side[key]) for key in shared}) for side in sides
        )
        return compare(x, y, weights)

    def _cells(self, metric: str, selection: Levels, varied: set[str] | None) -> Cells:
        cells: Cells = defaultdict(list)
        for arm, levels in self.arms.items():
            if matches(levels, selection):
                fixed = varied and tuple(pair for pair in levels.items() if pair[0] not in varied)
                for task, values in self.by_task(metric, arm).items():
                    cells[task, fixed] += values
        return cells

    def _by_unit(self, means: dict[tuple[str, object], float]) -> tuple[list[float], list[float]]:
        by_task: dict[str, list[float]] = defaultdict(list)
        for (task_id, _), mean in means.items():
            by_task[task_id].append(mean)
        totals: dict[str, float] = defaultdict(float)
        weights: dict[str, float] = defaultdict(float)
        for task_id, values in by_task.items():
            task = self._tasks[task_id]
            totals[task.unit] += task.weight * fmean(values)
            weights[task.unit] += task.weight
        return [totals[unit] / weight for unit, weight in weights.items()], list(weights.values())
