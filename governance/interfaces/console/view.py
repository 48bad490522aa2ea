"""What every view shares. To add one, subclass View in a file of its own and list it in tabs.py."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, ClassVar, cast

from pydantic import ValidationError
from textual.binding import Binding
from textual.containers import Container

from governance.core.store import StoreError
from governance.features.cases.queries import SHORT_ID
from governance.interfaces.console.connection import Connection
from governance.interfaces.console.widgets import Pane, RowList
from sidecar.errors import InputError, describe_invalid

if TYPE_CHECKING:
    from governance.interfaces.console.app import ConsoleApp

FAULTS = (InputError, StoreError, ValidationError)
NEEDS_REVIEWER = "The evidence needs the reviewer role."
Work = Callable[[], Awaitable[object]]


def message_of(error: Exception) -> str:
    return describe_invalid(error) if isinstance(error, ValidationError) else str(error)


class View(Container):
    """Its bindings also make its help and its entries in the palette."""

    TITLE: ClassVar[str]
    KEY: ClassVar[str]
    """The capital letter that goes to it, if it has a tab."""
    HINTS: ClassVar[tuple[dict[str, str], ...]] = ()
    """The footer's lines: keys, and a word for each. The last keys give way where it is narrow."""
    RELOAD_SECONDS: ClassVar[float | None] = 10
    """None for a view that is loaded once, and again only on request."""

    BINDINGS = [
        Binding("J,ctrl+d", "scroll_pane(1)", "Scroll the detail down"),
        Binding("K,ctrl+u", "scroll_pane(-1)", "Scroll the detail up"),
        Binding("z", "zoom", "Give the detail the whole screen"),
        Binding("r", "reload", "Reload"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.pane = Pane()
        self.crumb = self.TITLE
        """Its name in the breadcrumb."""
        self._was_shown = False
        self._waiting: dict[str, Work | None] = {}
        self._writing = asyncio.Lock()

    @property
    def console_app(self) -> "ConsoleApp":
        return cast("ConsoleApp", self.app)

    @property
    def connection(self) -> Connection:
        return self.console_app.connection

    @property
    def scope(self) -> dict[str, Any]:
        """The tasks that a search from here covers, as the fields of a `TasksRequest`."""
        return {}

    def hints(self, width: int) -> list[dict[str, str]]:
        return list(self.HINTS)

    def crumbs_to(self, task_id: str) -> list[str]:
        return [*(view.crumb for view in self.console_app.path), task_id[:SHORT_ID]]

    async def load(self) -> None:
        """Fetch the view's rows. It is called when the view is shown, and now and then."""

    async def load_detail(self) -> None:
        """Fetch what belongs to the row under the cursor."""

    def on_mount(self) -> None:
        if self.RELOAD_SECONDS:
            self.set_interval(self.RELOAD_SECONDS, self._reload_if_seen)

    def on_row_list_moved(self) -> None:
        self.read("detail", self.load_detail)

    def activate(self) -> None:
        for rows in self.query(RowList):
            self.screen.set_focus(rows)  # At once, since the next key may be waiting.
        if self.RELOAD_SECONDS or not self._was_shown:
            self.action_reload()
        self._was_shown = True

    def go_back(self) -> None:
        if self.has_class("-zoomed"):
            self.action_zoom()
        else:
            self.console_app.leave_view()

    def action_reload(self) -> None:
        self.read("rows", self.load)

    def action_scroll_pane(self, direction: int) -> None:
        self.pane.scroll_relative(y=direction * max(self.pane.size.height // 2, 1), animate=False)

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")

    def read(self, name: str, work: Work) -> None:
        """Run one read per name at a time. Of those that wait, only the latest runs next."""

        async def run() -> None:
            while following := self._waiting[name]:
                self._waiting[name] = None
                await self._guarded(following, is_write=False)
            del self._waiting[name]

        is_running = name in self._waiting
        self._waiting[name] = work
        if not is_running:
            self.run_worker(run())

    def write(self, work: Work) -> None:
        """Writes run in the order of their keys, while the reviewer goes on."""

        async def run() -> None:
            try:
                async with self._writing:
                    await self._guarded(work, is_write=True)
            finally:
                self.console_app.unsaved -= 1

        self.console_app.unsaved += 1
        self.run_worker(run())

    async def _guarded(self, work: Work, *, is_write: bool) -> None:
        try:
            await work()
        except FAULTS as error:
            self.console_app.report(error, is_write=is_write)

    def _reload_if_seen(self) -> None:
        if self.display and self.screen.is_active and not self.console_app.is_lost:
            self.action_reload()
