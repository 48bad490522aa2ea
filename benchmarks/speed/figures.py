"""One line of results."""

from dataclasses import dataclass


class InvalidRunError(Exception):
    """Something was dropped or failed, so the timing says nothing."""


@dataclass
class Figure:
    work: str
    unit: str
    ours: float
    peer: str | None = None
    theirs: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    """Targets for ours over theirs."""

    def __str__(self):
        line = f"{self.work:52}{_shown(self.ours):>9} {self.unit:4}"
        if not self.theirs:
            return line.rstrip()
        ratio = self.ours / self.theirs
        line += f" {self.peer:>14}{_shown(self.theirs):>9}   ratio {_as_ratio(ratio):7}"
        if self.at_most:
            line += f" at most {_as_ratio(self.at_most)}: {_verdict(ratio <= self.at_most)}"
        if self.at_least:
            line += f" at least {_as_ratio(self.at_least)}: {_verdict(ratio >= self.at_least)}"
        return line.rstrip()


def quantile(samples, share):
    return sorted(samples)[min(len(samples) - 1, int(share * len(samples)))]


def _shown(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _as_ratio(ratio):
    return f"1/{1 / ratio:.3g}" if 0 < ratio < 0.35 else f"{ratio:.3g}"


def _verdict(is_met):
    return "met" if is_met else "MISSED"
