"""Every rate as the detector sees it: a share of tasks."""

from governance.features.tasks.filters import HAS_LOST_ENDING, MAIN_OR_WORKER
from sidecar.rates import RATES, RATIOS

METRICS = [*RATES, *RATIOS]
CAUSE = "cause"
"""The share of tasks with one cause is the metric `cause:ID`."""
CAUSE_NUMBER = (
    "if(match(ifNull(cause_id, ''), '^[0-9a-f]{12}$'),"
    " reinterpretAsInt64(reverse(unhex(ifNull(cause_id, '')))), 0)"
)


def cause_metric(number: int) -> str:
    return f"{CAUSE}:{number:012x}"


def cause_number(metric: str) -> int | None:
    """None for a rate."""
    name, _, cause_id = metric.partition(":")
    return int(cause_id, 16) if name == CAUSE and cause_id else None


def watched_tasks(where: str) -> str:
    """The FROM clause for the tasks that count, with their rubric results."""
    joined = "tasks LEFT JOIN task_reports USING task_id"
    return f"{joined} WHERE {MAIN_OR_WORKER} AND dated AND NOT {HAS_LOST_ENDING} AND {where}"


def signals_of(metric: str) -> tuple[str, ...]:
    if cause_number(metric):
        return ("cause_id", "ending", "evidence")
    return RATES[metric].signals if metric in RATES else RATIOS[metric].signals


def percent_sql(metric: str) -> str:
    """A task's own value of a ratio, in whole percent, or -1 where it has none."""
    part, whole = (f"ifNull({name}, 0)" for name in (RATIOS[metric].part, RATIOS[metric].whole))
    return f"if({whole} > 0, toInt64(least(intDiv(100 * {part}, greatest({whole}, 1)), 100)), -1)"


def share_sql(metric: str, median: int | None) -> tuple[str, str]:
    """Whether a task is a hit, and whether it counts. A ratio hits below the baseline's median."""
    if metric in RATES:
        return RATES[metric].hit.sql, RATES[metric].among.sql
    if number := cause_number(metric):
        return f"(ifNull(cause_id, '') = '{number:012x}')", "1"
    percent = percent_sql(metric)
    return f"({percent} >= 0 AND {percent} < {median or 0})", f"({percent} >= 0)"
