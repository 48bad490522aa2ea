"""Listing cases, and showing one on the terminal or as a page."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from governance.features.cases import events, operations
from governance.features.cases.duplicates import MOST_READ, GroupsRequest
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.queue import CasesRequest
from governance.features.cases.report import CaseReportRequest
from governance.features.cases.schemas import Case
from governance.interfaces.cli import filters
from governance.interfaces.cli.cases.shared import (
    Blind,
    Id,
    detail_of,
)
from governance.interfaces.client import Client, connect
from governance.interfaces.rendering import cases as views
from governance.interfaces.rendering.layout import heading
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings

if TYPE_CHECKING:
    pass

app = typer.Typer()


@app.command("list", help="List cases, the most urgent first. `cases` alone does the same.")
def list_cases(
    context: typer.Context,
    everything: Annotated[
        bool, typer.Option("--all", help="Also joined, monitored, closed.")
    ] = False,
    state: Annotated[
        list[str] | None, filters.option("open, joined, monitoring or closed.")
    ] = None,
    source: Annotated[
        list[str] | None, filters.option(", ".join(get_args(events.Source)) + ".")
    ] = None,
    agent: filters.Agent = None,
    cause: filters.Cause = None,
    assignee: Annotated[str | None, filters.option("Claimed by this reviewer.")] = None,
    search: Annotated[str | None, filters.option("Words of a case, or a task's id.")] = None,
    blind: Blind = False,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="Rows in the table.")] = 40,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    states = state or (list(get_args(events.State)) if everything else None)
    given = filters.given(
        state=states, source=source, agent=agent, cause=cause, assignee=assignee, search=search
    )
    request = CasesRequest(**given, blind=blind, limit=2000 if as_json else limit)
    with connect(Settings.load()) as client:
        if as_json:
            print_json_lines(_every_case(client, request))
            return
        page = client.call(operations.list_cases, request)
    console = terminal()
    if not page.rows:
        console.print("No case matches." if given else "No open cases. --all has the past.")
        return
    console.print(views.case_table(page.rows), "")
    shown = f"{len(page.rows):,} of {page.remaining:,}."
    console.print(f"{shown} Review them with `sidecar console`, or `cases show ID`.", style="dim")


def _every_case(client: Client, request: CasesRequest) -> Iterator[Case]:
    while True:
        page = client.call(operations.list_cases, request)
        yield from page.rows
        if not page.next_cursor:
            return
        request.cursor = page.next_cursor


@app.command()
def show(
    case_id: Id,
    number: Annotated[int, typer.Option(min=1, help="Which of its tasks to show.")] = 1,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Show this task of it.")] = None,
    groups: Annotated[
        int, typer.Option(min=1, max=MOST_READ, help="Rows in the list of its tasks.")
    ] = 10,
    blind: Blind = False,
    as_json: AsJson = False,
) -> None:
    """Show a case's evidence, its history and its tasks."""
    with connect(Settings.load()) as client:
        detail = detail_of(client, case_id, position=number - 1, task_id=task, blind=blind)
        if task and not (detail.task and detail.task.task_id.startswith(task)):
            raise InputError(f"case {case_id} has no single task named {task}")
        request = GroupsRequest(case_id=detail.case.case_id, blind=blind, limit=groups)
        folded = client.call(operations.list_case_groups, request)
    if as_json:
        print_json_lines(
            [detail.model_dump(mode="json") | {"groups": folded.model_dump(mode="json")}]
        )
        return
    console = terminal()
    console.print(views.case_view(detail, console.width))
    if detail.case.tasks > 1 and folded.rows:
        console.print(heading(f"Its {detail.case.tasks:,} tasks, with duplicates folded"))
        console.print(views.group_table(folded, console.width))


@app.command()
def report(
    case_id: Id,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, case-ID.html here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print its facts instead.")] = False,
) -> None:
    """Write one HTML page about a case, for someone with no terminal."""
    from governance.interfaces.rendering.case_page import case_page

    with connect(Settings.load()) as client:
        found = client.call(operations.report_case, CaseReportRequest(case_id=case_id))
    if as_json and not out:
        print_json_lines([found])
        return
    name = f"case-{found.detail.case.case_id[:SHORT_ID]}.html"
    path = out / name if out and out.is_dir() else out or Path(name)
    try:
        path.write_text(case_page(found), "utf-8")
    except OSError as error:
        raise InputError(f"can't be written: {error.strerror}", path) from None
    if as_json:
        print_json_lines([found])
    else:
        said = f"Wrote {path}. It quotes redacted transcripts, and `forget` can't reach it."
        terminal().print(plain(said), soft_wrap=True)
