"""List incidents, look into one, and act on it."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, get_args

import typer

from governance.core.errors import ForbiddenError
from governance.core.operation import Request
from governance.features.alerts import operations
from governance.features.alerts.incidents import State
from governance.features.cases.operations import list_cases
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.queue import CasesRequest
from governance.interfaces.cli import filters
from governance.interfaces.client import connect
from governance.interfaces.rendering.alerts import incident_table, print_coverage, print_incident
from governance.interfaces.rendering.output import AsJson, moment, plain, print_json_lines, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings
from sidecar.times import parse_duration

app = typer.Typer(help=__doc__)

Id = Annotated[
    str, typer.Argument(metavar="ID", help="An incident's id. A unique prefix is enough.")
]
Reason = Annotated[str, typer.Option(help="Why. It is kept with the incident.")]
Everything = Annotated[bool, typer.Option("--all", help="Also accepted and resolved incidents.")]


@app.callback(invoke_without_command=True)
def alerts(
    context: typer.Context,
    everything: Everything = False,
    agent: filters.Agent = None,
    since: filters.Since = None,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    states = list(get_args(State)) if everything else None
    request = operations.AlertsRequest(**filters.given(state=states, agent=agent, since=since))
    with connect(Settings.load()) as client:
        # A viewer, or a read-only instance, sees what the active writer last found.
        with suppress(ForbiddenError):
            client.call(operations.evaluate_alerts, Request())
        incidents = list(client.every_row(operations.list_alerts, request))
        if as_json:
            print_json_lines(incidents)
            return
        watched = client.call(operations.drift_coverage, Request())
    console = terminal()
    if incidents:
        console.print(incident_table(incidents), "")
        hint = "`sidecar investigate ID` finds the cause, and `alerts show ID` has the trend."
        console.print(f"{hint} Times are UTC.", style="dim")
    else:
        console.print("No incidents." if everything else "No active incidents. --all has the past.")
    print_coverage(console, watched)


@app.command()
def show(incident_id: Id, as_json: AsJson = False) -> None:
    """Show an incident's evidence and history."""
    with connect(Settings.load()) as client:
        found = client.call(operations.show_alert, operations.AlertRequest(incident_id=incident_id))
        chart = client.call(
            operations.alert_chart, operations.ChartRequest(incident_id=incident_id)
        )
        cases = client.call(list_cases, CasesRequest(source=["incident"], limit=5000)).rows
        case_id = next((c.case_id for c in cases if c.incident_id == found.incident_id), None)
    if as_json:
        print_json_lines([found.model_dump(mode="json") | {"chart": chart.model_dump(mode="json")}])
        return
    print_incident(terminal(), found, chart)
    if found.shifts:
        terminal().print(f"sidecar investigate {found.incident_id[:SHORT_ID]}", style="cyan")
    if case_id:
        terminal().print(f"sidecar cases show {case_id[:SHORT_ID]}", style="cyan")


@app.command()
def ack(incident_id: Id, reason: Reason = "", as_json: AsJson = False) -> None:
    """Say that you are looking into it."""
    _act(as_json, incident_id=incident_id, action="acknowledge", reason=reason)


@app.command()
def silence(
    incident_id: Id,
    reason: Reason,
    duration: Annotated[str, typer.Option("--for", help="Such as 4h or 2d. 0s ends a silence.")],
    as_json: AsJson = False,
) -> None:
    """Send nothing about it for a while."""
    try:
        until = datetime.now(UTC) + parse_duration(duration)
    except ValueError as error:
        raise InputError(f"--for: {error}") from None
    _act(as_json, incident_id=incident_id, action="silence", reason=reason, until=until)


@app.command()
def accept(incident_id: Id, reason: Reason, as_json: AsJson = False) -> None:
    """Take it as the new normal: its rates learn again from when it began."""
    _act(as_json, incident_id=incident_id, action="accept", reason=reason)


@app.command()
def resolve(incident_id: Id, reason: Reason = "", as_json: AsJson = False) -> None:
    """Close it and keep the old baseline. If the change goes on, a new incident opens."""
    _act(as_json, incident_id=incident_id, action="resolve", reason=reason)


def _act(as_json: bool, **fields: Any) -> None:
    request = operations.AlertActionRequest(**fields)
    with connect(Settings.load()) as client:
        incident = client.call(operations.act_on_alert, request)
    if as_json:
        print_json_lines([incident])
        return
    until = f" until {moment(incident.silenced_until)}" if incident.silenced_until else ""
    terminal().print(plain(f"Incident {incident.incident_id[:8]} is {incident.state}{until}."))


@app.command()
def coverage(as_json: AsJson = False) -> None:
    """Show what is watched, and what is still learning."""
    with connect(Settings.load()) as client:
        watched = client.call(operations.drift_coverage, Request())
    if as_json:
        print_json_lines([watched])
    else:
        print_coverage(terminal(), watched, is_detailed=True)


@app.command()
def backtest(
    since: filters.Since = "30d",
    until: filters.Until = None,
    false_alarms_per_week: Annotated[float | None, typer.Option(help="Try this budget.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="Try this tolerance.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what would have fired over stored history. Nothing is stored or sent."""
    request = operations.BacktestRequest(
        **filters.given(
            since=since,
            until=until,
            false_alarms_per_week=false_alarms_per_week,
            tolerance=tolerance,
        )
    )
    with connect(Settings.load()) as client:
        incidents = client.call(operations.backtest_alerts, request).rows
    if as_json:
        print_json_lines(incidents)
        return
    console, pages = terminal(), sum(incident.severity == "page" for incident in incidents)
    if incidents:
        console.print(incident_table(incidents), "")
    console.print(f"Since {moment(request.since)}: {len(incidents)} opened, and {pages} paged.")


@app.command("test")
def send_test() -> None:
    """Send a test alert to each channel that the settings name."""
    from governance.features.alerts.notify import send_test_alert

    failures = send_test_alert()
    for channel, failure in failures.items():
        terminal().print(plain(f"{channel}: {failure or 'delivered'}", "red" * bool(failure)))
    if any(failures.values()):
        raise typer.Exit(1)
