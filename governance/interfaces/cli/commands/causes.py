"""Rank the reasons why tasks didn't end well."""

from itertools import islice
from typing import Annotated, cast

import typer

from governance.core.operation import Operation, Page
from governance.features.causes.operations import list_causes
from governance.features.causes.schemas import CauseRow, CausesRequest
from governance.interfaces.cli import filters
from governance.interfaces.cli.filters import option
from governance.interfaces.client import connect
from governance.interfaces.rendering.causes import SHORT_ID, cause_table, headline
from governance.interfaces.rendering.output import AsJson, print_json_lines, terminal
from sidecar.settings import Settings
from sidecar.text import counted
from sidecar.vocabulary import Ending

app = typer.Typer()

_PAGE = 1000
_OTHER_LINES = 9
_WIDE = 110


@app.command(help=__doc__)
def causes(
    since: filters.Since = None,
    until: filters.Until = None,
    agent: filters.Agent = None,
    model: filters.Model = None,
    release: filters.Release = None,
    category: filters.Category = None,
    context_bucket: filters.Bucket = None,
    kind: filters.Kind = None,
    cause: filters.Cause = None,
    ending: Annotated[list[Ending] | None, option("This ending.")] = None,
    finding: Annotated[list[str] | None, option("This kind of finding.")] = None,
    counted_in: Annotated[str | None, option("Those that hit this rate.", metavar="RATE")] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, help="The most causes to list. By default one screen, or all with --json."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    console = terminal()
    lines = 2 if console.width >= _WIDE else 3
    fitting = max((console.height - _OTHER_LINES) // lines, 5) if console.is_terminal else 20
    request = CausesRequest(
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
            ending=ending,
            finding=finding,
            counted_in=counted_in,
            limit=min(limit or (_PAGE if as_json else fitting), _PAGE),
        )
    )
    with connect(Settings.load()) as client:
        if as_json:
            pages = cast(Operation[CausesRequest, Page[CauseRow]], list_causes)
            print_json_lines(islice(client.every_row(pages, request), limit))
            return
        found = client.call(list_causes, request)
    if not found.tasks:
        console.print("No task matches. `sidecar status` shows what is stored.")
    elif not found.rows:
        console.print(f"All is well in {counted(found.tasks, 'task')}: none has a cause to show.")
    else:
        console.print(headline(found), "", cause_table(found), "", sep="\n")
        if found.next_cursor:
            rest = found.failing_tasks - sum(row.tasks for row in found.rows)
            console.print(f"Rarer causes have {counted(rest, 'task')}. --limit shows more.")
        top = found.rows[0]
        console.print(
            f"List a cause's tasks: sidecar tasks --cause {top.cause_id[:SHORT_ID]}\n"
            f"Read one: sidecar tasks {top.example_task_id[:SHORT_ID]}",
            style="dim",
        )
