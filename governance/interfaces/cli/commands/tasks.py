"""List tasks, newest first, or explain one."""

from dataclasses import asdict
from itertools import islice
from typing import Annotated

import typer

from governance.core.operation import Request
from governance.features.cases.task_verdicts import TaskVerdictsRequest, list_task_verdicts
from governance.features.causes.operations import list_causes
from governance.features.causes.schemas import CausesRequest
from governance.features.tasks.operations import TaskRequest, TasksRequest, list_tasks, show_task
from governance.features.tokens.operations import who_am_i
from governance.interfaces.cli import filters
from governance.interfaces.cli.filters import option
from governance.interfaces.cli.no_match import why_empty
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import AsJson, print_json_lines, terminal
from governance.interfaces.rendering.tasks import print_task, rows_on_a_screen, task_table
from governance.interfaces.rendering.verdicts import verdict_lines
from sidecar.settings import Settings
from sidecar.transcript_json import dump_transcript
from sidecar.vocabulary import Ending, Evidence, Outcome, StopReason

app = typer.Typer()

_PAGE_ROWS = 5000


@app.command(help=__doc__)
def tasks(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[list | [show] ID]",
            help="ID is a task's id or the start of it, a provider's response id, a trace id or a"
            " conversation's name.",
        ),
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
    conversation: Annotated[list[str] | None, option("This conversation's id or name.")] = None,
    ending: Annotated[list[Ending] | None, option("This ending.")] = None,
    stop_reason: Annotated[list[StopReason] | None, option("This obstacle.")] = None,
    evidence: Annotated[list[Evidence] | None, option("This evidence status.")] = None,
    outcome: Annotated[list[Outcome] | None, option("This outcome under a policy.")] = None,
    finding: Annotated[list[str] | None, option("This kind of finding.")] = None,
    counted_in: Annotated[str | None, option("Those that hit this rate.", metavar="RATE")] = None,
    review: Annotated[bool | None, option("Whether review was triggered.")] = None,
    search: Annotated[
        str | None,
        option("A phrase in their text, or tool:NAME, model:NAME or id:ID.", metavar="TEXT"),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, help="The most tasks to list. By default one screen, or all with --json."
        ),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Don't shorten a task's steps.")] = False,
    as_json: AsJson = False,
) -> None:
    if (given := filters.one_id("tasks", words)) is not None:
        _show_one(given, full, as_json)
        return
    console = terminal()
    limit = limit or (None if as_json else rows_on_a_screen(console))
    request = TasksRequest(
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
            conversation_id=conversation,
            ending=ending,
            stop_reason=stop_reason,
            evidence_status=evidence,
            outcome=outcome,
            finding=finding,
            counted_in=counted_in,
            review_triggered=review,
            search=search,
        ),
        limit=min(limit + 1, _PAGE_ROWS) if limit else _PAGE_ROWS,
    )
    with connect(Settings.load()) as client:
        if search and client.call(who_am_i, Request()).role == "viewer":
            terminal(stderr=True).print("Text wasn't searched: that needs the reviewer role.")
        rows = client.every_row(list_tasks, request)
        records = list(islice(rows, limit))
        has_more = next(rows, None) is not None
        if not (records or as_json):
            console.print(why_empty(client, request))
            return
    if as_json:
        print_json_lines(records)
    else:
        console.print(task_table(records, console.width))
        more = f"The newest {limit}; --limit shows more.\n" if has_more else ""
        console.print(f"\n{more}`sidecar tasks ID` explains one. Times are UTC.", style="dim")


def _show_one(task_id: str, full: bool, as_json: bool) -> None:
    from sidecar.signals import explain

    with connect(Settings.load()) as client:
        detail = client.call(show_task, TaskRequest(task_id=task_id))
        request = TaskVerdictsRequest(task_id=detail.record.task_id)
        verdicts = client.call(list_task_verdicts, request).rows
        cause = None
        if cause_id := detail.record.cause_id:
            same = CausesRequest(cause=[cause_id], kind=[detail.record.kind])
            cause = next(iter(client.call(list_causes, same).rows), None)
    if not as_json:
        print_task(terminal(), detail, full=full, verdicts=verdict_lines(verdicts), cause=cause)
        return
    beside = detail.model_dump(mode="json", exclude={"record", "transcript"})
    beside["explanations"] = [asdict(each) for each in explain(detail.record, detail.transcript)]
    beside["cause_title"] = cause and cause.title
    beside["verdicts"] = [each.model_dump() for each in verdicts]
    beside["transcript"] = detail.transcript and dump_transcript(detail.transcript)
    print_json_lines([detail.record.model_dump(mode="json") | beside])
