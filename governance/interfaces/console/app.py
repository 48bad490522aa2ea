"""The application around the views: tabs, status, help and the palette."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from rich.color import parse_rgb_hex
from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Static

from governance.core.store import StoreError
from governance.features.approvals.operations import ApprovalsRequest, list_approvals
from governance.features.tasks.search import MAX_SEARCH_LENGTH
from governance.interfaces.console.approvals import ApprovalsView
from governance.interfaces.console.connection import Connection, in_thread
from governance.interfaces.console.dialogs import (
    Form,
    Help,
    bindings_of,
    breadcrumb,
    hints,
    key_names,
)
from governance.interfaces.console.tabs import VIEWS
from governance.interfaces.console.tasks import TasksView
from governance.interfaces.console.view import FAULTS, View, message_of
from governance.interfaces.console.widgets import RowList
from sidecar.text import one_line

HEARTBEAT_SECONDS = 2
_SAVE_PATIENCE_SECONDS = 10


def _colours(background: str, foreground: str, red_to_cyan: str) -> TerminalTheme:
    """What Rich's colour names mean. Textual's own yellow can't be read on a light screen."""
    named = [parse_rgb_hex(each) for each in ("000000", *red_to_cyan.split(), "ffffff")]
    return TerminalTheme(parse_rgb_hex(background), parse_rgb_hex(foreground), list(named))


_ON_DARK = _colours("121212", "e0e0e0", "ff7070 73d085 f0bc5e 6ca8f0 d98ae0 62cbd8")
_ON_LIGHT = _colours("e0e0e0", "1f1f1f", "b01818 176b28 7d4e00 1f55b0 8a2a96 05647a")


class MainScreen(Screen[None]):
    """Its keys are off while a dialog is open."""

    BINDINGS = [
        Binding("tab", "app.turn(1)", "Next view"),
        Binding("shift+tab", "app.turn(-1)", "Previous view"),
        *(
            Binding(view.KEY, f"app.show({n})", f"Go to {view.TITLE}")
            for n, view in enumerate(VIEWS)
        ),
        # With priority, a second press isn't sent to the view that the first one removes.
        Binding(
            "escape", "app.go_back", "Go back, or clear the zoom, marks or search", priority=True
        ),
        Binding("slash", "app.search(False)", "Search these tasks: text, tool, model or id"),
        Binding("S", "app.search(True)", "Search all tasks"),
        Binding("colon,ctrl+p", "app.command_palette", "Command palette"),
        Binding("T", "app.toggle_dark", "Light or dark"),
        Binding("question_mark", "app.help", "Help"),
        Binding("q", "app.quit", "Quit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.top_line, self.footer = Static(id="tabs"), Static(id="hints")

    def compose(self) -> ComposeResult:
        yield self.top_line
        yield Container(id="views")
        yield self.footer

    async def on_mount(self) -> None:
        await self.app.run_action("show(0)")


class ConsoleApp(App[None]):
    TITLE = "Agent Sidecar"
    CSS_PATH = "console.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]
    ALLOW_SELECT = False

    def __init__(self, connection: Connection, *, blind: bool = False, light: bool = False) -> None:
        super().__init__()
        self.connection, self.is_blind, self.is_lost = connection, blind, False
        self.unsaved = 0
        self.calls_wait = False
        self.theme = "textual-light" if light else "textual-dark"
        self.ansi_theme_dark, self.ansi_theme_light = _ON_DARK, _ON_LIGHT
        self.animation_level = "none"
        self._frame = MainScreen()
        self._paths: dict[int, list[View]] = {}
        """For each tab, its own view and those drilled into from it."""
        self._shown = 0
        self._last_fault = ""

    @property
    def path(self) -> list[View]:
        return self._paths.get(self._shown, [])

    @property
    def view(self) -> View:
        return self.path[-1]

    def get_default_screen(self) -> Screen[Any]:
        return self._frame

    def on_mount(self) -> None:
        self.run_worker(self._watch_connection())

    def on_resize(self, event: events.Resize) -> None:
        if self._paths:
            self.call_after_refresh(self.draw_tabs)
            self.call_after_refresh(self._draw_hints)

    async def action_show(self, number: int) -> None:
        """A view is made when it is first wanted. A tab's key, pressed on it, leads to its top."""
        while number == self._shown and len(self.path) > 1:
            self.path.pop().remove()
        self._shown = number
        if self.path:
            self._activate()
        else:
            await self.drill(VIEWS[number]())

    async def drill(self, view: View) -> None:
        self._paths.setdefault(self._shown, []).append(view)
        view.display = False  # Or it would share the screen with the last view until it is ready.
        await self._frame.query_one("#views").mount(view)
        self._activate()

    def action_go_back(self) -> None:
        self.view.go_back()

    def leave_view(self) -> None:
        if len(self.path) > 1:
            left = self.path.pop()
            self._activate()
            left.remove()

    def _activate(self) -> None:
        for each in self._frame.query(View):
            each.display = each is self.view
        self._frame.set_focus(None)
        self._draw_hints()
        self.draw_tabs()
        self.view.activate()

    def _draw_hints(self) -> None:
        *lines, last = self.view.hints(self.size.width)
        always = ({"esc": "back"} if len(self.path) > 1 else {"tab": "views"}) | {"?": "help"}
        keys = list(last.items())
        while keys and hints(dict(keys) | always).cell_len > self.size.width - 2:
            keys.pop()
        self._frame.footer.update(Text("\n").join(map(hints, [*lines, dict(keys) | always])))

    def action_search(self, everywhere: bool) -> None:
        """A search from a search's results replaces it."""
        scope = {} if everywhere else self.view.scope

        async def search(answers: list[str] | None) -> None:
            if answers and answers[0]:
                await self.search_tasks(answers[0], scope)

        which = "these" if any(scope.get(name) for name in scope if name != "search") else "all"
        question = f"Search {which} tasks for a phrase, or tool:NAME, model:NAME, id:ID"
        self.push_screen(Form(question, {"": self.view.scope.get("search", "")}), search)

    async def search_tasks(self, text: str, scope: dict[str, Any]) -> None:
        if self.view.scope.get("search"):
            self.path.pop().remove()
        await self.drill(TasksView(f"/{text}", scope | {"search": text[:MAX_SEARCH_LENGTH]}))

    async def action_turn(self, by: int) -> None:
        await self.action_show((self._shown + by) % len(VIEWS))

    def draw_tabs(self) -> None:
        """The top line: the tabs, or the breadcrumb once a view was drilled into."""
        who, width = self.connection.identity, self.size.width
        can_write = self.connection.can_read_transcripts and not who.read_only
        facts = [
            "blind" if self.is_blind else "",
            "" if can_write else "read-only",
            one_line(who.name, 24) if width > 100 else "",
            "serving the store" if self.connection.is_serving and width > 120 else "",
        ]
        status = Text(" · ".join(filter(None, facts)) + " ", "dim")
        if self.is_lost and self.connection.is_changing_owner:
            status = Text(" Handing over the store… ", "bold black on yellow")
        elif self.is_lost:
            status = Text(" No connection. Retrying… ", "bold white on red")
        room, crumbs = width - status.cell_len, [view.crumb for view in self.path]
        line = breadcrumb(crumbs, room) if len(crumbs) > 1 else self._tabs()
        line.truncate(room, pad=True)
        self._frame.top_line.update(line.append_text(status))

    def _tabs(self) -> Text:
        line = Text(no_wrap=True, overflow="crop")
        for number, view in enumerate(VIEWS):
            tab = Text(f" {view.TITLE} ", "bold reverse" if number == self._shown else "")
            tab.stylize("underline", 1, 2)
            if view is ApprovalsView and self.calls_wait:
                tab.append("● ", "bold yellow")
            line.append_text(tab)
        return line

    def tell(self, message: str, *, is_error: bool = False) -> None:
        self.clear_notifications()
        self.notify(
            one_line(message, 500),
            severity="error" if is_error else "information",
            timeout=10 if is_error else 4,
            markup=False,
        )

    def report(self, error: Exception, *, is_write: bool) -> None:
        """A repeated read error is shown once. A lost connection has its own indicator."""
        message = message_of(error)
        if is_write:
            self.tell(f"Not saved: {message}", is_error=True)
        elif message != self._last_fault and not (self.is_lost and isinstance(error, StoreError)):
            self._last_fault = message
            self.tell(message, is_error=True)

    async def _watch_connection(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            was_lost, self.is_lost = self.is_lost, not await in_thread(self.connection.is_up)
            self.draw_tabs()
            if was_lost and not self.is_lost:
                self._last_fault = ""
                self.tell("Connected again.")
                self.view.action_reload()
                self.view.read("detail", self.view.load_detail)
            if not self.is_lost:
                await self._look_for_held_calls()

    async def _look_for_held_calls(self) -> None:
        """A held call is denied within minutes, so it must show from every view."""
        with suppress(*FAULTS):
            held = await self.connection.ask(
                list_approvals, ApprovalsRequest(state=["waiting"], limit=1)
            )
            if bool(held.rows) != self.calls_wait:
                self.calls_wait = bool(held.rows)
                self.draw_tabs()

    async def action_quit(self) -> None:
        async def after_saving() -> None:
            for _ in range(_SAVE_PATIENCE_SECONDS * 20):
                if not self.unsaved:
                    break
                await asyncio.sleep(0.05)
            unsure = "The server didn't confirm your last decisions." if self.unsaved else None
            self.exit(message=unsure)

        self.run_worker(after_saving())

    def action_help(self) -> None:
        sections = {
            self.view.TITLE: bindings_of(type(self.view), View),
            "Moving": bindings_of(RowList, RowList),
            "Everywhere": bindings_of(MainScreen, MainScreen),
        }
        self.push_screen(Help(sections))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if screen is not self._frame:
            return
        for owner, base in ((self.view, View), (screen, MainScreen)):
            for binding in bindings_of(type(owner), base):
                run = partial(self.run_action, binding.action, owner)
                yield SystemCommand(binding.description, key_names(binding), run)
