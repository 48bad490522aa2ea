"""List what needs review, and decide it."""

import re
from typing import Any

import typer
from typer.core import TyperGroup

from governance.interfaces.cli.cases import browsing, deciding, learning, replaying


class _Subcommands(TyperGroup):
    """`cases ID` is `cases show ID`, as with `tasks` and `causes`."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        is_id = re.fullmatch(r"[0-9a-f]+", args[0])
        return super().resolve_command(ctx, ["show", *args] if is_id else args)


app = typer.Typer(cls=_Subcommands, help=__doc__)
app.callback(invoke_without_command=True)(browsing.list_cases)
for part in (browsing, deciding, replaying, learning):
    app.registered_commands += part.app.registered_commands
