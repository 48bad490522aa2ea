"""What the verdicts so far say about the signals and the reviewers."""

from textual.app import ComposeResult
from textual.binding import Binding

from governance.features.cases.feedback import FeedbackRequest
from governance.features.cases.operations import (
    AuditSampleRequest,
    draw_audit_sample,
    show_feedback,
)
from governance.interfaces.console.view import View
from governance.interfaces.rendering.feedback import feedback_view


class VerdictsView(View, can_focus=True):
    TITLE, KEY = "Verdicts", "V"
    HINTS = ({"↑↓": "scroll", "s": "draw an audit sample"},)
    RELOAD_SECONDS = 60
    BINDINGS = [
        Binding("s", "sample", "Draw an audit sample now"),
        Binding("down,j", "scroll_pane(1)", "Down"),
        Binding("up,k", "scroll_pane(-1)", "Up"),
    ]

    def compose(self) -> ComposeResult:
        yield self.pane

    def activate(self) -> None:
        self.focus()
        super().activate()

    async def load(self) -> None:
        found = await self.connection.ask(show_feedback, FeedbackRequest())
        self.pane.show(lambda width: feedback_view(found), keep_place=True)

    def action_sample(self) -> None:
        async def draw() -> None:
            drawn = await self.connection.ask(draw_audit_sample, AuditSampleRequest())
            self.console_app.tell(f"The sample added {len(drawn.case_ids):,} to the queue.")

        self.write(draw)
