"""Investigating an alert or a case: what differs and the cost, the search, and the answer."""

from importlib import import_module

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.widgets import Static

from governance.features.cases.schemas import Case
from governance.features.cases.settings import CaseSettings
from governance.interfaces.console.connection import in_thread
from governance.interfaces.console.dialogs import Dialog, Form, hints
from governance.interfaces.console.replay import showing_progress
from governance.interfaces.console.view import View
from governance.interfaces.rendering.investigation import evidence_view, result_view
from sidecar.errors import InputError


class InvestigationDialog(Dialog[bool]):
    BINDINGS = [Binding("enter", "dismiss(True)", "Go on")]

    def __init__(self, body: RenderableType, keys: dict[str, str]) -> None:
        super().__init__()
        self._body, self._keys = body, keys

    def compose(self) -> ComposeResult:
        keys = Static(hints(self._keys | {"↑↓": "scroll", "esc": "close"}), classes="keys")
        yield Vertical(VerticalScroll(Static(self._body)), keys, classes="dialog investigation")


async def investigate(view: View, name: str) -> Case | None:
    """`name` is an alert's id or a case's. Returns the case, if anything was recorded on it."""
    app, connection = view.console_app, view.connection
    if app.is_blind:
        raise InputError("An investigation shows the model and the signals. Leave blind review.")
    # The first import takes a second, which would freeze the screen.
    await in_thread(lambda: import_module("governance.interfaces.workflows.investigation"))
    from governance.interfaces.workflows import investigation

    options, defaults = investigation.Options(), CaseSettings.load()
    inquiry = await in_thread(lambda: investigation.compare(connection, name, options))
    if not inquiry.evidence:
        await app.push_screen_wait(InvestigationDialog(result_view(inquiry.report), {}))
        return None
    keys = {"enter": "find the cause, and gate a fix"}
    if not await app.push_screen_wait(
        InvestigationDialog(evidence_view(inquiry.comparison, inquiry.report), keys)
    ):
        return None
    if not defaults.endpoint:
        fields = {"Endpoint": "", "Model": "", "Key variable": defaults.api_key_env or ""}
        question = "Where to replay. An empty model is the tasks' own."
        if not (answers := await app.push_screen_wait(Form(question, fields))):
            return None
        options = investigation.Options(
            endpoint=answers[0], model=answers[1], api_key_env=answers[2]
        )
    async with showing_progress(view, "Finding the cause") as show:
        await in_thread(lambda: investigation.search(inquiry, options, connection.settings, show))
    try:
        return await in_thread(lambda: investigation.record(connection, inquiry))
    finally:
        await app.push_screen(InvestigationDialog(result_view(inquiry.report), {}))
