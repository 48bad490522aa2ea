"""Review cases, incidents and experiments from the keyboard."""

import sys
from typing import Annotated

import typer

from governance.interfaces.console import run_console
from sidecar.errors import InputError
from sidecar.settings import Settings

app = typer.Typer()


@app.command(help=__doc__)
def console(
    blind: Annotated[
        bool, typer.Option("--blind", help="Hide model, arm and verdicts until you decide.")
    ] = False,
    light: Annotated[bool, typer.Option("--light", help="For a light terminal.")] = False,
) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("the console needs a terminal. Scripts can use `sidecar cases`.")
    run_console(Settings.load(), blind=blind, light=light)
