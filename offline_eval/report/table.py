"""One table of a report, as plain text."""

from dataclasses import dataclass

from offline_eval.analysis.schemas import Mean


@dataclass(frozen=True)
class ReportTable:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    is_detail: bool = False


def shown_share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def shown_mean(mean: Mean | None) -> str:
    if mean is None or mean.interval is None:
        return shown_share(mean.mean if mean else None)
    low, high = (round(100 * end) for end in mean.interval)
    return f"{mean.mean:.1%} ({low}–{high})"
