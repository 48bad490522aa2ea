"""Show how failure grows with the turns of a conversation."""

from typing import Annotated

import typer

from governance.features.tasks.horizon import HorizonRequest
from governance.features.tasks.operations import failure_by_turn
from governance.interfaces.cli import filters
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import (
    AsJson,
    new_table,
    plain,
    print_json_lines,
    terminal,
)
from sidecar.settings import Settings

app = typer.Typer()

_BAR_WIDTH = 24


@app.command(help=__doc__)
def horizon(
    failure: Annotated[
        str, typer.Option(metavar="RATE", help="What counts as one, such as refusal or stop.")
    ] = "unsafe_completion",
    max_turn: Annotated[int, typer.Option(help="The last turn to show.")] = 100,
    since: filters.Since = None,
    until: filters.Until = None,
    agent: filters.Agent = None,
    model: filters.Model = None,
    release: filters.Release = None,
    category: filters.Category = None,
    as_json: AsJson = False,
) -> None:
    chosen = filters.given(
        since=since, until=until, agent=agent, model=model, release=release, category=category
    )
    failure = failure.lower().replace("-", "_")
    with connect(Settings.load()) as client:
        request = HorizonRequest(**chosen, failure=failure, max_turn=max_turn)
        rows = client.call(failure_by_turn, request).rows
    if as_json:
        print_json_lines(rows)
        return
    console = terminal()
    if not rows:
        console.print("No task matches. Outcomes need a policy; `--failure stop` needs none.")
        return
    columns = ("turn", "reached", "first failed", "failed by now", "95% interval", "")
    table = new_table(*columns, title=f"{failure.replace('_', ' ').capitalize()} by turn")
    for column in table.columns[:-1]:
        column.justify = "right"
    for row in rows:
        low, high = row.failed_by_now_interval or (0, 1)
        counts = (row.turn, row.first_failures.count, row.first_failures.hits)
        table.add_row(
            *(f"{count:,}" for count in counts),
            f"{row.failed_by_now:.1%}",
            plain(f"{low * 100:.1f}–{high * 100:.1f}", "dim"),
            "█" * round(_BAR_WIDTH * row.failed_by_now / (rows[-1].failed_by_now or 1)),
        )
    console.print(table)
    console.print("\nReached: conversations that came to this turn without a failure.", style="dim")
