"""Headings, grids of facts, and panels side by side."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from governance.interfaces.rendering.output import plain

_SIDE_BY_SIDE = 64
_GAP = 3


def heading(title: str) -> Text:
    return plain(f"\n{title}", "bold")


def grid(rows: Iterable[tuple[str, RenderableType]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(plain(name), value)
    return table


def panel_width(width: int) -> int:
    """The room in each of two panels."""
    return width if width < _SIDE_BY_SIDE else (width - _GAP) // 2 - 1


def beside(width: int, *panels: tuple[str, RenderableType]) -> RenderableType:
    """Side by side where there is room."""
    if width < _SIDE_BY_SIDE:
        return Group(*(Group(heading(title), body) for title, body in panels))
    table = Table.grid(padding=(0, _GAP), expand=True)
    for _ in panels:
        table.add_column(ratio=1, overflow="fold")
    table.add_row(*(Group(heading(title), body) for title, body in panels))
    return table
