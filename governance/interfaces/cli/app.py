"""Finds the commands, loads only the one that is asked for, and turns errors into exit codes."""

import ast
import atexit
import gc
import io
import os
import sqlite3
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from governance.interfaces.cli.overview import write_overview

_COMMANDS = Path(__file__).parent / "commands"
_NAMES = {"import_logs": "import"}


def _shared_flag(flag: str, variable: str, metavar: str, description: str) -> Any:
    """A flag that sets a variable, which every section of the settings and each worker reads."""

    def export(value: str | None) -> None:
        if value is not None:
            os.environ[variable] = value

    return typer.Option(
        flag,
        metavar=metavar,
        help=description,
        callback=export,
        expose_value=False,
        is_eager=True,
        rich_help_panel="Settings",
    )


def _shared_flags(
    data_dir: Annotated[
        str | None,
        _shared_flag("--data-dir", "SIDECAR_DATA_DIR", "DIR", "Holds the spool, keys and store."),
    ] = None,
    config: Annotated[
        str | None,
        _shared_flag("--config", "SIDECAR_CONFIG", "FILE", "Replaces ./sidecar.toml."),
    ] = None,
    api_url: Annotated[
        str | None,
        _shared_flag("--api-url", "SIDECAR_API_URL", "URL", "A remote API. See `tokens`."),
    ] = None,
) -> None:
    """The flags that every command takes."""


def _command_files() -> dict[str, Path]:
    files = (path for path in _COMMANDS.glob("*.py") if not path.stem.startswith("_"))
    return dict(sorted((_NAMES.get(p.stem, p.stem.replace("_", "-")), p) for p in files))


def _add_shared_flags(command: Any) -> None:
    holder = typer.Typer(add_completion=False)
    holder.command()(_shared_flags)
    command.params += typer.main.get_command(holder).params
    for parameter in command.get_params(command.context_class(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""  # Typer would show <bool>, as if the flag took a value.
    for subcommand in getattr(command, "commands", {}).values():
        _add_shared_flags(subcommand)


class _LazyCommands(TyperGroup):
    """Holds a summary of each command, and imports the real one once it is chosen."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if path := _command_files().get(args[0]):
            app = import_module(f"governance.interfaces.cli.commands.{path.stem}").app
            app._add_completion = False
            command = self.commands[args[0]] = typer.main.get_command(app)
            command.name = args[0]
            _add_shared_flags(command)
        return super().resolve_command(ctx, args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        summaries = {name: command.help or "" for name, command in self.commands.items()}
        write_overview(formatter, self.help or "", summaries)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.BadParameter as error:  # Typer passes on Pydantic's preamble.
            error.message = error.message.removeprefix("Value error, ")
            raise


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"agent-sidecar {version('agent-sidecar')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Says when an LLM agent quietly gave up, refused or overstepped."""


def root_command() -> Any:
    app = typer.Typer(cls=_LazyCommands, callback=_root, add_completion=False, no_args_is_help=True)
    for name, path in _command_files().items():
        summary = ast.literal_eval(path.read_text("utf-8").partition("\n")[0].rstrip('"') + '"""')
        app.command(name, help=summary)(lambda: None)
    command = typer.main.get_command(app)
    _add_shared_flags(command)
    return command


def main() -> None:
    # Imports and batches make many objects and few cycles, and the last collection frees nothing
    # that the system wouldn't.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every locale has an agent's letters.
        sys.stdout.reconfigure(errors="replace")
    run(sys.argv[1:])


def run(arguments: list[str]) -> None:
    """Run one command. It ends by raising SystemExit."""
    try:
        root_command()(arguments, prog_name="sidecar")
    except Exception as error:
        # Imported here, so that `--help` doesn't pay for them.
        from pydantic import ValidationError

        from governance.core.store import StoreError
        from sidecar.errors import InputError, describe_disk_fault, describe_invalid
        from sidecar.settings import Settings
        from sidecar.text import printable

        if isinstance(error, OSError | sqlite3.DatabaseError):
            message = describe_disk_fault(error, Settings.load().data_dir)
        elif isinstance(error, ValidationError):
            message = describe_invalid(error)
        elif isinstance(error, InputError | StoreError):
            message = str(error)
        else:
            raise
        print(f"error: {printable(message)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | ValidationError) else 1)
