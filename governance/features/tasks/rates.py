"""Rates over stored tasks, in groups."""

from typing import Any, Literal

from pydantic import Field

from governance.core.operation import Answer
from governance.core.store import Store
from governance.features.tasks.filters import TaskFilter
from sidecar.errors import InputError
from sidecar.rates import RATES, RATIOS, REPORTED, Estimate, Ratio, bucket_names, bucket_sql, share
from sidecar.settings import Settings
from sidecar.times import parse_duration
from sidecar.vocabulary import TaskKind

MAX_GROUPS = 50_000

_SHARES = RATES | REPORTED
_SPAN = "dateDiff('second', min(stopped_at), max(stopped_at))"
_INTERVALS = ("1m", "5m", "15m", "30m", "1h", "3h", "6h", "12h", "1d", "3d", "1w", "4w", "52w")

Dimension = Literal[
    "agent",
    "model",
    "release",
    "category",
    "context_bucket",
    "kind",
    "time",
    "finding",
    "stop_reason",
]


class RatesRequest(TaskFilter):
    """Covers main tasks and the workers in `agent`, unless `kind` is given or grouped by."""

    by: list[Dimension] = Field([], description="A task counts under each of its findings.")
    interval: str = Field(
        "auto", description="The width of a `time` group, such as `1h`. `auto` makes up to 48."
    )
    per: Literal["task", "conversation"] = Field(
        "task", description="A conversation hits a rate when any of its tasks does."
    )


class RateRow(Answer):
    group: dict[str, str | None]
    count: int = Field(description="Tasks, or conversations.")
    rates: dict[str, Estimate]


def grouping(
    store: Store, settings: Settings, request: RatesRequest
) -> tuple[dict[str, str], str, dict[str, Any]]:
    """Each group's SQL by its column's name, the condition on the tasks, and its parameters."""
    if not request.kind and "kind" in request.by:
        request = request.model_copy(update={"kind": list(TaskKind)})
    where, parameters = request.where(settings, is_rated=True)
    if "time" in request.by:
        where += " AND dated"
        if request.interval == "auto":
            span = store.value(f"SELECT {_SPAN} FROM tasks WHERE {where}", **parameters)
            request = request.model_copy(update={"interval": fitting_interval(span)})
    groups = {f"by_{name}": _group_sql(name, request, settings) for name in request.by}
    return groups, where, parameters


def rate_rows(store: Store, settings: Settings, request: RatesRequest) -> list[RateRow]:
    groups, where, parameters = grouping(store, settings, request)
    rows = store.rows(_query(groups, where, request.per), **parameters)
    if len(rows) > MAX_GROUPS:
        raise InputError(f"over {MAX_GROUPS:,} groups: widen the interval or narrow the filter")
    buckets = bucket_names(settings.context_buckets)

    def order(row: dict[str, Any]) -> list[Any]:
        return [
            buckets.index(row[name]) if name == "by_context_bucket" else row[name] or ""
            for name in groups
        ]

    return [_rate_row(row, request.by) for row in sorted(rows, key=order) if row["units"]]


def fitting_interval(span_seconds: float) -> str:
    fits = (each for each in _INTERVALS if span_seconds / parse_duration(each).total_seconds() < 47)
    return next(fits, _INTERVALS[-1])


def _group_sql(name: Dimension, request: RatesRequest, settings: Settings) -> str:
    if name == "context_bucket":
        return bucket_sql(settings.context_buckets)
    if name == "finding":
        return "arrayJoin(if(empty(findings.kind), [NULL], arrayDistinct(findings.kind)))"
    if name != "time":
        return name
    try:
        seconds = round(parse_duration(request.interval).total_seconds())
    except ValueError as error:
        raise InputError(f"interval: {error}") from None
    if not seconds:
        raise InputError("interval: must be at least a second")
    return f"toDateTime(intDiv(toUnixTimestamp(stopped_at), {seconds}) * {seconds}, 'UTC')"


def _query(groups: dict[str, str], where: str, per: str) -> str:
    """Reduce tasks to units, which are tasks or conversations, and then add the units up."""
    any_of, total = ("max", "sum") if per == "conversation" else ("", "")
    columns = [f"{sql} AS {name}" for name, sql in groups.items()]
    for name, rate in _SHARES.items():
        columns += [
            f"{any_of}({rate.hit.sql}) AS hit_{name}",
            f"{any_of}({rate.among.sql}) AS among_{name}",
        ]
    sums = [f"[sum(hit_{name}), sum(among_{name})] AS rate_{name}" for name in _SHARES]
    for name, ratio in RATIOS.items():
        columns += [f"{total}({count}) AS unit_{count}" for count in (ratio.part, ratio.whole)]
        of_units = Ratio(name, f"unit_{ratio.part}", f"unit_{ratio.whole}", ())
        sums.append(f"{of_units.sums_sql} AS rate_{name}")
    units = f"SELECT {', '.join(columns)} FROM tasks LEFT JOIN task_reports USING task_id"
    units += f" WHERE {where}"
    if per == "conversation":
        units += f" GROUP BY {', '.join(['conversation_id', *groups])}"
    group_by = f"GROUP BY {', '.join(groups)}" if groups else ""
    selected = ", ".join([*groups, "count() AS units", *sums])
    return f"SELECT {selected} FROM ({units}) {group_by} LIMIT {MAX_GROUPS + 1}"


def _rate_row(row: dict[str, Any], dimensions: list[Dimension]) -> RateRow:
    return RateRow(
        group={name: row[f"by_{name}"] for name in dimensions},
        count=row["units"],
        rates={name: share(*row[f"rate_{name}"]) for name in _SHARES}
        | {name: Ratio.estimate(*row[f"rate_{name}"]) for name in RATIOS},
    )
