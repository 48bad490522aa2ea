"""Reproducing a case or testing its fix: the setup, the cost, and the run."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import ProgressBar, Static

from governance.features.cases.detail import CaseDetail
from governance.features.cases.schemas import Case, check_replayable, gate_outcome, recurrence
from governance.features.cases.settings import CaseSettings
from governance.interfaces.console.connection import in_thread
from governance.interfaces.console.dialogs import Choice, Form, hints
from governance.interfaces.console.view import FAULTS, View, message_of
from governance.interfaces.rendering.output import plain
from sidecar.errors import InputError

if TYPE_CHECKING:
    from offline_eval.analysis.schemas import GateResult
    from offline_eval.experiment import OnProgress, Progress

_SHARED = ("Endpoint", "Key variable", "Price in/out", "Tasks", "Repeats", "Tool stub")
_FIXES = ("Add to prompt", "Or prompt file", "Or new model", "Or gate folder")


class ProgressDialog(ModalScreen[None]):
    BINDINGS = [Binding("escape", "stop", "Stop")]

    def __init__(self, title: str) -> None:
        super().__init__()
        self.stopped = threading.Event()
        self.bar = ProgressBar(show_eta=True)
        self._title = title

    def compose(self) -> ComposeResult:
        keys = Static(hints({"esc": "stop"}), classes="keys")
        yield Vertical(Static(plain(self._title, "bold")), self.bar, keys, classes="dialog")

    def action_stop(self) -> None:
        self.stopped.set()


async def replay(
    view: View, detail: CaseDetail, typed: dict[str, str], *, with_fix: bool
) -> Case | None:
    """`typed` keeps the answers for next time. After a fault the form comes back with them."""
    check_replayable(detail.case, with_fix=with_fix)
    defaults = CaseSettings.load()
    fields = dict.fromkeys(_FIXES if with_fix else (), "") | {
        "Endpoint": defaults.endpoint or "",
        "Model": detail.model or "",
        "Key variable": defaults.api_key_env or "",
        "Price in/out": "",
        "Tasks": "30",
        "Repeats": "3",
        "Tool stub": defaults.stub or "",
    }
    fields |= typed
    title = "Test a fix on this case's tasks" if with_fix else "Replay this case's tasks"
    question = title
    while answers := await view.app.push_screen_wait(Form(question, fields)):
        fields = dict(zip(fields, answers, strict=True))
        typed |= {name: fields[name] for name in _SHARED}
        try:
            done = await _run_replay(view, detail.case, fields, with_fix=with_fix)
        except FAULTS as error:
            question = f"{title}\n{message_of(error)[:400]}"
            continue
        if not done:
            return None
        case, result = done
        if result and case.gate:
            reason = "" if result.verdict == "pass" else f" {result.reasons[0].sentence}"
            message = f"Gate: {gate_outcome(case.gate)}.{reason}"
            view.console_app.tell(message, is_error=result.verdict == "fail")
        elif case.reproduction:
            view.console_app.tell(f"It {recurrence(case.reproduction)}.")
        return case
    return None


async def _run_replay(
    view: View, case: Case, fields: dict[str, str], *, with_fix: bool
) -> "tuple[Case, GateResult | None] | None":
    connection, app = view.connection, view.app
    if with_fix and sum(bool(fields[name]) for name in _FIXES) != 1:
        raise InputError("Fill in one of the first four fields.")
    if not all(fields[name].isdecimal() and int(fields[name]) for name in ("Tasks", "Repeats")):
        raise InputError("Tasks and repeats are whole numbers from 1.")
    # The first import takes a second, which would freeze the screen.
    await in_thread(lambda: import_module("governance.interfaces.workflows.case_replays"))
    from governance.interfaces.workflows import case_replays as replays

    if folder := fields.get("Or gate folder"):
        return await in_thread(lambda: replays.attach_gate(connection, case, Path(folder)))
    prompt_file = fields.get("Or prompt file")
    setup = replays.Setup(
        model=fields["Model"],
        endpoint=fields["Endpoint"],
        api_key_env=fields["Key variable"],
        price=fields["Price in/out"],
        tasks=int(fields["Tasks"]),
        repeats=int(fields["Repeats"]),
        fixed_model=fields.get("Or new model"),
        added_prompt=fields.get("Add to prompt"),
        fixed_prompt=Path(prompt_file) if prompt_file else None,
        stub=fields["Tool stub"],
    )
    plan = await in_thread(lambda: replays.plan(connection, connection.settings, case, setup))
    options = {True: "Run it", False: "Only keep the spec"}
    if not await app.push_screen_wait(Choice(f"{plan.cost}\nWrote {plan.spec_path}", options)):
        return None
    async with showing_progress(view, f"Running {plan.spec_path.stem}") as show:
        await in_thread(lambda: replays.run(plan, show))
        return await in_thread(lambda: replays.attach(connection, case, plan))


@asynccontextmanager
async def showing_progress(view: View, title: str) -> "AsyncIterator[OnProgress]":
    """Yields a callback for a run on another thread. It ends the run when Escape is pressed."""
    from offline_eval.models import StopRunError

    working = ProgressDialog(title)

    def show(progress: "Progress") -> None:
        if working.stopped.is_set():
            raise StopRunError("You stopped it.")
        working.call_later(working.bar.update, total=progress.total, progress=progress.done)

    await view.app.push_screen(working)
    try:
        yield show
    finally:
        if working.is_active:
            await view.app.pop_screen()
