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
from governance.interfaces.console.causes import CausesView
from governance.interfaces.console.columns import Column, cell
from governance.interfaces.console.periods import Period
from governance.interfaces.console.view import View
from governance.interfaces.console.widgets import ChartWidget, RowList, Series, bars, time_ticks
from governance.interfaces.rendering.cases import rate_text
from governance.interfaces.rendering.output import new_table, plain
from sidecar.rates import RATES, Estimate
from sidecar.text import one_line

_SPLITS: tuple[Dimension, ...] = ("agent", "model", "context_bucket", "category", "release")
_LEADING = (
    "stop",
    "refusal",
    "false_success",
    "unsupported_blocker",
    "premature_stop",
    "completion",
    "review",
)
_BARS = 24
_LINES = 5
_GROUPS = 40


class OverviewView(View):
    TITLE, KEY = "Overview", "O"
    HINTS = ({"⏎": "causes", "p": "period", "s": "split", "/": "search", "z": "zoom"},)
    RELOAD_SECONDS = 60
    BINDINGS = [
        Binding("enter", "causes", "The causes behind the rate"),
        Binding("p", "period", "Another period"),
        Binding("s", "split", "Split by agent, model, context, category or release"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list: RowList[str] = RowList(str, self._columns())
        self.chart = ChartWidget()
        self._period, self._split = Period(), 0
        self._whole: list[RateRow] = []
        self._trend: list[RateRow] = []
        self._groups: list[RateRow] = []
        self._lines: list[RateRow] = []
        self._by = _SPLITS[0]

    def compose(self) -> ComposeResult:
        yield self.list
        yield Vertical(self.chart, self.pane, classes="detail")

    def action_period(self) -> None:
        self._period = self._period.following()
        self.action_reload()

    def action_split(self) -> None:
        self._split = (self._split + 1) % len(_SPLITS)
        self.action_reload()

    async def load(self) -> None:
        period, by = self._period, _SPLITS[self._split]

        async def rates(*split: Dimension, **only: list[str]) -> list[RateRow]:
            request = RatesRequest.model_validate({"since": period.since, "by": split} | only)
            return (await self.connection.ask(list_rates, request)).rows

        if not ((whole := await rates()) or period.is_chosen):
            self._period = Period.all_time()
            await self.load()
            return
        trend, groups = await rates("time"), await rates(by)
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

    def _columns(self) -> list[Column[str]]:
        def whole(name: str) -> Estimate:
            return self._whole[0].rates[name]

        def share(name: str) -> Text:
            return cell("-" if whole(name).rate is None else f"{whole(name).rate:.1%}")

        def trend(name: str) -> Text:
            return cell(bars([row.rates[name].rate or 0 for row in self._trend], _BARS), "blue")

        return [
            Column("Share", share, 6, is_number=True),
            Column("Count", lambda name: cell(f"{whole(name).hits:,}", "dim"), 9, is_number=True),
            Column("Rate", lambda name: cell(words(name))),
            Column("Trend", trend, _BARS),
        ]

    async def action_causes(self) -> None:
        if (name := self.list.current) in RATES:
            await self.console_app.drill(CausesView(words(name), self._period, counted_in=name))
        elif name:
            self.console_app.tell("This is a ratio of totals, so it has no tasks of its own.")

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
