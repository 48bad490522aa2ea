"""Create, list and revoke the API's named tokens."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from governance.core.operation import PagedRequest
from governance.features.tokens.operations import (
    NewTokenRequest,
    TokenRequest,
    create_token,
    list_tokens,
    revoke_token,
)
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
from sidecar.settings import Settings
from sidecar.times import parse_duration

app = typer.Typer(help=__doc__)

Name = Annotated[str, typer.Argument(help="Who holds it. The audit log shows this name.")]


@app.callback(invoke_without_command=True)
def tokens(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        show(as_json)


@app.command("list")
def show(as_json: AsJson = False) -> None:
    """List the tokens."""
    with connect(Settings.load()) as client:
        rows = list(client.every_row(list_tokens, PagedRequest()))
    if as_json:
        print_json_lines(rows)
    elif not rows:
        terminal().print("No tokens yet. Make one with `sidecar tokens create NAME --role ROLE`.")
    else:
        table = new_table("Name", "Role", "Issued", "By", "Expires")
        for row in rows:
            issued = (row.name, row.role, moment(row.issued_at), row.issued_by)
            expires = plain(row.expires_at and moment(row.expires_at), "red" * row.has_expired)
            table.add_row(*map(plain, issued), expires)
        terminal().print(table)


@app.command()
def create(
    name: Name,
    role: Annotated[str, typer.Option(help="viewer, reviewer, admin or guard.")] = "viewer",
    expires_in: Annotated[str | None, typer.Option(help="Such as 12h or 90d.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token, and print it this once."""
    try:
        expires_at = expires_in and datetime.now(UTC) + parse_duration(expires_in)
    except ValueError as error:
        raise InputError(str(error), "--expires-in") from None
    fields = {"name": name, "role": role.lower(), "expires_at": expires_at or None}
    request = NewTokenRequest.model_validate(fields)
    with connect(Settings.load()) as client:
        token = client.call(create_token, request)
    if as_json:
        print_json_lines([token])
        return
    print(token.token)
    terminal(stderr=True).print(
        f"{token.name} has the {token.role} role. Put the token in SIDECAR_API_TOKEN:"
        " only its hash is stored.",
        soft_wrap=True,
    )


@app.command()
def revoke(name: Name) -> None:
    """Revoke a token."""
    request = TokenRequest(name=name)
    with connect(Settings.load()) as client:
        client.call(revoke_token, request)
    terminal(stderr=True).print(f"Revoked {name}.")
