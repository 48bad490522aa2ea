"""Warnings about traffic that the rates leave out."""

from rich.console import Console

from governance.interfaces.rendering.output import moment, plain
from sidecar.capture.warnings import CaptureWarning

MAX_SHOWN = 10


def dated_summary(warning: CaptureWarning) -> str:
    return f"{warning.summary} Last seen {moment(warning.last_at)}."


def print_warnings(console: Console, warnings: list[CaptureWarning]) -> None:
    for warning in warnings[:MAX_SHOWN]:
        console.print()
        console.print(plain("Warning: ", "yellow") + plain(dated_summary(warning)))
        console.print(plain(warning.fix, "bold"))
    if (more := len(warnings) - MAX_SHOWN) > 0:
        console.print(f"\n`sidecar doctor` lists {more:,} more.")
