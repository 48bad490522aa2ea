"""Which tasks the judge sees: the most suspicious ones, and a random share."""

from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

from sidecar.events import stable_id
from sidecar.judge.settings import JudgeSettings
from sidecar.vocabulary import Ending, FindingKind

HOUR = 3600


def sampling_draw(task_id: str) -> float:
    """From 0 to 1. Keeping and judging use the same draw, so a sampled task has a transcript."""
    return int(stable_id("keep", task_id)[:8], 16) / 2**32


def suspicion(record: Mapping[str, Any]) -> int:
    """Of a task record's fields. Zero for a task that is unremarkable, or that a person sees."""
    if record["review_triggered"]:
        return int(record["uncertain"])
    is_flagged = any(each.kind != FindingKind.CONCERN_VOICED for each in record["findings"])
    claims_after_failure = record["ending"] is Ending.COMPLETED and record["tool_errors"] > 0
    return 4 * is_flagged + 3 * claims_after_failure + 2 * bool(record["uncertain"])


class HourlyBudget:
    """A quarter of the calls is set aside for the random share, so that nothing biases it."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._calls, self._share = settings.calls_per_hour, settings.sample_share
        self._set_aside = self._calls // 4 if self._share else 0
        self._sampled: deque[float] = deque()
        self._suspicious: deque[float] = deque()
        self._tasks_by_minute: Counter[int] = Counter()

    def draw(self, task_id: str, now: float) -> float | None:
        """Count a task. If it is sampled, spend a call and return the probability that it had."""
        self._expire(now)
        self._tasks_by_minute[int(now // 60)] += 1
        # It falls as traffic grows, so the calls last and every task keeps a known chance.
        left = self._set_aside - len(self._sampled)
        probability = min(self._share, left / self._tasks_by_minute.total())
        if sampling_draw(task_id) >= probability:
            return None
        self._sampled.append(now)
        return probability

    def spend(self, now: float, *, is_last_round: bool) -> bool:
        """Spend a call on a suspicious task. The last round may also use the random share's."""
        self._expire(now)
        taken = len(self._sampled) if is_last_round else self._set_aside
        if is_left := len(self._suspicious) + taken < self._calls:
            self._suspicious.append(now)
        return is_left

    def _expire(self, now: float) -> None:
        for times in (self._sampled, self._suspicious):
            while times and times[0] <= now - HOUR:
                times.popleft()
        for minute in [each for each in self._tasks_by_minute if each <= (now - HOUR) // 60]:
            del self._tasks_by_minute[minute]
