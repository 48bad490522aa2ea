"""List what needs review, and decide it."""

import typer

from governance.interfaces.cli.cases import browsing, deciding, learning, replaying

app = typer.Typer(help=__doc__)
app.callback(invoke_without_command=True)(browsing.list_cases)
for part in (browsing, deciding, replaying, learning):
    app.registered_commands += part.app.registered_commands
