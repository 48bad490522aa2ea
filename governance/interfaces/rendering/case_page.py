"""A case as one HTML page that needs nothing else: no script, font or image."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.resources import files

from governance.core.pages import render_page
from governance.features.alerts.wording import length, percent
from governance.features.cases.events import Reproduction
from governance.features.cases.evidence import ABSENCES
from governance.features.cases.impact import Impact
from governance.features.cases.report import CaseReport
from governance.features.cases.schemas import conclusion, status_of, words
from governance.interfaces.rendering.evidence import reasons_of
from sidecar.rates import Estimate, share
from sidecar.text import counted

_FEWEST_PERIODS = 3
_REMEDIES = {
    "prompt": "the prompt",
    "task_contract": "the task contract",
    "policy": "the policy",
    "tools": "the tools or workflow",
    "model": "the model",
    "training": "the training data",
    "other": "something else",
}


@dataclass(frozen=True)
class Comparison:
    title: str
    sides: list[tuple[str, Estimate, bool]]
    """Each with its name, and whether it is the better state."""


@dataclass(frozen=True)
class Bar:
    left: float
    height: float
    start: datetime
    rate: Estimate


@dataclass(frozen=True)
class Chart:
    """Positions are shares of its width and height."""

    top: float
    width: float
    bars: list[Bar]
    start: datetime
    end: datetime
    fix: float | None


def case_page(report: CaseReport) -> str:
    case, now = report.detail.case, datetime.now(UTC)
    return render_page(
        files(__package__) / "case_page.html.jinja",
        **dict(report),
        case=case,
        now=now,
        status=status_of(case, now),
        remedy=case.remedy and _REMEDIES[case.remedy],
        comparisons=list(_comparisons(report)),
        chart=_chart(report.impact, report.fixed_at),
        absences=ABSENCES,
        conclusion=conclusion,
        counted=counted,
        length=length,
        percent=percent,
        words=words,
        reasons_of=reasons_of,
    )


def _comparisons(report: CaseReport) -> Iterator[Comparison]:
    case, impact = report.detail.case, report.impact

    def replayed(result: Reproduction | None) -> Estimate | None:
        return share(result.recurred, result.trials) if result else None

    gate = case.gate
    without_fix = (gate.without_fix if gate else None) or case.reproduction
    candidates = {
        f"In production: {impact.measure}": [
            ("Before it began", report.before_alert, True),
            ("Since", report.after_alert, False),
        ],
        "In replays of its tasks: trials that went wrong": [
            ("Without the fix" if gate else "As recorded", replayed(without_fix), False),
            (
                "With the fix",
                replayed(gate.with_fix if gate else None),
                bool(gate and gate.verdict == "pass"),
            ),
        ],
        "In production: tasks of this case": [
            ("Before the fix", impact.before_fix, False),
            ("Since the fix", impact.after_fix, not (impact.after_fix and impact.after_fix.hits)),
        ],
    }
    for title, sides in candidates.items():
        if known := [(name, rate, is_good) for name, rate, is_good in sides if rate]:
            yield Comparison(title, known)


def _chart(impact: Impact, fixed_at: datetime | None) -> Chart | None:
    periods, step = impact.periods, timedelta(seconds=impact.period_seconds)
    top = max((each.rate.rate or 0 for each in periods), default=0)
    if len(periods) < _FEWEST_PERIODS or not top:
        return None
    start, end = periods[0].start, periods[-1].start + step
    span = end - start
    bars = [
        Bar((each.start - start) / span, (each.rate.rate or 0) / top, each.start, each.rate)
        for each in periods
    ]
    fix = (fixed_at - start) / span if fixed_at and start <= fixed_at <= end else None
    return Chart(top, step / span, bars, start, end, fix)
