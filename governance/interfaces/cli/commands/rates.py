"""Show rates in groups, each with its count and interval."""

from typing import Annotated, get_args

import typer

from governance.features.cases.corrections import list_corrected_rates
from governance.features.tasks.filters import TaskFilter, check_names
from governance.features.tasks.operations import list_rates, list_warnings
from governance.features.tasks.rates import Dimension, RatesRequest
from governance.interfaces.cli import filters
from governance.interfaces.client import connect
from governance.interfaces.rendering.corrections import Corrections
from governance.interfaces.rendering.output import AsJson, print_json_lines, terminal
from governance.interfaces.rendering.rates import DEFAULT_RATES, rate_table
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
            help="agent, model, release, category, context_bucket, kind, time or none."
            " Repeat it, or use commas. By default: agent,model.",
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
    as_json: AsJson = False,
) -> None:
    names = _listed(rate) or list(DEFAULT_RATES)
    check_names("rate", names, RATE_NAMES)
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
    elif not rows:
        undated = " Undated tasks have no place in time." if "time" in request.by else ""
        console.print(f"No task matches.{undated}")
    else:
        console.print(rate_table(rows, names, request.per, corrections.lines))
        console.print(
            "\nUnder each rate: its 95% interval, and hits over count. --rate shows others.",
            style="dim",
        )
        if corrected:
            console.print(corrections.legend, style="cyan")
        if trend := trend_table(over_time, _listed(rate) or TREND_RATES):
            console.print()
            console.print(trend)
    print_warnings(terminal(stderr=as_json), warnings)


_ALIASES = {"context": "context_bucket"}


def _listed(flags: list[str] | None) -> list[str]:
    names = (name.strip() for flag in flags or [] for name in flag.split(","))
    return [name.lower().replace("-", "_") for name in names if name]
