"""Stop an agent's tool calls, or let it resume."""

from typing import Annotated

import typer

from governance.core.operation import Request
from governance.features.approvals import operations
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import (
    AsJson,
    moment,
    new_table,
    plain,
    print_json_lines,
    terminal,
)
from sidecar.errors import InputError
from sidecar.policy.approval_client import EVERY_AGENT
from sidecar.settings import Settings

app = typer.Typer()


@app.command()
def halt(
    agent: Annotated[str | None, typer.Argument(help="Without it, list the halted.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every agent, whatever its name.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="End the halt.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have enforcing guards withhold all of an agent's tool calls. Needs the admin role."""
    if (agent and every) or (resume and not (agent or every)):
        raise InputError("give either an agent's name or --all")
    with connect(Settings.load()) as client:
        if name := EVERY_AGENT if every else agent:
            request = operations.HaltRequest(agent=name, halted=not resume)
            halts = client.call(operations.set_halt, request).rows
        else:
            halts = client.call(operations.list_halts, Request()).rows
    if as_json:
        print_json_lines(halts)
    elif halts:
        table = new_table("halted agent", "since", "by")
        for each in halts:
            table.add_row(*map(plain, (each.agent, moment(each.halted_at), each.halted_by)))
        terminal().print(
            table, "", "Only a guard that enforces, and reaches this API, obeys a halt."
        )
    else:
        terminal().print("No agent is halted.")
