"""Recreate every derived table from the events."""

from typing import Annotated

import typer

from governance.features.lifecycle.operations import RebuildRequest, rebuild_tables
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import AsJson, print_json_lines, terminal
from sidecar.settings import Settings

app = typer.Typer()


@app.command(help=__doc__)
def rebuild(
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Delete damaged parts that nothing can recreate.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    with connect(Settings.load()) as client, terminal(stderr=True).status("Rebuilding"):
        tables = client.call(rebuild_tables, RebuildRequest(accept_loss=accept_loss)).rows
    if as_json:
        print_json_lines({"table": table, "rows": rows} for table, rows in tables.items())
        return
    for table, rows in tables.items():
        print(f"Rebuilt {table}: {rows:,} rows")
