"""The flags that choose tasks, shared by the commands that read them."""

from typing import Annotated, Any

import typer

from sidecar.errors import InputError
from sidecar.vocabulary import TaskKind


def option(description: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=description, metavar=metavar, rich_help_panel="Filters")


Since = Annotated[str | None, option("From this time (ISO 8601), or age, such as 7d.")]
Until = Annotated[str | None, option("Before this time or age.")]
Agent = Annotated[list[str] | None, option("This agent. Any filter repeats to mean `or`.")]
Model = Annotated[list[str] | None, option("This model, as the provider reported it.")]
Release = Annotated[list[str] | None, option("This release.")]
Category = Annotated[list[str] | None, option("This category.")]
Bucket = Annotated[list[str] | None, option("This context bucket, such as 8k-32k or 200k+.")]
Cause = Annotated[list[str] | None, option("This cause, from `sidecar causes`.", metavar="ID")]
Kind = Annotated[list[TaskKind] | None, option("This kind of task.")]


def given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def one_id(command: str, words: list[str] | None) -> str | None:
    """The id in `[list | [show] ID]`, or None for a listing."""
    match words or ["list"]:
        case ["list"]:
            return None
        case ["show"]:
            raise InputError(f"give an id: `sidecar {command} show ID`")
        case ["show", named] | [named]:
            return named
    raise InputError("give `list`, or one id. Put a name that has spaces in quotes.")
