"""Run the drift detector on a CSV of counts, from anywhere."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from governance.features.alerts.wording import percent, still_needed
from governance.features.drift import timestamps
from governance.features.drift.csv_file import Labels, read_counts
from governance.features.drift.csv_streams import Found, Result, detect
from governance.features.drift.scores import Sensitivity
from governance.features.drift.settings import DriftSettings
from governance.interfaces.rendering.output import (
    AsJson,
    moment,
    new_table,
    plain,
    print_json_lines,
    terminal,
)
from sidecar.rates import share
from sidecar.text import counted

app = typer.Typer()


@app.command(help=__doc__)
def drift(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="COUNTS.csv",
            help="Columns time, tasks and hits; optionally agent, model, metric, category and"
            " context_bucket. `-` reads standard input.",
        ),
    ],
    fleet: Annotated[
        bool, typer.Option("--fleet", help="Share one false-alarm budget among all the streams.")
    ] = False,
    false_alarms_per_week: Annotated[
        float | None, typer.Option(help="The budget. By default 0.1.")
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(help="Ignore a move in the odds of this factor. By default 1.05."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    settings = DriftSettings.load(false_alarms_per_week=false_alarms_per_week, tolerance=tolerance)
    sensitivity = Sensitivity(settings.false_alarms_per_week, settings.tolerance)
    result = detect(read_counts(path), sensitivity, fleet=fleet)
    if as_json:
        print_json_lines(map(_row, result.found))
    else:
        console = terminal()
        if result.found:
            console.print(_table(result.found), "")
        console.print(
            f"{counted(len(result.found), 'incident')} in {counted(result.streams, 'stream')} of"
            f" {_width(result.width)} buckets, with a budget of"
            f" {settings.false_alarms_per_week:g} false alarms a week"
            f" {'in all' if fleet else 'for each'}."
        )
    _say_what_is_learning(result)


def _width(seconds: int) -> str:
    return {timestamps.HOUR: "hourly", timestamps.DAY: "daily"}.get(
        seconds, f"{seconds / 60:g}-minute"
    )


def _agent(labels: Labels) -> str | None:
    return labels.agent or (labels.scenario and f"{labels.scenario}/{labels.run}")


def _name(labels: Labels) -> str:
    return " ".join(filter(None, (_agent(labels), labels.model, labels.metric))) or "all"


def _time(since_epoch: int | None) -> str | None:
    return None if since_epoch is None else moment(timestamps.moment(since_epoch))


def _row(found: Found) -> dict[str, Any]:
    labels, change = found.labels, found.change
    return {
        "agent": _agent(labels),
        "model": labels.model,
        "metric": labels.metric,
        "opened_at": _time(change.opened_at),
        "changed_at": _time(change.changed_at),
        "closed_at": _time(change.closed_at),
        "direction": "up" if change.direction > 0 else "down",
        "category": change.slice.category,
        "context_bucket": next(iter(change.slice.contexts), None),
        "before": share(*change.before).model_dump(),
        "after": share(*change.after).model_dump(),
        "expected": round(change.expected, 6),
        "previous_model": found.previous_model,
    } | ({"scenario": labels.scenario, "run": labels.run} if labels.scenario else {})


def _table(incidents: list[Found]) -> Table:
    table = new_table("Stream", "Slice", "Expected", "Seen", "Changed", "Opened", "Closed")
    for column in table.columns[:2]:
        column.overflow = "fold"
    for found in incidents:
        change, (hits, tasks) = found.change, found.change.after
        name = _name(found.labels)
        times = (_time(time) for time in (change.changed_at, change.opened_at, change.closed_at))
        table.add_row(
            plain(f"{name}, after {found.previous_model}" if found.previous_model else name),
            plain(" ".join(filter(None, (change.slice.category, *change.slice.contexts))) or "all"),
            percent(change.expected),
            plain(f"{'↑' if change.direction > 0 else '↓'} {percent(hits / max(tasks, 1))}", "bold")
            + plain(f"\nof {tasks:,}", "not bold dim"),
            *(plain(time[:10]) + f"\n{time[11:16]}" if time else plain(None) for time in times),
        )
    return table


def _say_what_is_learning(result: Result) -> None:
    if result.learning:
        (labels, wait, tasks), *others = result.learning
        more = f" So {'are' if others[1:] else 'is'} {counted(len(others), 'more stream')}."
        said = f"Still learning: {_name(labels)} {still_needed(wait, tasks)}.{more * bool(others)}"
        terminal(stderr=True).print(plain(said, "yellow"), soft_wrap=True)
