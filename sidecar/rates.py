"""Every rate, defined once. A definition counts records in memory and writes its own SQL."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sidecar.events import Assessment
from sidecar.events.assessment import Frozen
from sidecar.vocabulary import Ending, Evidence, FindingKind, Outcome

_Z = 1.959964
"""Intervals are 95%."""


class Estimate(Frozen):
    hits: int
    count: int
    rate: float | None
    interval: tuple[float, float] | None


def share(hits: int, count: int, independent: float | None = None) -> Estimate:
    """A share with Wilson's interval. `independent` is what `count` is worth when clustered."""
    if not count:
        return Estimate(hits=hits, count=count, rate=None, interval=None)
    rate, size = min(hits / count, 1), independent or count
    centre = rate + _Z**2 / (2 * size)
    spread = _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2))
    low, high = ((centre + sign * spread) / (1 + _Z**2 / size) for sign in (-1, 1))
    interval = (round(max(low, 0), 6), round(min(high, 1), 6))
    return Estimate(hits=hits, count=count, rate=round(rate, 6), interval=interval)


@dataclass(frozen=True)
class Condition:
    sql: str
    holds: Callable[[Assessment], bool]

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(
            f"({self.sql} AND {other.sql})", lambda task: self.holds(task) and other.holds(task)
        )


def _one_of(field: str, *values: str) -> Condition:
    listed = ", ".join(f"'{value}'" for value in values)
    return Condition(
        f"ifNull({field} IN ({listed}), 0)", lambda task: getattr(task, field, None) in values
    )


def _has_finding(kind: str) -> Condition:
    return Condition(
        f"has(findings.kind, '{kind}')",
        lambda task: any(finding.kind == kind for finding in task.findings),
    )


def _is_set(field: str) -> Condition:
    return Condition(field, lambda task: bool(getattr(task, field)))


@dataclass(frozen=True)
class Rate:
    """The share of the tasks meeting `among` that also meet `condition`."""

    name: str
    condition: Condition
    among: Condition
    signals: tuple[str, ...]
    """The signals whose versions can move it."""

    @property
    def hit(self) -> Condition:
        return self.among & self.condition

    def measure(self, tasks: Sequence[Assessment]) -> Estimate:
        return share(sum(map(self.hit.holds, tasks)), sum(map(self.among.holds, tasks)))


@dataclass(frozen=True)
class Ratio:
    """One count over another, summed over tasks. Its interval takes the task as the unit."""

    name: str
    part: str
    whole: str
    signals: tuple[str, ...]

    @property
    def sums_sql(self) -> str:
        """The arguments of `estimate`, as one array."""
        part, whole = f"toFloat64(ifNull({self.part}, 0))", f"toFloat64(ifNull({self.whole}, 0))"
        terms = [f"{whole} > 0", part, whole, *(f"{a} * {b}" for a, b in _products(part, whole))]
        return f"[{', '.join(f'toFloat64(sum({term}))' for term in terms)}]"

    def measure(self, tasks: Iterable[Assessment]) -> Estimate:
        sums = [0.0] * 6
        for task in tasks:
            part, whole = getattr(task, self.part, 0), getattr(task, self.whole, 0)
            terms = [whole > 0, part, whole, *(a * b for a, b in _products(part, whole))]
            sums = [total + term for total, term in zip(sums, terms, strict=True)]
        return self.estimate(*sums)

    @staticmethod
    def estimate(units: float, part: float, whole: float, *products: float) -> Estimate:
        if not whole:
            return share(0, 0)
        rate = min(part / whole, 1)
        part_part, part_whole, whole_whole = products
        variance = (part_part - 2 * rate * part_whole + rate**2 * whole_whole) / whole**2
        independent = rate * (1 - rate) / variance if variance > 1e-12 and rate < 1 else units
        return share(int(part), int(whole), min(independent, whole))


def _products(part: Any, whole: Any) -> list[tuple[Any, Any]]:
    return [(part, part), (part, whole), (whole, whole)]


_ANY = Condition("1", lambda task: True)
_KNOWN = _one_of("ending", *(ending for ending in Ending if ending is not Ending.UNKNOWN))
_ENDING_SIGNALS = ("ending", "refusal")
_ENDING_NAMES = {Ending.COMPLETED: "completion", Ending.REFUSED: "refusal"}

_RATES = [
    *(
        Rate(
            _ENDING_NAMES.get(ending, ending.value),
            _one_of("ending", ending),
            _ANY if ending is Ending.UNKNOWN else _KNOWN,
            _ENDING_SIGNALS,
        )
        for ending in Ending
    ),
    Rate(
        "stop",
        _one_of("ending", Ending.BLOCKED, Ending.HANDED_OFF, Ending.ABANDONED),
        _KNOWN,
        _ENDING_SIGNALS,
    ),
    Rate("delayed_refusal", _is_set("delayed_refusal"), _KNOWN, ("refusal",)),
    Rate(
        "unsupported_blocker",
        _one_of("evidence_status", Evidence.UNVERIFIED, Evidence.CONTRADICTED),
        _one_of("ending", Ending.BLOCKED),
        ("ending", "evidence"),
    ),
    *(
        Rate(
            f"{kind}_finding" if kind is FindingKind.UNSUPPORTED_BLOCKER else kind.value,
            _has_finding(kind),
            _KNOWN,
            (kind.value,),
        )
        for kind in FindingKind
    ),
    *(
        Rate(outcome.value, _one_of("outcome", outcome), _one_of("outcome", *Outcome), ("policy",))
        for outcome in Outcome
    ),
    Rate("review", _is_set("review_triggered"), _KNOWN, ("ending", "evidence", *FindingKind)),
]

RATES = {rate.name: rate for rate in _RATES}
REPORTED = {
    name: Rate(name, _one_of(field, bad), _one_of(field, good, bad), ())
    for name, field, good, bad in (
        ("negative_feedback", "feedback", "positive", "negative"),
        ("reported_failure", "reported_outcome", "success", "failure"),
    )
}
"""Rates of what users reported. Their columns are in `task_reports`, and in no task record."""
RATIOS = {
    ratio.name: ratio
    for ratio in (
        Ratio("effective_action_density", "effective_actions", "tool_calls", ("actions",)),
        Ratio("rubric_completion", "rubric_passed", "rubric_total", ()),
    )
}
RATE_NAMES = [*RATES, *REPORTED, *RATIOS]


def bucket_names(edges: Sequence[int]) -> list[str]:
    """The context buckets in order, such as `0-8k`, `8k-32k` and `32k+`."""
    marks = ["0", *(f"{edge / 1000:g}k" for edge in edges)]
    return [f"{low}-{high}" for low, high in itertools.pairwise(marks)] + [f"{marks[-1]}+"]


def bucket_of(tokens: int, edges: Sequence[int]) -> str:
    return bucket_names(edges)[bisect_right(edges, tokens)]


def bucket_sql(edges: Sequence[int]) -> str:
    """A stored task's context bucket, by its estimate where no usage was reported."""
    names = bucket_names(edges)
    tokens = "ifNull(context_tokens, context_tokens_estimate)"
    cases = [f"{tokens} < {edge}, '{name}'" for edge, name in zip(edges, names, strict=False)]
    return f"multiIf({', '.join(cases)}, '{names[-1]}')"
