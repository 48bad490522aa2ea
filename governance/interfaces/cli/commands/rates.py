"""Show rates in groups, the worst first, with their intervals."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Annotated, get_args

import typer
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from governance.features.cases.corrections import list_corrected_rates
from governance.features.tasks.filters import TaskFilter, check_names
from governance.features.tasks.operations import list_rates, list_warnings
from governance.features.tasks.rates import Dimension, RateRow, RatesRequest
from governance.interfaces.cli import filters
from governance.interfaces.cli.no_match import why_empty
from governance.interfaces.client import connect
from governance.interfaces.rendering.corrections import Corrections
from governance.interfaces.rendering.output import AsJson, print_json_lines, terminal
from governance.interfaces.rendering.rates import (
    DEFAULT_RATES,
    OPTIONAL_RATES,
    RatedGroup,
    rate_lines,
    worst_first,
)
from governance.interfaces.rendering.screen import lines_of, print_lines, screen_lines
from governance.interfaces.rendering.trend import MAX_TREND_GROUPS, TREND_RATES, trend_table
from governance.interfaces.rendering.warnings import print_warnings
from sidecar.rates import RATE_NAMES
from sidecar.settings import Settings

app = typer.Typer()


@app.command(help=__doc__)
def rates(
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUP",
            help="agent, model, release, category, context_bucket, kind, time, finding,"
            " stop_reason or none. Repeat it, or use commas. By default: agent,model.",
        ),
    ] = None,
    rate: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"Show these rates: {', '.join(RATE_NAMES)}."),
    ] = None,
    interval: Annotated[str, typer.Option(help="The width of a time group, such as 1h.")] = "auto",
    per: Annotated[str, typer.Option(help="Count by task or by conversation.")] = "task",
    corrected: Annotated[
        bool, typer.Option("--corrected", help="Add estimates corrected by sampled verdicts.")
    ] = False,
    since: filters.Since = None,
    until: filters.Until = None,
    agent: filters.Agent = None,
    model: filters.Model = None,
    release: filters.Release = None,
    category: filters.Category = None,
    context_bucket: filters.Bucket = None,
    kind: filters.Kind = None,
    cause: filters.Cause = None,
    full: Annotated[bool, typer.Option("--full", help="Don't shorten it to one screen.")] = False,
    as_json: AsJson = False,
) -> None:
    check_names("rate", _listed(rate), RATE_NAMES)
    groups = [_ALIASES.get(name, name) for name in _listed(by) or ["agent", "model"]]
    check_names("group", groups, [*get_args(Dimension), "none"])
    request = RatesRequest(
        **filters.given(
            since=since,
            until=until,
            agent=agent,
            model=model,
            release=release,
            category=category,
            context_bucket=context_bucket,
            kind=kind,
            cause=cause,
            by=[name for name in dict.fromkeys(groups) if name != "none"],
            interval=interval,
            per=per,
        )
    )
    with connect(Settings.load()) as client:
        rows = client.call(list_rates, request).rows
        corrections = Corrections(
            client.call(list_corrected_rates, request).rows if corrected else []
        )
        among = TaskFilter(**request.model_dump(include={*TaskFilter.model_fields}))
        warnings = client.call(list_warnings, among).rows
        empty = None if rows or as_json else why_empty(client, request)
        over_time = rows
        if not as_json and "time" not in request.by:
            by_time = {"by": list(dict.fromkeys([*request.by, "time"]))}
            is_few = len(rows) <= MAX_TREND_GROUPS
            by_time_request = request.model_copy(update=by_time)
            over_time = client.call(list_rates, by_time_request).rows if is_few else []
    console = terminal()
    if as_json:
        unit = f"{request.per}s"
        print_json_lines(
            row.group
            | {unit: row.count}
            | row.model_dump(mode="json", include={"rates"})
            | (corrections.fields(row) if corrected else {})
            for row in rows
        )
    elif empty:
        undated = " Undated tasks have no place in time." if "time" in request.by else ""
        console.print(empty + undated)
    else:
        names = _listed(rate) or [*_with_counts(rows, OPTIONAL_RATES), *DEFAULT_RATES]
        rated = [
            RatedGroup([*row.group.values()], row.count, row.rates, partial(corrections.lines, row))
            for row in rows
        ]
        rated = _in_order(rated, request.by, names)
        notes: list[RenderableType] = [Text(corrections.legend, "cyan")] if corrected else []
        trend = trend_table(over_time, _listed(rate) or TREND_RATES)
        height = sys.maxsize if full or corrected else screen_lines(console)
        height -= len(lines_of(console, (each.summary + each.fix for each in warnings))) + 2 * len(
            warnings
        )
        print_lines(
            console,
            _fitting(console, request, rated, names, height, notes, trend, needs_all=bool(rate)),
        )
    print_warnings(terminal(stderr=as_json), warnings)


def _with_counts(rows: list[RateRow], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(row.rates[name].count for row in rows)]


def _in_order(groups: list[RatedGroup], by: list[Dimension], names: list[str]) -> list[RatedGroup]:
    if {"time", "context_bucket"} & {*by}:
        return groups
    if kinds := [at for at, name in enumerate(by) if name in ("finding", "stop_reason")]:
        return sorted(groups, key=lambda g: (not all(g.labels[at] for at in kinds), -g.count))
    return worst_first(groups, names)


def _fitting(
    console: Console,
    request: RatesRequest,
    groups: list[RatedGroup],
    names: list[str],
    height: int,
    notes: list[RenderableType],
    trend: Table | None,
    *,
    needs_all: bool,
) -> list[Text]:
    """What doesn't fit goes in this order: the intervals, the trend, and the last groups."""

    def lines(count: int, is_detailed: bool, has_trend: bool) -> list[Text]:
        shown = groups[-count:] if request.by == ["time"] else groups[:count]
        title = " · ".join(request.by).replace("_", " ")
        table = rate_lines(
            shown,
            names,
            console.width,
            title=title,
            unit=request.per,
            is_detailed=is_detailed,
            needs_all=needs_all or is_detailed,
        )
        legend = "Under each rate: its 95% interval, and hits over count. --rate shows others."
        if not is_detailed:
            cut = f"{count} of {len(groups):,} groups. " if count < len(groups) else ""
            legend = f"{cut}--full shows all, with intervals and counts."
        below: list[RenderableType] = [Text(legend, "dim"), *notes]
        if trend and has_trend:
            below += ["", trend]
        return [*table, Text(), *lines_of(console, below)]

    every = len(groups)
    choices = [(every, True, True), (every, False, True)] if every < height else []
    for choice in (*choices, *((n, False, False) for n in range(min(every, height), 1, -1))):
        if len(found := lines(*choice)) <= height:
            return found
    return lines(1, every == 1, every == 1)


_ALIASES = {"context": "context_bucket"}


def _listed(flags: list[str] | None) -> list[str]:
    names = (name.strip() for flag in flags or [] for name in flag.split(","))
    return [name.lower().replace("-", "_") for name in names if name]
