"""Rank the reasons why tasks didn't end well, or show one."""

from itertools import islice
from typing import Annotated, cast

import typer
from rich.console import Group

from governance.core.errors import NotFoundError, only_match
from governance.core.operation import Operation, Page, Request
from governance.features.causes.operations import list_causes
from governance.features.causes.schemas import CauseRow, CausesRequest
from governance.features.tokens.operations import who_am_i
from governance.interfaces.cli import filters
from governance.interfaces.cli.filters import option
from governance.interfaces.cli.no_match import why_empty
from governance.interfaces.client import Client, connect
from governance.interfaces.rendering.causes import (
    SHORT_ID,
    cause_facts,
    cause_table,
    headline,
    trend_bars,
    trend_word,
)
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from sidecar.settings import Settings
from sidecar.text import counted
from sidecar.vocabulary import Ending

app = typer.Typer()

_PAGE = 1000
_OTHER_LINES = 9
_WIDE = 110


@app.command(help=__doc__)
def causes(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[list | [show] ID]", help="ID is a cause's id or the start of it."),
    ] = None,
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
    console, named = terminal(), filters.one_id("causes", words)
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
        if named is not None:
            _show_one(client, request, named, as_json)
            return
        if as_json:
            pages = cast(Operation[CausesRequest, Page[CauseRow]], list_causes)
            print_json_lines(islice(client.every_row(pages, request), limit))
            return
        found = client.call(list_causes, request)
        if not found.tasks or (cause and not found.rows):
            console.print(why_empty(client, request))
            return
    if not found.rows:
        console.print(
            f"No failure was found in {counted(found.tasks, 'task')}. `sidecar rates` counts"
            " those that couldn't be read, and those that users reported."
        )
    else:
        console.print(headline(found), "", cause_table(found), "", sep="\n")
        if found.next_cursor and not cause:
            rest = found.failing_tasks - sum(row.tasks for row in found.rows)
            console.print(f"Rarer causes have {counted(rest, 'task')}. --limit shows more.")
        short = found.rows[0].cause_id[:SHORT_ID]
        console.print(
            f"See one, with an example: sidecar causes {short}\n"
            f"List its tasks: sidecar tasks --cause {short}",
            style="dim",
        )


def _show_one(client: Client, request: CausesRequest, named: str, as_json: bool) -> None:
    from governance.features.cases.operations import EvidenceRequest, show_task_evidence
    from governance.interfaces.rendering.evidence import task_view

    found = client.call(
        list_causes, CausesRequest(**dict(request) | {"cause": [named], "limit": 2})
    )
    if not found.rows and request.model_fields_set != {"limit"}:
        raise NotFoundError(f"no matching task has a cause whose id starts with {named}")
    row = only_match(found.rows, "cause", named)
    if as_json:
        print_json_lines([row])
        return
    console = terminal()
    console.print(plain(row.title, "bold"), cause_facts(row), sep="\n")
    if row.trend:
        console.print("Trend", trend_bars(row, found.period_tasks), trend_word(row))
    if client.call(who_am_i, Request()).role != "viewer":
        example = client.call(show_task_evidence, EvidenceRequest(task_id=row.example_task_id))
        console.print(Group("", *task_view(example.task, console.width, "Example")))
    console.print(
        f"\nRead the example: sidecar tasks {row.example_task_id[:SHORT_ID]}\n"
        f"List its tasks: sidecar tasks --cause {row.cause_id[:SHORT_ID]}",
        style="dim",
    )
