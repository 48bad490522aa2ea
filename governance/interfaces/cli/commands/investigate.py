"""Find the change behind an alert or a case, and gate a fix."""

import sys
from typing import Annotated

import typer

from governance.features.cases.queries import SHORT_ID
from governance.interfaces.cli.cases.shared import Endpoint, KeyName, Price, Stub, Yes
from governance.interfaces.client import connect
from governance.interfaces.rendering.experiments import progress_display
from governance.interfaces.rendering.investigation import evidence_view, result_view
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from governance.interfaces.workflows import investigation
from governance.interfaces.workflows.investigation import Inquiry, Options
from sidecar.settings import Settings

app = typer.Typer()

_HELP = f"""{__doc__}

It shows what differs between the bad tasks and good ones, and the cost of a search. With --yes it
reverts changes in halves, confirms the culprits, and writes and gates a fix. Your agent is never
changed."""


@app.command(help=_HELP)
def investigate(
    name: Annotated[
        str,
        typer.Argument(metavar="ID", help="The id of an alert, a case or a cause, or its start."),
    ],
    endpoint: Endpoint = None,
    model: Annotated[str | None, typer.Option(help="By default, the bad tasks' model.")] = None,
    api_key_env: KeyName = None,
    price: Price = None,
    budget: Annotated[
        int, typer.Option(min=1, help="The most model calls, the gate's included.")
    ] = Options.budget,
    tasks: Annotated[
        int, typer.Option(min=1, max=30, help="Gate on this many bad tasks, and as many healthy.")
    ] = Options.tasks,
    stub: Stub = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    options = Options(endpoint, model, api_key_env, price, stub, budget, tasks)
    settings, errors = Settings.load(), terminal(stderr=True)
    console = errors if as_json else terminal()
    with connect(settings) as client:
        inquiry = investigation.compare(client, name, options)
    console.print(evidence_view(inquiry.comparison, inquiry.report), "")
    can_ask = sys.stdin.isatty() and not as_json
    if not (inquiry.evidence and (yes or (can_ask and typer.confirm("Run it?", err=True)))):
        more = " --yes finds the cause, and gates a fix." if inquiry.evidence else ""
        console.print(plain(inquiry.report.sentence + more))
        print_json_lines([inquiry.row()] if as_json else [])
        return
    # The store stays free for other commands while the model works.
    with progress_display(errors) as show_progress:
        investigation.search(inquiry, options, settings, show_progress)
    # Shown first, so that a store that has gone away loses no result.
    console.print(result_view(inquiry.report), "")
    print_json_lines([inquiry.row()] if as_json else [])
    with connect(settings) as client:
        investigation.record(client, inquiry)
    console.print(plain(_next_step(inquiry)), soft_wrap=True)
    report = inquiry.report
    if report.outcome == "inconclusive" or (report.gate and report.gate.verdict == "fail"):
        raise typer.Exit(1)


def _next_step(inquiry: Inquiry) -> str:
    case_id, gate = inquiry.comparison.case.case_id[:SHORT_ID], inquiry.report.gate
    if gate and gate.verdict == "pass":
        return f"Recorded on the case. Once the fix is live: sidecar cases monitor {case_id}"
    return f"Recorded on the case: sidecar cases show {case_id}"
