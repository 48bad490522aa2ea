"""Incidents, with their charts and what can be done about them."""

from datetime import UTC, datetime
from functools import partial
from typing import Any, get_args

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from governance.features.alerts import operations
from governance.features.alerts.incidents import State
from governance.features.alerts.schemas import Incident
from governance.features.alerts.wording import movement, scope
from governance.features.cases.schemas import age, parse_until
from governance.interfaces.console.columns import Column, cell
from governance.interfaces.console.dialogs import Form
from governance.interfaces.console.investigation import investigate
from governance.interfaces.console.queue import QueueView
from governance.interfaces.console.view import View
from governance.interfaces.console.widgets import ChartWidget, RowList, Series, time_ticks
from governance.interfaces.rendering.cases import rate_text
from governance.interfaces.rendering.layout import grid
from governance.interfaces.rendering.output import plain

_STYLES = {"open": "bold red", "acknowledged": "yellow"}


_COLUMNS: list[Column[Incident]] = [
    Column("State", lambda row: cell(row.state, _STYLES.get(row.state, "dim")), 12),
    Column("Level", lambda row: cell(row.severity, "bold" if row.severity == "page" else "dim"), 6),
    Column("Age", lambda row: cell(age(row.opened_at, datetime.now(UTC)), "dim"), 4, True),
    Column("What changed", lambda row: cell(row.sentence)),
]


def _incident_view(incident: Incident) -> RenderableType:
    history = (
        f"{entry.time:%m-%d %H:%M} {entry.action} by {entry.actor}"
        + (f": {entry.reason}" if entry.reason else "")
        for entry in incident.history
    )
    facts = {
        "Before": incident.before and rate_text(incident.before),
        "After": incident.after and rate_text(incident.after),
        "Also": plain("\n".join(f"{movement(s)} {scope(s)}" for s in incident.shifts[1:])),
        "Owner": plain(incident.owner or ""),
        "Silenced to": incident.silenced_until and plain(f"{incident.silenced_until:%m-%d %H:%M}"),
        "History": plain("\n".join(history)),
        "Its tasks": plain(incident.command, "cyan"),
        "Dashboard": plain(incident.dashboard_url or "", "cyan"),
    }
    shown = ((name, text) for name, text in facts.items() if text)
    return Group(plain(incident.sentence, "bold"), grid(shown))


class IncidentsView(View):
    TITLE, KEY = "Incidents", "I"
    HINTS = (
        {
            "⏎": "case",
            "i": "investigate",
            "a": "ack",
            "s": "silence",
            "n": "new normal",
            "x": "resolve",
        },
    )
    BINDINGS = [
        Binding("enter", "case", "Go to its case"),
        Binding("i", "investigate", "Investigate: find the cause, and gate a fix"),
        Binding("a", "act('acknowledge')", "Acknowledge"),
        Binding("s", "act('silence')", "Silence for a while"),
        Binding("n", "act('accept')", "Accept as the new normal"),
        Binding("x", "act('resolve')", "Resolve"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list: RowList[Incident] = RowList(lambda incident: incident.incident_id, _COLUMNS)
        self.chart = ChartWidget()

    def compose(self) -> ComposeResult:
        yield self.list
        yield Vertical(self.chart, self.pane, classes="detail")

    async def load(self) -> None:
        request = operations.AlertsRequest(state=list(get_args(State)), limit=500)
        page, before = await self.connection.ask(operations.list_alerts, request), self.list.current
        active = sum(not incident.closed_at for incident in page.rows)
        self.list.border_title = f"{active:,} active · {len(page.rows) - active:,} closed"
        self.list.empty = "No incidents. `sidecar alerts coverage` says what is watched."
        self.list.set_rows(page.rows)
        if before or not page.rows:
            self.read("detail", self.load_detail)

    async def load_detail(self) -> None:
        if not (row := self.list.current):
            self.chart.draw([], {})
            return
        named = {"incident_id": row.incident_id}
        incident = await self.connection.ask(
            operations.show_alert, operations.AlertRequest(**named)
        )
        self.pane.show(lambda width: _incident_view(incident), keep_place=True)
        chart = await self.connection.ask(operations.alert_chart, operations.ChartRequest(**named))
        points = [
            (point.time.timestamp(), 100 * (point.rate or 0) if chart.metric else point.count)
            for point in chart.points
            if point.count or not chart.metric
        ]
        self.chart.draw(
            [Series("", points)],
            time_ticks([time for time, _ in points]),
            unit="%" if chart.metric else "",
            level=None if chart.expected is None else 100 * chart.expected,
            moment=chart.changed_at.timestamp(),
        )

    async def action_case(self) -> None:
        if incident := self.list.current:
            await self.console_app.action_show(0)
            await self.console_app.action_show(0)  # Again, for its top.
            self.screen.query_one(QueueView).start_over("All", incident.incident_id)

    def action_investigate(self) -> None:
        if incident := self.list.current:
            work = partial(investigate, self, incident.incident_id)
            self.run_worker(self._guarded(work, is_write=True))

    def action_act(self, action: str) -> None:
        if not (incident := self.list.current):
            return

        def send(answers: list[str] | None) -> None:
            async def write() -> None:
                fields: dict[str, Any] = dict(zip(("reason", "until"), answers or [], strict=False))
                if "until" in fields:
                    fields["until"] = parse_until(fields["until"], datetime.now(UTC))
                request = operations.AlertActionRequest(
                    incident_id=incident.incident_id,
                    action=action,
                    expected_revision=incident.revision,
                    **fields,
                )
                try:
                    await self.connection.ask(operations.act_on_alert, request)
                finally:
                    self.action_reload()

            if answers is not None:
                self.write(write)

        if action == "acknowledge":
            send([])
        else:
            fields = {"Why": ""} | ({"For, or until": "4h"} if action == "silence" else {})
            self.app.push_screen(Form(f"{action.capitalize()} the incident", fields), send)
