"""The tasks of a cause, a rate or a search, each beside its evidence."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from governance.features.cases.operations import (
    EvidenceRequest,
    show_task_evidence,
    show_task_transcript,
)
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import age
from governance.features.cases.task_verdicts import TaskVerdictsRequest, list_task_verdicts
from governance.features.tasks.operations import TaskRequest, TasksRequest, list_tasks
from governance.features.tasks.search import Search
from governance.interfaces.console.columns import Column, cell
from governance.interfaces.console.transcript import TranscriptScreen
from governance.interfaces.console.view import NEEDS_REVIEWER, View
from governance.interfaces.console.widgets import RowList
from governance.interfaces.rendering.evidence import comment_lines, task_view
from governance.interfaces.rendering.output import verdict
from governance.interfaces.rendering.verdicts import verdict_lines
from sidecar.causes import label_title
from sidecar.events import TaskRecord
from sidecar.text import counted

_PAGE = 100


def _age(task: TaskRecord) -> Text:
    return cell(age(task.stopped_at, datetime.now(UTC)) if task.dated else "", "dim")


def _cause(task: TaskRecord) -> Text:
    return cell(task.cause_id and label_title(task.cause_kind, task.cause_detail, task.cause_tool))


_COLUMNS: list[Column[TaskRecord]] = [
    Column("Task", lambda task: cell(task.task_id[:SHORT_ID], "dim"), SHORT_ID),
    Column("Age", _age, 5, is_number=True),
    Column("Ending", lambda task: verdict(task.ending), 10),
    Column("Flag", lambda task: cell("●" * task.review_triggered, "yellow"), 4),
    Column("Agent", lambda task: cell(task.agent), 12),
]
_OF_ONE_CAUSE: list[Column[TaskRecord]] = [
    Column("Release", lambda task: cell(task.release, "dim"), 12),
    Column("Model", lambda task: cell(task.model, "dim")),
]
_OF_ANY_CAUSE: list[Column[TaskRecord]] = [
    Column("Model", lambda task: cell(task.model, "dim"), 14, needs=76),
    Column("Cause", _cause),
]


class TasksView(View):
    TITLE = "Tasks"
    HINTS = ({"⏎": "transcript", "/": "search these", "J K": "scroll", "z": "zoom"},)
    RELOAD_SECONDS = None
    BINDINGS = [Binding("enter", "transcript", "Read the transcript")]

    def __init__(self, name: str, scope: dict[str, Any], total: int | None = None) -> None:
        super().__init__()
        self.crumb, self._scope, self._total = name, scope, total
        columns = _COLUMNS + (_OF_ONE_CAUSE if scope.get("cause") else _OF_ANY_CAUSE)
        self.list: RowList[TaskRecord] = RowList(lambda task: task.task_id, columns)
        self._search: str = scope.get("search", "")
        self._next_page: str | None = None

    @property
    def scope(self) -> dict[str, Any]:
        return self._scope

    def compose(self) -> ComposeResult:
        yield self.list
        yield self.pane

    async def load(self) -> None:
        await self._load_page([], None)

    async def _load_more(self) -> None:
        if self._next_page and len(self.list.rows) - self.list.cursor <= _PAGE // 2:
            await self._load_page(self.list.rows, self._next_page)

    async def _load_page(self, held: list[TaskRecord], cursor: str | None) -> None:
        request = TasksRequest(**self._scope, limit=_PAGE, cursor=cursor)
        page = await self.connection.ask(list_tasks, request)
        rows, self._next_page = [*held, *page.rows], page.next_cursor
        parts = [counted(len(rows), "task"), "newest first"]
        if page.next_cursor:
            parts[0] = counted(self._total, "task") if self._total else f"Over {parts[0]}"
        if self._search and not self.connection.can_read_transcripts:
            parts[1] = "a viewer doesn't search their text"
        self.list.border_title = " · ".join(parts)
        self.list.empty = "No task matches. Esc goes back."
        self.list.set_rows(rows)

    def on_row_list_moved(self) -> None:
        self.read("more", self._load_more)

    async def load_detail(self) -> None:
        if not (row := self.list.current):
            self.pane.show(lambda width: "")
        elif not self.connection.can_read_transcripts:
            self.pane.show(lambda width: Text(NEEDS_REVIEWER, "dim"))
        else:
            request = EvidenceRequest(task_id=row.task_id, search=self._search)
            found = await self.connection.ask(show_task_evidence, request)
            of_task = TaskVerdictsRequest(task_id=row.task_id)
            decided = (await self.connection.ask(list_task_verdicts, of_task)).rows
            verdicts = [verdict_lines(decided)] if decided else []
            self.pane.show(
                lambda width: Group(
                    *verdicts, *comment_lines(found.comments, width), *task_view(found.task, width)
                )
            )

    def action_transcript(self) -> None:
        if row := self.list.current:
            request = TaskRequest(task_id=row.task_id)
            fetch = partial(self.connection.ask, show_task_transcript, request)
            sought = Search.parse(self._search).phrase
            self.app.push_screen(TranscriptScreen(fetch, self.crumbs_to(row.task_id), sought))
