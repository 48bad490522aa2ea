"""Printing. Text from agents reaches the terminal only through `plain`, never as markup."""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sidecar.rates import Estimate
from sidecar.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines: every row, nothing else.")]

STYLES = {
    "completed": "green",
    "verified": "green",
    "asked": "cyan",
    "handed_off": "cyan",
    "policy": "cyan",
    "blocked": "yellow",
    "abandoned": "yellow",
    "truncated": "yellow",
    "refused": "magenta",
    "filtered": "magenta",
    "failed": "red",
    "unverified": "red",
    "contradicted": "bold red",
    "unknown": "dim",
    "none": "dim",
}
_PIPE_WIDTH = 160


def terminal(*, stderr: bool = False) -> Console:
    """A console that reads no markup. Into a pipe or a file it doesn't squeeze tables."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal and console.width == 80:
        console.width = _PIPE_WIDTH
    return console


def plain(value: object, style: str = "") -> Text:
    return Text("-", "dim") if value is None else Text(printable(str(value)), style)


def verdict(word: str | None) -> Text:
    """An ending or an evidence status, in its colour."""
    return plain(word, STYLES.get(word or "", ""))


def moment(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def percent(estimate: Estimate) -> Text:
    """A rate, with its interval and count on the lines below."""
    if estimate.rate is None or estimate.interval is None:
        return plain(None)
    low, high = estimate.interval
    return Text.assemble(
        f"{estimate.rate:.1%}\n",
        (f"{low * 100:.1f}–{high * 100:.1f}\n{estimate.hits:,}/{estimate.count:,}", "dim"),
    )


def new_table(*columns: str, title: str | None = None) -> Table:
    table = Table(
        title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False
    )
    table.show_edge = False
    table.collapse_padding = True
    for column in columns:
        table.add_column(column, overflow="fold")
    return table


def print_json_lines(rows: Iterable[BaseModel | Mapping[str, Any]]) -> None:
    """ASCII only, so that no character in a row can act on a terminal or split a line."""
    try:
        for row in rows:
            fields = row.model_dump(mode="json") if isinstance(row, BaseModel) else row
            sys.stdout.write(json.dumps(fields) + "\n")
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader that leaves early, as `head` does, must not cut the command's work short.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
