"""The queue beside the evidence: finding cases and looking at them."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from governance.features.cases.detail import CaseDetail, DetailRequest
from governance.features.cases.duplicates import GroupsRequest, TaskGroups
from governance.features.cases.operations import (
    TranscriptRequest,
    list_case_groups,
    list_cases,
    show_case,
    show_case_transcript,
)
from governance.features.cases.queue import CasesRequest
from governance.features.cases.schemas import Case, age, status_of
from governance.interfaces.console.columns import Column, cell
from governance.interfaces.console.dialogs import Choice, Form
from governance.interfaces.console.transcript import TranscriptScreen
from governance.interfaces.console.view import NEEDS_REVIEWER, View
from governance.interfaces.console.widgets import RowList
from governance.interfaces.rendering.cases import case_view, priority_of, status_style
from sidecar.text import one_line

_PAGE = 100
_STALE_SECONDS = 0.2
_DWELL_SECONDS = 0.3
_GROUPS_SHOWN = 5
_MOST_RELOADED = 1000
_EVERY_STATE = ["open", "joined", "monitoring", "closed"]


def _version(case: Case) -> tuple[object, ...]:
    return case.case_id, case.revision, case.tasks, case.is_blind


def _age(case: Case) -> Text:
    return cell(age(case.opened_at, datetime.now(UTC)), "dim")


def _status(case: Case) -> Text:
    status, style = status_of(case, datetime.now(UTC)), status_style(case, "cyan")
    if style == "cyan":
        status = f"@{case.assignee}" if case.assignee else "" if status == "new" else status
    return cell(status, style)


class QueueView(View):
    RELOAD_SECONDS = 5
    BINDINGS = [
        Binding("right,l", "turn(1)", "The case's next task"),
        Binding("left,h", "turn(-1)", "The case's previous task"),
        Binding("enter", "transcript", "Read the transcript"),
        Binding("space", "mark", "Mark, to act on several"),
        Binding("ctrl+a", "mark_all", "Mark every row loaded"),
        Binding("slash", "search", "Search the cases, or failing that all tasks"),
        Binding("f", "filter", "Filter: mine, second opinions, monitored, muted, closed"),
        Binding("b", "blind", "Blind review on or off"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list: RowList[Case] = RowList(lambda case: case.case_id, self._columns())
        self.detail: CaseDetail | None = None
        self.marked: dict[str, Case] = {}
        self.seen: dict[str, dict[str, None]] = {}
        """By case, the tasks whose transcripts were on screen, in order."""
        self.total = 0
        self.changes = 0
        """Incremented by each change that outdates a list request in flight."""
        self._filter, self._search = "Open", ""
        self._position = 0
        self._groups: dict[tuple[object, ...], TaskGroups] = {}
        self._next_page: str | None = None
        self._is_new_list = True
        self._may_search_tasks = False
        """Whether the search was just typed, and goes on to the tasks if no case matches."""

    def compose(self) -> ComposeResult:
        yield self.list
        yield self.pane

    def _filters(self) -> dict[str, dict[str, Any]]:
        return {
            "Open": {},
            "Claimed by me": {"assignee": self.connection.identity.name},
            "Second opinions": {"referred": True},
            "Monitored": {"state": ["monitoring"]},
            "Muted": {"state": ["closed"], "muted": True},
            "Closed": {"state": ["closed"]},
            "All": {"state": _EVERY_STATE},
        }

    def _request(self, **fields: Any) -> CasesRequest:
        chosen = self._filters()[self._filter]
        return CasesRequest(
            **chosen, **fields, search=self._search, blind=self.console_app.is_blind
        )

    def belongs(self, state: str) -> bool:
        return state in self._request().state

    async def load(self) -> None:
        changes, held = self.changes, [] if self._is_new_list else self.list.rows
        limit = min(max(len(held), _PAGE), _MOST_RELOADED)
        page = await self.connection.ask(list_cases, self._request(limit=limit))
        if changes != self.changes or (self.console_app.unsaved and not self._is_new_list):
            return
        if self._is_new_list and not page.rows and self._may_search_tasks:
            search, self._may_search_tasks = self._search, False
            self.start_over()
            await self.console_app.search_tasks(search, {})
            return
        self._may_search_tasks = False
        if self._is_new_list:
            self.list.set_rows([])
        rows, listed = page.rows, {case.case_id for case in page.rows}
        if len(held) > limit and page.next_cursor:
            rows += [case for case in held[limit:] if case.case_id not in listed]
        else:
            self._next_page = page.next_cursor
        current = self.list.current
        # What is being read stays, even once a colleague has closed it.
        is_gone = current is not None and current.case_id not in {case.case_id for case in rows}
        if current and is_gone:
            rows.insert(self.list.cursor, current)
        self.total, self._is_new_list = page.remaining, False
        self.set_rows(rows)
        if (now := self.list.current) and self.detail and self.detail.case.case_id == now.case_id:
            was = self.detail.case
            if is_gone or (now.revision, now.tasks) != (was.revision, was.tasks):
                self.read("detail", self.load_detail)

    async def _load_more(self) -> None:
        cursor = self._next_page
        if not cursor or len(self.list.rows) - self.list.cursor > _PAGE // 2:
            return
        page = await self.connection.ask(list_cases, self._request(limit=_PAGE, cursor=cursor))
        if cursor == self._next_page:
            self._next_page, held = page.next_cursor, {case.case_id for case in self.list.rows}
            self.set_rows([*self.list.rows, *(c for c in page.rows if c.case_id not in held)])

    def set_rows(self, rows: list[Case], select: str | None = None) -> None:
        is_whole = self._filter == "Open" and not self._search
        self.list.empty = "Nothing needs review." if is_whole else "No case matches. Esc clears."
        self.list.set_rows(rows, select=select)
        self.draw_title()

    def draw_title(self) -> None:
        parts = [f"{self._filter}: {self.total:,}"]
        parts += [f"/{one_line(self._search, 30)}"] if self._search else []
        parts += [f"{len(self.marked):,} marked"] if self.marked else []
        parts += ["M merges"] if len(self.marked) > 1 else []
        self.list.border_title = Text(" · ".join(parts))
        self.list.set_rows(self.list.rows)

    def _columns(self) -> list[Column[Case]]:
        return [
            Column("", lambda case: cell("●" * (case.case_id in self.marked), "bold cyan"), 1),
            Column("Pri", priority_of, 3),
            Column("Age", _age, 4, is_number=True, needs=72),
            Column("Tasks", lambda case: cell(f"{case.tasks:,}" * bool(case.tasks)), 7, True),
            Column("Problem", lambda case: cell(case.title, "dim" if case.is_blind else "")),
            Column("Agent", lambda case: cell(case.agent, "dim"), 14),
            Column("Status", _status, 12),
        ]

    def on_row_list_moved(self) -> None:
        self._position = 0
        self.set_timer(_STALE_SECONDS, self._fade_if_stale)
        self.read("more", self._load_more)

    def _fade_if_stale(self) -> None:
        """Dim the previous case's evidence until the new case's has loaded."""
        self.pane.set_class(bool(self.detail and not self.on_screen), "-stale")

    async def load_detail(self) -> None:
        """No evidence is fetched ahead, because each transcript fetched is on record as read."""
        if not (case := self.list.current):
            self.detail = None
            self._fade_if_stale()
            self.pane.show(lambda width: "")
            return
        if not self.connection.can_read_transcripts:
            self.pane.show(lambda width: Text(NEEDS_REVIEWER, "dim"))
            return
        blind, before = self.console_app.is_blind, self.detail
        request = DetailRequest(case_id=case.case_id, position=self._position, blind=blind)
        is_same = before and (before.case.case_id, before.position) == (
            case.case_id,
            self._position,
        )
        if is_same and before and before.task:
            request.task_id = before.task.task_id  # New tasks shift the positions.
        detail = await self.connection.ask(show_case, request)
        current = self.list.current
        wanted = current and current.case_id, self._position, self.console_app.is_blind
        if wanted != (case.case_id, request.position, blind):
            return
        if current and detail.case.revision < current.revision:
            return  # It was read before a decision, which has it read again.
        self.detail = detail
        self._fade_if_stale()
        if detail.task and detail.task.content == "kept":
            self.seen.setdefault(case.case_id, {})[detail.task.task_id] = None
        if detail.case != current:
            self.list.rows[self.list.cursor] = detail.case
            self.list.set_rows(self.list.rows)
        self._show(detail, keep_place=bool(is_same))
        if detail.task and detail.examples > 1:
            self.set_timer(_DWELL_SECONDS, partial(self._list_tasks, detail))
        self.call_after_refresh(self.read, "ahead", self._prefetch)

    def _show(self, detail: CaseDetail, *, keep_place: bool) -> None:
        groups = self._groups.get(_version(detail.case))
        self.pane.show(lambda width: case_view(detail, width, groups), keep_place=keep_place)

    def _list_tasks(self, detail: CaseDetail) -> None:
        """Folding reads many transcripts, so it waits until the cursor rests."""

        async def load() -> None:
            case, blind = detail.case, self.console_app.is_blind
            request = GroupsRequest(case_id=case.case_id, blind=blind, limit=_GROUPS_SHOWN)
            self._groups = {_version(case): await self.connection.ask(list_case_groups, request)}
            if shown := self.on_screen:
                self._show(shown, keep_place=True)

        if detail is self.on_screen and _version(detail.case) not in self._groups:
            self.read("groups", load)

    async def _prefetch(self) -> None:
        cursor, detail = self.list.cursor, self.on_screen
        places = [(case.case_id, 0) for case in self.list.rows[cursor + 1 : cursor + 2]]
        if detail and detail.task and detail.position + 1 < detail.examples:
            places.append((detail.case.case_id, detail.position + 1))
        for case_id, position in places:
            request = DetailRequest(case_id=case_id, position=position, ahead=True)
            await self.connection.ask(show_case, request)

    @property
    def on_screen(self) -> CaseDetail | None:
        """The detail, once it is that of the cursor's case."""
        case = self.list.current
        is_there = case and self.detail and self.detail.case.case_id == case.case_id
        return self.detail if is_there else None

    def action_turn(self, by: int) -> None:
        if (detail := self.on_screen) and detail.examples > 1:
            self._position = (self._position + by) % detail.examples
            self.read("detail", self.load_detail)

    def action_transcript(self) -> None:
        if (detail := self.on_screen) and detail.task:
            request = TranscriptRequest(
                case_id=detail.case.case_id,
                task_id=detail.task.task_id,
                blind=self.console_app.is_blind,
            )
            fetch = partial(self.connection.ask, show_case_transcript, request)
            *path, task = self.crumbs_to(request.task_id)
            self.app.push_screen(TranscriptScreen(fetch, [*path, detail.case.title, task]))

    def action_mark(self) -> None:
        if case := self.list.current:
            if not self.marked.pop(case.case_id, None):
                self.marked[case.case_id] = case
            self.draw_title()
            self.list.action_move(1)

    def action_mark_all(self) -> None:
        self.marked = {case.case_id: case for case in self.list.rows[:_MOST_RELOADED]}
        self.draw_title()

    def action_search(self) -> None:
        def search(answers: list[str] | None) -> None:
            if answers:
                self.start_over(search=answers[0][:400])
                self._may_search_tasks = bool(answers[0]) and not self.console_app.is_blind

        question = "Search by case, or by a task's text, tool, model or id"
        self.app.push_screen(Form(question, {"": self._search}), search)

    def action_filter(self) -> None:
        def choose(name: str | None) -> None:
            if name:
                self.start_over(name, self._search)

        names = list(self._filters())
        choice = Choice("Show", {name: name for name in names}, names.index(self._filter))
        self.app.push_screen(choice, choose)

    def action_blind(self) -> None:
        self.console_app.is_blind = not self.console_app.is_blind
        self.console_app.draw_tabs()
        self.start_over(search=self._search)

    def go_back(self) -> None:
        if self.has_class("-zoomed"):
            self.action_zoom()
        elif self.marked:
            self.marked = {}
            self.draw_title()
        elif self._search or self._filter != "Open":
            self.start_over(self._filter if self._search else "Open")

    def start_over(self, chosen: str | None = None, search: str = "") -> None:
        self._filter, self._search = chosen or self._filter, search
        self.changes += 1
        self._is_new_list, self._next_page, self.marked, self.detail = True, None, {}, None
        self.list.empty = "Loading…"
        self.list.set_rows([])
        self.action_reload()
