"""A seeded, stratified sample whose weights undo how tasks were kept."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from sidecar.events import stable_id


class Candidate(NamedTuple):
    id: str
    stratum: Hashable
    keep_probability: float = 1


def sample(candidates: Iterable[Candidate], size: int, seed: int) -> dict[str, float]:
    """The chosen ids, each with the number of tasks that it stands for.

    Strata get places in proportion to the traffic behind them, and at least one each. Where
    there are too many strata for that, they are merged.
    """
    everyone = sorted(candidates, key=lambda each: stable_id(seed, each.id))
    strata: dict[Hashable, list[Candidate]] = defaultdict(list)
    for each in everyone:
        strata[each.stratum, each.keep_probability].append(each)
    if len(strata) > size / 2 and any(each.stratum is not None for each in everyone):
        return sample((each._replace(stratum=None) for each in everyone), size, seed)
    groups = list(strata.values())
    traffic = [len(group) / group[0].keep_probability for group in groups]
    places = [0] * len(groups)
    for _ in range(min(size, len(everyone))):
        unfilled = (index for index, group in enumerate(groups) if places[index] < len(group))
        places[max(unfilled, key=lambda i: (not places[i], traffic[i] / (places[i] + 0.5)))] += 1
    return {
        each.id: total / count
        for group, total, count in zip(groups, traffic, places, strict=True)
        for each in group[:count]
    }
