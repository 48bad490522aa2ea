"""Lays a list's rows out in columns under headers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.text import Text

from sidecar.text import one_line

Row = TypeVar("Row")

_ROWS_MEASURED = 300


def cell(value: str | None, style: str = "") -> Text:
    return Text(one_line(value or "", 200), style)


@dataclass(frozen=True)
class Column(Generic[Row]):
    """It is as wide as its content, and is left out while no row has any."""

    title: str
    text: Callable[[Row], Text]
    most: int | None = None
    """Its greatest width. The one column without it takes the room that is left."""
    is_number: bool = False
    needs: int = 0
    """It is left out of a list narrower than this."""


class Layout(Generic[Row]):
    def __init__(self, columns: Sequence[Column[Row]], rows: Sequence[Row], width: int) -> None:
        def measured(column: Column[Row], most: int) -> int:
            longest = max((column.text(row).cell_len for row in rows[:_ROWS_MEASURED]), default=0)
            return longest and min(max(longest, len(column.title)), most)

        self.width = width
        fitting = [each for each in columns if each.needs <= width]
        widths = [measured(each, each.most) if each.most else 0 for each in fitting]
        rest = max(width - 1 - sum(each + 1 for each in widths if each), 8)
        self._columns = [
            (column, own or rest)
            for column, own in zip(fitting, widths, strict=True)
            if own or not column.most
        ]

    def header(self) -> Text:
        return self._line(lambda column: Text(column.title, "bold dim"))

    def row(self, row: Row) -> Text:
        return self._line(lambda column: column.text(row))

    def _line(self, text_of: Callable[[Column[Row]], Text]) -> Text:
        line = Text()
        for column, width in self._columns:
            text = text_of(column)
            text.truncate(width, overflow="ellipsis")
            text.align("right" if column.is_number else "left", width)
            line.append(" ").append_text(text)
        return line
