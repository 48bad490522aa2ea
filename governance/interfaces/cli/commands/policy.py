"""List the shipped policies, print one, or check your own."""

from typing import Annotated

import typer

from governance.interfaces.rendering.output import (
    AsJson,
    new_table,
    plain,
    print_json_lines,
    terminal,
)
from sidecar.inputs.text import read_text
from sidecar.policy import load_policy, shipped_policies
from sidecar.policy.loading import MAX_BYTES, policy_path

app = typer.Typer(help=__doc__)

Name = Annotated[str, typer.Argument(metavar="NAME_OR_FILE")]


@app.callback(invoke_without_command=True)
def policy(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
    rows = [{"name": n, "description": load_policy(n).description} for n in shipped_policies()]
    if as_json:
        print_json_lines(rows)
        return
    table = new_table("policy", "what it asks")
    for row in rows:
        table.add_row(*map(plain, row.values()))
    terminal().print(table, "", "`sidecar policy show NAME > my.yaml` gives a copy to edit.")


@app.command()
def show(name: Name) -> None:
    """Print a policy's file."""
    load_policy(name)
    terminal().print(plain(read_text(policy_path(name), MAX_BYTES)), soft_wrap=True, end="")


@app.command()
def check(name: Name, as_json: AsJson = False) -> None:
    """Load a policy and list its rules. Exits with 2, and names the line, where it has a fault."""
    loaded = load_policy(name)
    rows = [
        {
            "rule": rule.id,
            "tools": ", ".join(rule.tools) or "*",
            "when": " ".join(rule.when.source.split()) if rule.when else "true",
            "action": rule.action,
            "on_error": rule.on_error,
        }
        for rule in loaded.rules
    ]
    if as_json:
        print_json_lines(rows)
        return
    table = new_table("rule", "tools", "when", "action", "on_error")
    for row in rows:
        table.add_row(*map(plain, row.values()))
    terminal().print(table, "", plain(f"{loaded.name}, version {loaded.version}, is valid."))
