"""Check each connection, and say what to fix."""

from dataclasses import asdict

import typer
from rich.table import Table

from governance.interfaces.doctor.checks import Check
from governance.interfaces.doctor.connections import run_checks
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal

app = typer.Typer()

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check each connection, and say what to fix. Exits with 1 if a check fails.

    Like the roles, it creates the topics and tables that are missing.
    """
    has_failed = False
    for check in run_checks():
        has_failed |= check.status == "failed"
        if as_json:
            print_json_lines([asdict(check)])
        else:
            terminal().print(_row(check))
    raise typer.Exit(int(has_failed))


def _row(check: Check) -> Table:
    row = Table.grid()
    row.add_column(width=9)
    row.add_column(width=14)
    row.add_column(overflow="fold")
    row.add_row(plain(check.status, _STYLES[check.status]), check.check, plain(check.detail))
    if check.fix:
        row.add_row("", "", plain(check.fix, "bold"))
    return row
