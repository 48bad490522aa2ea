"""The fleet's rates, and how each has moved."""

from collections import Counter
from datetime import datetime

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from governance.features.cases.schemas import words
from governance.features.tasks.operations import list_rates
from governance.features.tasks.rates import Dimension, RateRow, RatesRequest
from governance.interfaces.console.view import View
from governance.interfaces.console.widgets import ChartWidget, RowList, Series, cell, time_ticks
from governance.interfaces.rendering.cases import rate_text
from governance.interfaces.rendering.output import new_table, plain
from sidecar.text import one_line

_PERIODS = ("7d", "30d", "all time", "24h")
_SPLITS: tuple[Dimension, ...] = ("agent", "model", "context_bucket", "category", "release")
_LEADING = ("stop", "refusal", "completion", "premature_stop", "unsupported_blocker", "review")
_BARS = "▁▂▃▄▅▆"
_LINES = 5
_GROUPS = 40


class OverviewView(View):
    TITLE, KEY = "Overview", "O"
    HINTS = ({"↑↓": "rate", "p": "period", "s": "split", "z": "zoom"},)
    RELOAD_SECONDS = 60
    BINDINGS = [
        Binding("p", "period", "Another period"),
        Binding("s", "split", "Split by agent, model, context, category or release"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list: RowList[str] = RowList(str, self._draw_row)
        self.chart = ChartWidget()
        self._period = self._split = 0
        self._whole: list[RateRow] = []
        self._trend: list[RateRow] = []
        self._groups: list[RateRow] = []
        self._lines: list[RateRow] = []
        self._by = _SPLITS[0]

    def compose(self) -> ComposeResult:
        yield self.list
        yield Vertical(self.chart, self.pane, classes="detail")

    def action_period(self) -> None:
        self._period = (self._period + 1) % len(_PERIODS)
        self.action_reload()

    def action_split(self) -> None:
        self._split = (self._split + 1) % len(_SPLITS)
        self.action_reload()

    async def load(self) -> None:
        period, by = _PERIODS[self._period], _SPLITS[self._split]

        async def rates(*split: Dimension, **only: list[str]) -> list[RateRow]:
            since = None if period == "all time" else period
            request = RatesRequest.model_validate({"since": since, "by": split} | only)
            return (await self.connection.ask(list_rates, request)).rows

        whole, trend, groups = await rates(), await rates("time"), await rates(by)
        sizes = Counter({row.group[by]: row.count for row in groups})
        largest = [name for name, _ in sizes.most_common(_LINES) if name]
        lines = await rates(by, "time", **{by: largest}) if largest else []
        self._whole, self._trend, self._lines, self._by = whole, trend, lines, by
        self._groups = sorted(groups, key=lambda row: -row.count)[:_GROUPS]
        known = whole[0].rates if whole else {}
        names = dict.fromkeys([*_LEADING, *(name for name in known if known[name].hits)])
        self.list.border_title = f"{sizes.total():,} tasks · {period} · by {words(by)}"
        self.list.empty = "No task in this period. `p` tries another."
        self.list.set_rows([name for name in names if name in known])
        await self.load_detail()

    def _draw_row(self, name: str, width: int) -> Text:
        whole, room = self._whole[0].rates[name], max(width - 34, 4)
        step = -(-len(self._trend) // room) or 1
        parts = [self._trend[n : n + step] for n in range(0, len(self._trend), step)]
        values = [
            sum(r.rates[name].hits for r in part) / (sum(r.rates[name].count for r in part) or 1)
            for part in parts
        ]
        top = max(values, default=0) or 1
        line = "".join(_BARS[round((len(_BARS) - 1) * value / top)] for value in values)
        rate = "-" if whole.rate is None else f"{whole.rate:.1%}"
        return Text.assemble(" ", cell(words(name), 24), f"{rate:>6} ", (line, "blue"))

    async def load_detail(self) -> None:
        name, by = self.list.current, self._by
        points: dict[str, list[tuple[float, float]]] = {}
        for row in self._lines if name else []:
            if (rate := row.rates[name or ""].rate) is not None:
                time = datetime.fromisoformat(row.group["time"] or "").timestamp()
                points.setdefault(row.group[by] or "none", []).append((time, 100 * rate))
        ticks = time_ticks([time for line in points.values() for time, _ in line])
        self.chart.draw([Series(group, line) for group, line in points.items()], ticks)
        if not name:
            self.pane.show(lambda width: "")
            return
        table = new_table(words(by).capitalize())
        table.add_column(plain(f"{words(name).capitalize()} (95% interval)"))
        for row in self._groups:
            table.add_row(plain(one_line(row.group[by] or "none", 40)), rate_text(row.rates[name]))
        self.pane.show(lambda width: table, keep_place=True)
