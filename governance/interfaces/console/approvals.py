"""Calls that the guard holds for a person."""

from datetime import UTC, datetime
from typing import Literal, get_args

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from governance.features.alerts.wording import length
from governance.features.approvals import operations
from governance.features.approvals.operations import ApprovalRow
from governance.features.approvals.state import OPEN, State
from governance.features.cases.schemas import age
from governance.interfaces.console.columns import Column, cell
from governance.interfaces.console.dialogs import Choice
from governance.interfaces.console.view import View
from governance.interfaces.console.widgets import RowList
from governance.interfaces.rendering.approvals import call_or_scope
from governance.interfaces.rendering.layout import grid
from governance.interfaces.rendering.output import plain

_STYLES = {"waiting": "bold yellow", "approved": "green"}
_DONE = {"approve": "Approved, once.", "deny": "Denied.", "withdraw": "Withdrawn."}


_COLUMNS: list[Column[ApprovalRow]] = [
    Column("State", lambda row: cell(row.state, _STYLES.get(row.state, "dim")), 9),
    Column("Age", lambda row: cell(age(row.opened_at, datetime.now(UTC)), "dim"), 4, True),
    Column("Agent", lambda row: cell(row.agent), 14),
    Column("Call", lambda row: cell(call_or_scope(row))),
]


def _detail(row: ApprovalRow) -> RenderableType:
    facts = {
        "Agent": row.agent,
        "Rule": ", ".join(row.rules),
        "State": row.state + (f", decided by {row.decided_by}" if row.decided_by else ""),
    }
    if row.state in OPEN:
        left = max((row.expires_at - datetime.now(UTC)).total_seconds(), 0)
        facts["Expires"] = f"in {left:.0f} s" if left < 120 else f"in {length(left)}"
    shown = grid((name, plain(text)) for name, text in facts.items())
    return Group(shown, "", plain(call_or_scope(row, indent=2)))


class ApprovalsView(View):
    TITLE, KEY = "Approvals", "A"
    RELOAD_SECONDS = 1
    HINTS = ({"a": "approve once", "d": "deny or withdraw"},)
    BINDINGS = [
        Binding("a", "approve", "Approve this call, once"),
        Binding("d", "deny", "Deny the call, or withdraw the approval"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list: RowList[ApprovalRow] = RowList(lambda row: row.approval_id, _COLUMNS)

    def compose(self) -> ComposeResult:
        yield self.list
        yield Vertical(self.pane, classes="detail")

    async def load(self) -> None:
        request = operations.ApprovalsRequest(state=list(get_args(State)), limit=200)
        rows = (await self.connection.ask(operations.list_approvals, request)).rows
        self.list.border_title = f"{sum(row.state == 'waiting' for row in rows):,} waiting"
        self.list.empty = "No call has been held. A policy's rule with `action: hold` does that."
        self.list.set_rows(rows)
        await self.load_detail()

    async def load_detail(self) -> None:
        if row := self.list.current:
            self.pane.show(lambda width: _detail(row), keep_place=True)

    def action_approve(self) -> None:
        """It asks first, since a call that has run can't be undone."""
        if (row := self.list.current) and row.state != "waiting":
            self.console_app.tell(f"Only a waiting call can be approved. This is {row.state}.")
        elif row:
            question = Choice(f"Let {row.tool} run?", {True: "Approve", False: "Not yet"}, first=1)
            self.app.push_screen(question, lambda yes: self._send(row, "approve") if yes else None)

    def action_deny(self) -> None:
        if row := self.list.current:
            self._send(row, "deny")

    def _send(self, row: ApprovalRow, action: Literal["approve", "deny"]) -> None:
        async def write() -> None:
            request = operations.DecideRequest(approval_id=row.approval_id, action=action)
            try:
                await self.connection.ask(operations.decide_approval, request)
                others = (each for each in self.list.rows if each.approval_id != row.approval_id)
                following = next((each for each in others if each.state == "waiting"), row)
                self.list.set_rows(self.list.rows, select=following.approval_id)
                self.console_app.tell(_DONE[action if row.state == "waiting" else "withdraw"])
            finally:
                self.action_reload()

        self.write(write)
