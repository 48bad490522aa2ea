"""Print the JSON Schema of the events."""

import json

import typer

from sidecar.events.schema import event_schema

app = typer.Typer()


@app.command(help=__doc__)
def schema() -> None:
    print(json.dumps(event_schema(), indent=2))
