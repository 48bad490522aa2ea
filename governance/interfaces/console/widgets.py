"""The parts that views are made of. They draw Rich text, so no string is ever read as markup."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil
from statistics import fmean
from typing import Generic, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget
from textual_plotext import PlotextPlot

from governance.interfaces.console.columns import Column, Layout
from sidecar.text import one_line

Row = TypeVar("Row")

_BARS = "▁▂▃▄▅▆"


def strip_of(widget: Widget, text: Text, width: int) -> Strip:
    """One line of text, cut or padded to a width."""
    text.truncate(width, overflow="ellipsis", pad=True)
    return Strip(Text.assemble(text).render(widget.app.console), width)


def bars(values: Sequence[float], most: int) -> str:
    """A small chart in a line of text. Neighbours share a bar where there are over `most`."""
    step = -(-len(values) // most) or 1
    means = [fmean(values[n : n + step]) for n in range(0, len(values), step)]
    top = max(means, default=0) or 1
    return "".join(_BARS[ceil((len(_BARS) - 1) * (mean / top))] for mean in means)


class Lines(ScrollView):
    """Computes its style once for each repaint, since that is slow to do for each line."""

    def render_lines(self, crop: Region) -> list[Strip]:
        self.line_style, self.line_width = self.rich_style, self.scrollable_content_region.width
        return super().render_lines(crop)

    def set_height(self, lines: int) -> None:
        """A new size lays the screen out again, so what fits leaves it as it is."""
        if max(lines, self.size.height) != max(self.virtual_size.height, self.size.height):
            self.virtual_size = Size(0, lines)


class RowList(Lines, Generic[Row], can_focus=True):
    """Draws a header and the rows on screen. The cursor belongs to a row, not to a position."""

    COMPONENT_CLASSES = {"rows--cursor"}
    BINDINGS = [
        Binding("down,j", "move(1)", "Next row"),
        Binding("up,k", "move(-1)", "Previous row"),
        Binding("pagedown", "page(1)", "A page down"),
        Binding("pageup", "page(-1)", "A page up"),
        Binding("home,g", "move(-1000000)", "First row"),
        Binding("end,G", "move(1000000)", "Last row loaded"),
    ]

    class Moved(Message):
        """Another row is under the cursor."""

    def __init__(self, key: Callable[[Row], str], columns: Sequence[Column[Row]]) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.cursor = 0
        self.empty = "Loading…"
        self._key, self.columns = key, columns
        self._layout: Layout[Row] | None = None

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    def set_rows(self, rows: Sequence[Row], *, select: str | None = None) -> None:
        """The cursor keeps its row and its line on screen. If its row went, it takes the next."""
        before = self._key(self.rows[self.cursor]) if self.rows else None
        places = {self._key(row): index for index, row in enumerate(rows)}
        wanted = [select, *map(self._key, self.rows[self.cursor :])]
        last = max(len(rows) - 1, 0) if self.rows else 0
        line = self.cursor - self.scroll_offset.y
        self.rows, self._layout = list(rows), None
        self.cursor = next((places[key] for key in wanted if key in places), last)
        self.set_height(len(self.rows) + 1)
        self.scroll_to(y=max(self.cursor - line, 0), animate=False, immediate=True)
        self.refresh()
        if before != (self._key(self.rows[self.cursor]) if self.rows else None):
            self.post_message(self.Moved())

    def action_move(self, by: int) -> None:
        cursor = max(min(self.cursor + by, len(self.rows) - 1), 0)
        if cursor != self.cursor:
            self.refresh_line(self.cursor + 1)
            self.cursor = cursor
            self._reveal()
            self.refresh_line(cursor + 1)
            self.post_message(self.Moved())

    def action_page(self, by: int) -> None:
        self.action_move(by * max(self.size.height - 2, 1))

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y:
            self.action_move(offset.y - 1 + self.scroll_offset.y - self.cursor)

    def on_resize(self) -> None:
        self.set_height(len(self.rows) + 1)
        self._reveal()

    def _reveal(self) -> None:
        top = min(max(self.scroll_offset.y, self.cursor - self.size.height + 2), self.cursor)
        self.scroll_to(y=top, animate=False, immediate=True)

    def render_line(self, y: int) -> Strip:
        # A list that is one line high, beside a zoomed detail, has no header.
        index, width = y + self.scroll_offset.y - (self.size.height > 1), self.line_width
        if not self._layout or self._layout.width != width:
            self._layout = Layout(self.columns, self.rows, width)
        if not self.rows:
            text, index = Text("" if y else f" {self.empty}", "dim"), -1
        elif not y and self.size.height > 1:
            text, index = self._layout.header(), -1
        else:
            text = self._layout.row(self.rows[index]) if index < len(self.rows) else Text()
        is_current = index == self.cursor
        style = self.get_component_rich_style("rows--cursor") if is_current else self.line_style
        return strip_of(self, text, width).apply_style(style)


class Pane(Lines, can_focus=False):
    """Scrolls a renderable that is laid out once for each width."""

    def __init__(self) -> None:
        super().__init__()
        self._make: Callable[[int], RenderableType] = lambda width: ""
        self._lines: list[Strip] = []
        self._width = 0

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self._lines)

    def show(self, make: Callable[[int], RenderableType], *, keep_place: bool = False) -> None:
        self._make = make
        self._lay_out()
        if not keep_place:
            self.scroll_to(y=0, animate=False, immediate=True)

    def on_resize(self) -> None:
        if self._width != self.scrollable_content_region.width:
            self._lay_out()
        self.set_height(len(self._lines))

    def _lay_out(self) -> None:
        console, self._width = self.app.console, self.scrollable_content_region.width
        width = max(self._width, 20)
        options = console.options.update(width=width, height=None, markup=False, highlight=False)
        self._lines = [Strip(line) for line in console.render_lines(self._make(width), options)]
        self.set_height(len(self._lines))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        line = self._lines[index] if index < len(self._lines) else Strip([])
        return line.adjust_cell_length(self._width).apply_style(self.line_style)


@dataclass(frozen=True)
class Series:
    name: str
    points: list[tuple[float, float]]


class ChartWidget(PlotextPlot):
    def draw(
        self,
        series: Sequence[Series],
        ticks: dict[float, str],
        *,
        title: str = "",
        unit: str = "%",
        level: float | None = None,
        moment: float | None = None,
    ) -> None:
        """`level` and `moment` are a horizontal and a vertical line."""
        plot, drawn = self.plt, [each for each in series if each.points]
        plot.clear_figure()
        self.display = bool(drawn)
        if not drawn:
            return
        top = max(level or 0, *(y for each in drawn for _, y in each.points)) or 1
        if level is not None:
            plot.horizontal_line(level, (128, 128, 128))
        if moment is not None:
            plot.vertical_line(moment, "red")
        for each in drawn:
            xs, ys = zip(*each.points, strict=True)
            plot.plot(xs, ys, marker="braille", label=one_line(each.name, 30) or None)
        plot.title(one_line(title, 70) or None)
        heights = [0, top / 2, top]
        plot.ylim(0, top)
        plot.yticks(heights, [f"{y:.{int(top < 10)}f}{unit}" for y in heights])
        plot.xticks(list(ticks), list(ticks.values()))
        self.refresh()


def time_ticks(times: Sequence[float]) -> dict[float, str]:
    if not times:
        return {}
    first, last = min(times), max(times)
    form = "%m-%d" if last - first > 4 * 86400 else "%m-%d %H:%M"
    places = (first + (last - first) * quarter / 4 for quarter in range(5))
    return {place: datetime.fromtimestamp(place, UTC).strftime(form) for place in places}
