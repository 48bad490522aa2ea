"""The drift settings: the false-alarm budget, the rates that page, and each agent's owner."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field, field_validator

from sidecar.rates import RATES, RATIOS
from sidecar.settings import Names, Section
from sidecar.times import Duration

FALSE_ALARMS_PER_WEEK = 0.1
TOLERANCE = 1.05


class DriftSettings(Section):
    table = "drift"

    false_alarms_per_week: float = Field(FALSE_ALARMS_PER_WEEK, gt=0, le=100)
    """For the whole fleet."""
    tolerance: float = Field(TOLERANCE, ge=1, le=10)
    """The factor by which the odds may move without that counting as evidence."""
    page: Names = ("stop", "refusal", "unsupported_blocker", "unsafe_completion", "silence", "lag")
    limits: dict[str, Annotated[float, Field(gt=0, lt=1)]] = {}
    """Upper limits by rate, which apply while a stream is learning."""
    silence_after: Duration = timedelta(minutes=30)
    lag_after: Duration = timedelta(minutes=15)
    owners: dict[str, Annotated[str, Field(max_length=200)]] = {}
    """By agent name or pattern, such as `support-*`. The first match applies."""

    def pages(self, metric: str) -> bool:
        """`cause` stands for every cause's metric."""
        return metric.partition(":")[0] in self.page

    @field_validator("page")
    @classmethod
    def _known_alerts(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        _check(names, [*RATES, *RATIOS, "cause", "silence", "lag"])
        return names

    @field_validator("limits")
    @classmethod
    def _known_rates(cls, limits: dict[str, float]) -> dict[str, float]:
        _check(tuple(limits), list(RATES))
        return limits


def _check(names: tuple[str, ...], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"unknown name {name!r}. Choose from: {', '.join(known)}")
