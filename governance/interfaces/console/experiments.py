"""Experiments: their findings, their curves, and paired runs side by side."""

from datetime import UTC, datetime

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from governance.core.operation import PagedRequest
from governance.features.cases.schemas import age, words
from governance.features.experiments.operations import (
    ExperimentRequest,
    ExperimentRow,
    list_experiments,
    show_experiment,
)
from governance.features.experiments.records import StoredExperiment
from governance.interfaces.console.columns import Column, cell
from governance.interfaces.console.view import View
from governance.interfaces.console.widgets import ChartWidget, RowList, Series
from governance.interfaces.rendering.cases import pair_view
from governance.interfaces.rendering.evidence import tokens
from governance.interfaces.rendering.experiments import opening_view
from governance.interfaces.rendering.layout import heading
from governance.interfaces.rendering.output import new_table, plain
from offline_eval.analysis.schemas import Results
from offline_eval.report.opening import opening_of
from offline_eval.scoring.metrics import title_of

_COLUMNS: list[Column[ExperimentRow]] = [
    Column("Age", lambda row: cell(age(row.time, datetime.now(UTC)), "dim"), 4, True),
    Column("Experiment", lambda row: cell(row.name)),
    Column("Trials", lambda row: cell(f"{row.trials:,}", "dim"), 9, True),
    Column("Significant", lambda row: cell(str(row.significant or ""), "yellow"), 11, True),
]


def _findings(results: Results) -> RenderableType:
    from offline_eval.report.tables import headline, leading_findings, report_tables

    opening = opening_of(results)
    parts: list[RenderableType] = [opening_view(opening)] if opening else []
    parts += [
        plain(f"• {finding.sentence}")
        for finding in leading_findings(results)[:8]
        if not (opening and finding.sentence in opening.reasons)
    ]
    parts += [plain(line, "dim") for line in (headline(results), *results.notes)]
    for report_table in report_tables(results):
        if not report_table.is_detail:
            table = new_table()
            for column in report_table.columns:
                table.add_column(plain(column), overflow="fold")
            for row in report_table.rows:
                table.add_row(*map(plain, row))
            parts += [heading(report_table.title), table]
    return Group(*parts)


class ExperimentsView(View):
    TITLE, KEY = "Experiments", "E"
    HINTS = ({"←→": "paired runs", "c": "next curve", "J K": "scroll", "z": "zoom"},)
    BINDINGS = [
        Binding("right,l,enter", "turn(1)", "Next pair of runs"),
        Binding("left,h", "turn(-1)", "Previous pair of runs"),
        Binding("c", "curve", "Next curve"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list: RowList[ExperimentRow] = RowList(lambda row: row.experiment_id, _COLUMNS)
        self.chart = ChartWidget()
        self._stored: StoredExperiment | None = None
        self._page = self._curve = 0

    def compose(self) -> ComposeResult:
        yield self.list
        yield Vertical(self.chart, self.pane, classes="detail")

    async def load(self) -> None:
        page = await self.connection.ask(list_experiments, PagedRequest(limit=500))
        self.list.border_title = f"Experiments: {len(page.rows):,}{'+' * bool(page.next_cursor)}"
        self.list.empty = "None yet. Reproduce a case, or use `sidecar eval run`."
        self.list.set_rows(page.rows)
        self.chart.display &= bool(page.rows)

    async def load_detail(self) -> None:
        if row := self.list.current:
            request = ExperimentRequest(experiment_id=row.experiment_id)
            self._stored = await self.connection.ask(show_experiment, request)
            self._page = self._curve = 0
            self._draw()

    def action_turn(self, by: int) -> None:
        if self._stored and by and not self._stored.pairs:
            self.console_app.tell("No paired runs were kept for this experiment.")
        elif self._stored:
            self._page = (self._page + by) % (len(self._stored.pairs) + 1) if by else 0
            self._draw()

    def go_back(self) -> None:
        if self._page:
            self.action_turn(0)
        else:
            super().go_back()

    def action_curve(self) -> None:
        self._page, self._curve = 0, self._curve + 1
        self._draw()

    def _draw(self) -> None:
        if not (stored := self._stored):
            return
        if self._page:
            pair = stored.pairs[self._page - 1]
            number = plain(f"Pair {self._page} of {len(stored.pairs)}", "dim")
            self.chart.display = False
            self.pane.show(lambda width: Group(number, pair_view(pair, width)))
            return
        self.pane.show(lambda width: _findings(stored.results))
        kinds = list(dict.fromkeys((curve.metric, curve.by) for curve in stored.results.curves))
        metric, by = kinds[self._curve % len(kinds)] if kinds else ("", "")
        curves = [c for c in stored.results.curves if (c.metric, c.by) == (metric, by)]
        lengths = sorted({point.tokens for curve in curves for point in curve.points})
        series = [
            Series(c.name, [(lengths.index(p.tokens), 100 * p.mean) for p in c.points])
            for c in curves
        ]
        title = f"{title_of(metric)} by tokens of padding, for each {words(by)}"
        self.chart.draw(
            series, {n: tokens(length) for n, length in enumerate(lengths)}, title=title
        )
