"""A case's tasks, with duplicates folded and counted."""

from functools import partial
from typing import TYPE_CHECKING

from rich.console import Group
from textual.app import ComposeResult
from textual.binding import Binding

from governance.features.cases.detail import CaseDetail, DetailRequest
from governance.features.cases.duplicates import MOST_READ, GroupsRequest, TaskGroup
from governance.features.cases.events import Verdict
from governance.features.cases.operations import (
    TranscriptRequest,
    list_case_groups,
    show_case,
    show_case_transcript,
)
from governance.features.cases.schemas import Case
from governance.interfaces.console.choices import CLASSES
from governance.interfaces.console.columns import Column, cell
from governance.interfaces.console.dialogs import Choice
from governance.interfaces.console.transcript import TranscriptScreen
from governance.interfaces.console.view import View
from governance.interfaces.console.widgets import RowList
from governance.interfaces.rendering.evidence import task_view
from sidecar.text import counted

if TYPE_CHECKING:
    from governance.interfaces.console.deciding import DecidingView


class CaseTasksView(View):
    """Its decisions go through the queue, whose undo takes them back."""

    TITLE = "A case's tasks"
    HINTS = ({"⏎": "transcript", "space": "mark", "x": "split off", "t": "label", "v": "cover"},)
    RELOAD_SECONDS = None
    BINDINGS = [
        Binding("enter", "transcript", "Read the transcript"),
        Binding("space", "mark", "Mark, to split off several"),
        Binding("x", "split", "Split these tasks off, into a case of their own"),
        Binding("t", "label", "Classify only the task on screen"),
        Binding("v", "cover", "False flag, which also covers tasks like this one"),
    ]

    def __init__(self, queue: "DecidingView", case: Case) -> None:
        super().__init__()
        self.crumb, self._queue, self._case = case.title, queue, case
        self._marked: set[str] = set()
        self._detail: CaseDetail | None = None
        columns: list[Column[TaskGroup]] = [
            Column("", lambda row: cell("●" * (row.task_id in self._marked), "bold cyan"), 1),
            Column("Tasks", lambda row: cell(f"{row.tasks:,}"), 5, is_number=True),
            Column("The agent says", lambda row: cell(row.reply or "(nothing)")),
            Column("Tool", lambda row: cell(row.tool, "cyan"), 18),
            Column("Status", lambda row: cell("covered" * row.is_covered, "green"), 7),
        ]
        self.list: RowList[TaskGroup] = RowList(lambda row: row.task_id, columns)

    def compose(self) -> ComposeResult:
        yield self.list
        yield self.pane

    async def load(self) -> None:
        blind = self.console_app.is_blind
        request = GroupsRequest(case_id=self._case.case_id, blind=blind, limit=MOST_READ)
        found = await self.connection.ask(list_case_groups, request)
        listed = sum(row.tasks for row in found.rows)
        others = f" · {found.others:,} not listed" if found.others else ""
        self.list.border_title = f"{counted(listed, 'task')}, {len(found.rows):,} distinct{others}"
        self.list.empty = "None of its tasks has a transcript."
        self.list.set_rows(found.rows)

    async def load_detail(self) -> None:
        if not (row := self.list.current):
            return
        case_id, blind = self._case.case_id, self.console_app.is_blind
        request = DetailRequest(case_id=case_id, task_id=row.task_id, blind=blind)
        self._detail = await self.connection.ask(show_case, request)
        if task := self._detail.task:
            place = f"The newest of {row.tasks:,}" if row.tasks > 1 else ""
            self.pane.show(lambda width: Group(*task_view(task, width, place)))
            self._queue.seen.setdefault(case_id, {})[task.task_id] = None

    def _shown(self) -> tuple[Case, str] | None:
        """The case and the task whose evidence is on screen. None is decided unseen."""
        row, detail = self.list.current, self._detail
        if row and detail and detail.task and detail.task.task_id == row.task_id:
            return detail.case, row.task_id
        self.console_app.tell("Nothing was done: this task's evidence isn't on screen yet.")
        return None

    def action_transcript(self) -> None:
        if row := self.list.current:
            request = TranscriptRequest(
                case_id=self._case.case_id, task_id=row.task_id, blind=self.console_app.is_blind
            )
            fetch = partial(self.connection.ask, show_case_transcript, request)
            self.app.push_screen(TranscriptScreen(fetch, self.crumbs_to(row.task_id)))

    def action_mark(self) -> None:
        if row := self.list.current:
            self._marked ^= {row.task_id}
            self.list.set_rows(self.list.rows)
            self.list.action_move(1)

    def action_split(self) -> None:
        if shown := self._shown():
            case, task_id = shown
            self._queue.send(
                [case], "split", sorted(self._marked) or [task_id], with_duplicates=True
            )
            self.console_app.leave_view()

    def action_label(self) -> None:
        if shown := self._shown():
            self.app.push_screen(
                Choice("This task alone is", CLASSES), partial(self._label, *shown)
            )

    def action_cover(self) -> None:
        if shown := self._shown():
            self._label(*shown, "false_flag", cover=True)

    def _label(
        self, case: Case, task_id: str, verdict: Verdict | None, cover: bool = False
    ) -> None:
        def saved(outcome: str) -> None:
            self.list.border_subtitle = outcome
            if self.is_attached:
                self.action_reload()

        if verdict:
            self._queue.send([case], "label", [task_id], then=saved, verdict=verdict, cover=cover)
            self.list.action_move(1)
