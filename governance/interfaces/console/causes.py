"""Why tasks didn't end well: the causes, each beside an example."""

from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from governance.features.cases.evidence import TaskEvidence
from governance.features.cases.operations import EvidenceRequest, show_task_evidence
from governance.features.causes.operations import list_causes
from governance.features.causes.schemas import CauseRow, CausesRequest
from governance.interfaces.console.columns import Column, cell
from governance.interfaces.console.periods import Period
from governance.interfaces.console.tasks import TasksView
from governance.interfaces.console.view import NEEDS_REVIEWER, View
from governance.interfaces.console.widgets import RowList
from governance.interfaces.rendering.causes import cause_facts, trend_bars, trend_word
from governance.interfaces.rendering.evidence import task_view
from governance.interfaces.rendering.output import plain
from sidecar.text import counted, one_line

_MOST_SHOWN = 500
_TALL = 24
"""In a lower pane the example comes before the facts."""


class CausesView(View):
    TITLE, KEY = "Failures", "F"
    HINTS = ({"⏎": "tasks", "p": "period", "/": "search", "J K": "scroll"},)
    RELOAD_SECONDS = 60
    BINDINGS = [
        Binding("enter", "tasks", "The cause's tasks"),
        Binding("a", "all_tasks", "All the tasks, whatever their cause"),
        Binding("p", "period", "Another period"),
    ]

    def __init__(self, name: str = "", period: Period | None = None, **only: Any) -> None:
        super().__init__()
        self.crumb = name or self.TITLE
        self.list: RowList[CauseRow] = RowList(lambda row: row.cause_id, self._columns())
        self._period, self._only = period or Period(), only
        self._period_tasks: list[int] = []

    def _columns(self) -> list[Column[CauseRow]]:
        def share(row: CauseRow) -> Text:
            return cell(f"{row.share:.0%}" if row.share >= 0.01 else "<1%", "dim")

        return [
            Column("Tasks", lambda row: cell(f"{row.tasks:,}"), 9, is_number=True),
            Column("Share", share, 5, is_number=True),
            Column("Cause", lambda row: cell(row.title)),
            Column("Trend", lambda row: trend_word(row) if row.trend else Text(), 7),
            Column("", lambda row: trend_bars(row, self._period_tasks), 12, needs=96),
        ]

    @property
    def scope(self) -> dict[str, Any]:
        return self._only | {"since": self._period.since}

    def compose(self) -> ComposeResult:
        yield self.list
        yield self.pane

    def action_period(self) -> None:
        self._period = self._period.following()
        self.action_reload()

    async def load(self) -> None:
        period = self._period
        request = CausesRequest(**self.scope, limit=_MOST_SHOWN)
        found = await self.connection.ask(list_causes, request)
        if not (found.tasks or period.is_chosen):
            self._period = Period.all_time()
            await self.load()
            return
        shown = f"the top {len(found.rows):,} of " if found.next_cursor else ""
        failed = f"{found.failing_tasks:,} of {counted(found.tasks, 'task')}"
        self.list.border_title = f"{shown}{counted(found.causes, 'cause')} · {failed} · {period}"
        self.list.empty = "No task in this period. `p` tries another."
        if found.tasks:
            self.list.empty = "No failure was found in these tasks. Enter lists them."
        before, self._period_tasks = self.list.current, found.period_tasks
        self.list.set_rows(found.rows)
        if before and before != self.list.current:
            self.read("detail", self.load_detail)

    async def load_detail(self) -> None:
        if not (row := self.list.current):
            self.pane.show(lambda width: "")
            return
        task: TaskEvidence | None = None
        if self.connection.can_read_transcripts:
            request = EvidenceRequest(task_id=row.example_task_id)
            task = (await self.connection.ask(show_task_evidence, request)).task

        def draw(width: int) -> RenderableType:
            example = task_view(task, width, "Example") if task else [Text(NEEDS_REVIEWER, "dim")]
            if self.pane.size.height < _TALL:
                return Group(*example, "", cause_facts(row))
            return Group(plain(one_line(row.title, 300), "bold"), cause_facts(row), "", *example)

        self.pane.show(draw)

    async def action_tasks(self) -> None:
        if row := self.list.current:
            scope = self.scope | {"cause": [row.cause_id]}
            await self.console_app.drill(TasksView(row.title, scope, total=row.tasks))
        else:
            await self.action_all_tasks()

    async def action_all_tasks(self) -> None:
        await self.console_app.drill(TasksView("all tasks", self.scope))
