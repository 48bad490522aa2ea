"""Narrows a list of changes down to those that cause a fault. It sees only the trials' outcomes."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from sidecar.rates import share

Reverted = frozenset[int]
"""Changes, by their index."""
Play = Callable[[Reverted, int], Awaitable[list[bool]]]
"""Runs that many new trials with those changes reverted, and says which had the fault."""

_ROUND = 8
_MOST_ROUNDS = 8
_REPRODUCTION_TRIALS = 24
_RARE = 0.1
"""A fault that recurs in no more than this share of trials isn't reproduced."""
_SIGNIFICANCE = 0.005
"""For each look at whether the changes matter at all. There are up to `_MOST_ROUNDS` looks."""
_ODDS = (30, 1000, 100_000)
"""The likelihood ratio that settles a test. Each new attempt at the search asks for more."""
_MOST_TRIALS_A_TEST = 40


@dataclass
class Tally:
    faults: int = 0
    trials: int = 0

    @property
    def rate(self) -> float:
        return self.faults / self.trials if self.trials else 0

    def add(self, outcomes: list[bool]) -> None:
        self.faults += sum(outcomes)
        self.trials += len(outcomes)


@dataclass
class Found:
    outcome: Literal["cause_found", "not_reproduced", "no_change_explains", "inconclusive"]
    culprits: list[int] = field(default_factory=list)
    fix: Reverted = frozenset()
    confirmation: tuple[Tally, Tally] | None = None
    """Fresh trials without the fix, and with it."""


class Search:
    """`conditions` are changes that a fix leaves alone where another culprit can be reverted."""

    def __init__(self, size: int, play: Play, conditions: Reverted = frozenset()) -> None:
        self._all = frozenset(range(size))
        self._play, self._conditions = play, conditions
        self._tallies: dict[Reverted, Tally] = defaultdict(Tally)
        self._odds: float = _ODDS[0]
        self.current = self._tallies[frozenset()]
        self.all_reverted = self._tallies[self._all] if size else Tally()

    async def run(self) -> Found:
        if not await self._reproduces():
            return Found("not_reproduced")
        if not (self._all and await self._changes_matter()):
            return Found("no_change_explains")
        for self._odds in _ODDS:
            if groups := await self._narrow():
                fix = frozenset().union(*map(self._to_revert, groups))
                without, fixed = await self._confirm(fix)
                if drop_interval(without, fixed)[0] > 0 and await self._is_gone(fix, fixed):
                    culprits = sorted(frozenset().union(*groups))
                    return Found("cause_found", culprits, fix, (without, fixed))
        return Found("inconclusive")

    async def _run(self, reverted: Reverted, trials: int) -> None:
        self._tallies[reverted].add(await self._play(reverted, trials))

    async def _reproduces(self) -> bool:
        while self.current.faults < 4 and self.current.trials < _REPRODUCTION_TRIALS:
            await self._run(frozenset(), _ROUND)
        return self.current.rate > _RARE

    async def _changes_matter(self) -> bool:
        """Whether the fault is rarer with every change reverted."""
        current, reverted = self.current, self.all_reverted
        for trials in range(_ROUND, (_MOST_ROUNDS + 1) * _ROUND, _ROUND):
            await self._run(frozenset(), max(trials - current.trials, 0))
            await self._run(self._all, _ROUND)
            if trials == _ROUND:
                continue
            if _fisher(current, reverted) < _SIGNIFICANCE:
                return True
            if trials >= 3 * _ROUND and reverted.rate > 0.75 * current.rate:
                break
        return False

    async def _narrow(self) -> list[frozenset[int]]:
        """Groups of changes that each cause the fault. Empty where the tests disagree."""
        groups: list[frozenset[int]] = []
        suspects = self._all
        while not groups or await self._has_fault(suspects):
            if not (group := await self._smallest_cause(sorted(suspects))):
                return groups
            groups.append(group)
            suspects -= self._to_revert(group)
        return groups

    async def _smallest_cause(self, suspects: list[int]) -> frozenset[int]:
        """Halving finds the last change that the fault needs, and then the one before that."""
        needed: frozenset[int] = frozenset()
        while suspects and not (needed and await self._has_fault(needed)):
            too_few, enough = 0, len(suspects)
            while enough - too_few > 1:
                half = (too_few + enough) // 2
                if await self._has_fault(needed.union(suspects[:half])):
                    enough = half
                else:
                    too_few = half
            needed |= {suspects[enough - 1]}
            suspects = suspects[: enough - 1]
        # One wrong test above adds a change that has no part in it.
        for change in sorted(needed, reverse=True):
            if len(needed) > 1 and await self._has_fault(needed - {change}, is_strict=True):
                needed -= {change}
        return needed if await self._has_fault(needed, is_strict=True) else frozenset()

    def _to_revert(self, group: frozenset[int]) -> Reverted:
        return group - self._conditions or group

    async def _has_fault(self, kept: frozenset[int], *, is_strict: bool = False) -> bool:
        """Wald's sequential test between the two known rates, with only these changes kept."""
        if kept in (self._all, frozenset()):
            return bool(kept)
        tally = self._tallies[self._all - kept]
        for_fault, for_none = self._weights()
        enough = math.log(self._odds * (30 if is_strict else 1))
        most = _MOST_TRIALS_A_TEST * enough / math.log(_ODDS[0])
        while True:
            evidence = tally.faults * for_fault - (tally.trials - tally.faults) * for_none
            if abs(evidence) >= enough or tally.trials >= most:
                return evidence > 0
            # As many at once as are needed whatever their outcomes.
            fewest = min((enough - evidence) / for_fault, (enough + evidence) / for_none)
            await self._run(self._all - kept, math.ceil(fewest))

    def _weights(self) -> tuple[float, float]:
        """The log likelihood ratios of a trial with the fault, and of one without."""
        # Both rates are drawn inwards: they are estimates, and a cause may act only in part.
        gap = max(self.current.rate - self.all_reverted.rate, 0.1)
        low = min(self.all_reverted.rate, 0.85) + 0.12 * gap
        high = low + 0.7 * gap
        return math.log(high / low), math.log((1 - low) / (1 - high))

    async def _confirm(self, fix: Reverted) -> tuple[Tally, Tally]:
        """The number of trials is fixed beforehand, so that the interval holds."""
        gap = max(self.current.rate - self.all_reverted.rate, 0.1)
        trials = min(max(math.ceil(10 / gap**2), 12), 80)
        without, fixed = Tally(), Tally()
        without.add(await self._play(frozenset(), trials))
        fixed.add(await self._play(fix, trials))
        return without, fixed

    async def _is_gone(self, fix: Reverted, fixed: Tally) -> bool:
        """Whether the fix does as well as reverting everything. If not, a culprit is missing."""
        tally = self._tallies[fix]
        tally.faults, tally.trials = tally.faults + fixed.faults, tally.trials + fixed.trials
        return not await self._has_fault(self._all - fix)


def drop_interval(without: Tally, fixed: Tally) -> tuple[float, float]:
    """Newcombe's 95% interval for how far the fault's rate falls with the fix."""
    (low, high), (fixed_low, fixed_high) = (
        share(each.faults, each.trials).interval or (0, 1) for each in (without, fixed)
    )
    drop = without.rate - fixed.rate
    return (
        drop - math.hypot(without.rate - low, fixed_high - fixed.rate),
        drop + math.hypot(high - without.rate, fixed.rate - fixed_low),
    )


def _fisher(more: Tally, fewer: Tally) -> float:
    """The one-sided p of Fisher's exact test."""
    faults = more.faults + fewer.faults
    ways = sum(
        math.comb(more.trials, n) * math.comb(fewer.trials, faults - n)
        for n in range(more.faults, faults + 1)
    )
    return ways / math.comb(more.trials + fewer.trials, faults)


def likely_trials(changes: int) -> int:
    """For one culprit behind a fault that recurs in most trials."""
    return 4 * _ROUND + 6 * math.ceil(math.log2(changes) + 2) + 40 if changes else _ROUND
