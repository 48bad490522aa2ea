"""Approve or deny the calls that wait for a person."""

from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

import typer

from governance.features.approvals import operations
from governance.features.approvals.state import State
from governance.interfaces.client import connect
from governance.interfaces.rendering.approvals import call_or_scope
from governance.interfaces.rendering.output import (
    AsJson,
    moment,
    new_table,
    plain,
    print_json_lines,
    terminal,
)
from sidecar.errors import InputError
from sidecar.settings import Settings
from sidecar.times import parse_duration

app = typer.Typer(help=__doc__)

Id = Annotated[
    str, typer.Argument(metavar="ID", help="An approval's id. A unique prefix is enough.")
]


@app.callback(invoke_without_command=True)
def approvals(
    context: typer.Context,
    everything: Annotated[bool, typer.Option("--all", help="Also those that are over.")] = False,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    request = operations.ApprovalsRequest(state=list(get_args(State)) if everything else [])
    with connect(Settings.load()) as client:
        _print(list(client.every_row(operations.list_approvals, request)), as_json)


@app.command()
def approve(approval_id: Id, as_json: AsJson = False) -> None:
    """Let this one call run, once."""
    _decide(approval_id, "approve", as_json)


@app.command()
def deny(approval_id: Id, as_json: AsJson = False) -> None:
    """Deny a waiting call, or withdraw an approval that isn't used up."""
    _decide(approval_id, "deny", as_json)


@app.command()
def grant(
    rule: Annotated[str, typer.Argument(help="The id of a rule whose action is hold.")],
    agent: Annotated[str, typer.Option(help="Only this agent.")] = "*",
    tool: Annotated[str, typer.Option(help="Only this tool.")] = "*",
    arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only with this argument.")
    ] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NUMBER", help="Only up to this much.")
    ] = None,
    uses: Annotated[int, typer.Option(help="How many calls it lets through.")] = 1,
    lasts: Annotated[str, typer.Option("--for", help="How long it holds.")] = "1h",
    as_json: AsJson = False,
) -> None:
    """Approve calls ahead of time, within a scope."""
    try:
        expires_at = datetime.now(UTC) + parse_duration(lasts)
    except ValueError as error:
        raise InputError(f"--for: {error}") from None
    request = operations.GrantRequest.model_validate(
        {"rule": rule, "agent": agent, "tool": tool, "uses": uses, "expires_at": expires_at}
        | {"arguments": _pairs(arg, "--arg"), "limits": _pairs(limit, "--limit")}
    )
    with connect(Settings.load()) as client:
        granted = client.call(operations.grant_approval, request)
    _print([granted], as_json)
    if granted.warning:
        terminal(stderr=True).print(plain(granted.warning, "yellow"))


def _pairs(flags: list[str] | None, flag: str) -> dict[str, str]:
    if any("=" not in each for each in flags or []):
        raise InputError(f"{flag} is written NAME=VALUE")
    return dict(each.split("=", 1) for each in flags or [])


def _decide(approval_id: str, action: Literal["approve", "deny"], as_json: bool) -> None:
    request = operations.DecideRequest(approval_id=approval_id, action=action)
    with connect(Settings.load()) as client:
        _print([client.call(operations.decide_approval, request)], as_json)


def _print(rows: list[operations.ApprovalRow], as_json: bool) -> None:
    if as_json:
        print_json_lines(rows)
        return
    table = new_table("id", "state", "agent", "rule", "call", "expires", "by")
    for row in rows:
        facts = (row.approval_id[:8], row.state, row.agent, ", ".join(row.rules))
        table.add_row(
            *map(plain, (*facts, call_or_scope(row), moment(row.expires_at), row.decided_by))
        )
    terminal().print(table if rows else "No call is waiting, and no approval is open.")
