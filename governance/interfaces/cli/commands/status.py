"""Show what is stored, what waits, and what was dropped."""

import typer
from rich.table import Table
from rich.text import Text

from governance.core.api_settings import ApiSettings
from governance.core.operation import Request
from governance.features.tasks.operations import show_status
from governance.features.tasks.reports import UnmatchedReport
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import AsJson, moment, plain, print_json_lines, terminal
from governance.interfaces.rendering.warnings import print_warnings
from sidecar.settings import Settings

app = typer.Typer()

_LOSSES = ("unassessed", "dropped")


def _unmatched(report: UnmatchedReport) -> Text:
    said = filter(None, (moment(report.time), report.feedback, report.outcome, report.given_id))
    return plain(" ".join(said), "dim")


@app.command(help=__doc__)
def status(as_json: AsJson = False) -> None:
    settings = Settings.load()
    with connect(settings) as client:
        state = client.call(show_status, Request())
    folder, remote = settings.data_dir.expanduser().absolute(), ApiSettings.load().url
    if as_json:
        print_json_lines([state.model_dump(mode="json") | {"data_dir": str(folder)}])
        return
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim")
    grid.add_column(overflow="fold")
    if remote:
        grid.add_row("Server", plain(f"running at {remote}"))
    elif state.is_serving:
        grid.add_row("Server", plain(f"running on {folder}"))
    else:
        grid.add_row("Server", plain(f"not running on {folder} (--data-dir names another folder)"))
    grid.add_row("Tasks", f"{state.tasks:,}")
    grid.add_row("Last stop", plain(state.last_stop_at and moment(state.last_stop_at)))
    grid.add_row("Calls", f"{state.calls:,}")
    grid.add_row("Transcripts", f"{state.transcripts:,}")
    grid.add_row("Held transcripts", f"{state.held_transcripts:,}")
    grid.add_row("Reports", f"{state.reports:,}")
    if state.unmatched_reports:
        lines = [
            plain(f"{state.unmatched_reports:,}", "yellow"),
            *map(_unmatched, state.newest_unmatched),
        ]
        grid.add_row("Unmatched reports", Text("\n").join(lines))
    grid.add_row("Spool backlog", f"{state.backlog:,}")
    grid.add_row("Dead letters", plain(f"{state.dead_letters:,}", "red" * bool(state.dead_letters)))
    for name, value in state.counters.items():
        first, _, rest = name.replace("_", " ").partition(" ")
        label = (
            f"{first.capitalize()}: {rest}" if first in _LOSSES else f"{first.capitalize()} {rest}"
        )
        grid.add_row(plain(label), plain(f"{value:,}", "red" if first in _LOSSES else ""))
    terminal().print(grid)
    print_warnings(terminal(), state.warnings)
