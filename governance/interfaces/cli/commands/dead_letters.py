"""List, retry or discard records that the store refused."""

import sys
from base64 import b64decode
from itertools import islice
from typing import Annotated

import typer

from governance.core.operation import PagedRequest
from governance.features.dead_letters.operations import (
    DeadLetterRequest,
    Selection,
    discard_dead_letters,
    list_dead_letters,
    retry_dead_letters,
    show_dead_letter,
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

app = typer.Typer(help=__doc__)

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", show_default=False)]
Every = Annotated[bool, typer.Option("--all", help="Every dead letter.")]

_SHOWN = 50


@app.callback(invoke_without_command=True)
def dead_letters(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_all(as_json)


@app.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List them, with where each came from and what is wrong with it."""
    with connect(Settings.load()) as client:
        letters = client.every_row(list_dead_letters, PagedRequest(limit=1000))
        if as_json:
            print_json_lines(letters)
            return
        rows = list(islice(letters, _SHOWN + 1))
    table = new_table("Id", "Arrived", "Origin", "Reason")
    for row in rows[:_SHOWN]:
        table.add_row(*map(plain, (row.id, moment(row.ingested_at), row.origin, row.reason)))
    table.columns[0].no_wrap = True
    terminal().print(table if rows else "No dead letters.")
    if len(rows) > _SHOWN:
        terminal().print(f"These are the first {_SHOWN}. --json prints them all.", style="dim")


@app.command()
def show(id_: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Print one record: into a pipe or a file, its exact bytes."""
    with connect(Settings.load()) as client:
        letter = client.call(show_dead_letter, DeadLetterRequest(id=id_))
    payload = b64decode(letter.payload_base64)
    if as_json:
        print_json_lines([letter])
    elif sys.stdout.isatty():
        terminal().print(plain(payload.decode(errors="replace")), soft_wrap=True)
    else:
        sys.stdout.buffer.write(payload)


@app.command()
def retry(ids: Ids = None, every: Every = False, as_json: AsJson = False) -> None:
    """Offer them to the store again. Exits with 1 if some are still bad."""
    selection = _selection(ids, every)
    with connect(Settings.load()) as client:
        handled = client.call(retry_dead_letters, selection)
    if as_json:
        print_json_lines([handled])
    else:
        terminal().print(f"Accepted: {handled.removed:,}. Still bad: {handled.remaining:,}.")
    raise typer.Exit(1 if handled.remaining else 0)


@app.command()
def discard(ids: Ids = None, every: Every = False, as_json: AsJson = False) -> None:
    """Delete them for good."""
    selection = _selection(ids, every)
    with connect(Settings.load()) as client:
        handled = client.call(discard_dead_letters, selection)
    if as_json:
        print_json_lines([handled])
    else:
        terminal().print(f"Discarded: {handled.removed:,}.")


def _selection(ids: list[str] | None, every: bool) -> Selection:
    if bool(ids) == every:
        raise InputError("give the ids that `sidecar dead-letters` lists, or --all")
    return Selection(ids=ids or None)
