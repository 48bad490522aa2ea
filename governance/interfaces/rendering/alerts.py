"""Incidents in the terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from governance.features.alerts.operations import Chart, Coverage
from governance.features.alerts.schemas import Incident
from governance.features.alerts.wording import length, movement, percent, scope, still_needed
from governance.interfaces.rendering.output import moment, new_table, plain
from sidecar.rates import Estimate
from sidecar.text import counted, one_line

_STATES = {"open": "bold red", "acknowledged": "yellow"}
_BARS = "▁▂▃▄▅▆▇█"


def incident_table(incidents: list[Incident]) -> Table:
    table = new_table("Incident", "State", "Severity", "Opened", "What")
    for column in table.columns[:4]:
        column.no_wrap = True
    for incident in incidents:
        what = plain(incident.sentence)
        if incident.owner:
            what += plain(f" ({incident.owner})", "dim")
        table.add_row(
            plain(incident.incident_id[:8]),
            _state(incident),
            plain(incident.severity, "bold" if incident.severity == "page" else "dim"),
            plain(f"{incident.opened_at:%m-%d %H:%M}"),
            what,
        )
    return table


def print_incident(console: Console, incident: Incident, chart: Chart) -> None:
    console.print(plain(incident.sentence, "bold"), end="\n\n")
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    state = _state(incident)
    if incident.silenced_until:
        state += f" until {moment(incident.silenced_until)}"
    if incident.resolution:
        state += f" ({incident.resolution.replace('_', ' ')})"
    related = [f"{movement(s)} {scope(s)}".strip() for s in incident.shifts[1:]]
    history = [
        f"{moment(e.time)} {e.action} by {e.actor}" + (f": {e.reason}" if e.reason else "")
        for e in incident.history
    ]
    rows = {
        "Incident": incident.incident_id,
        "State": state,
        "Severity": incident.severity,
        "Owner": incident.owner,
        "Opened": moment(incident.opened_at),
        "Before": _rate_text(incident.before),
        "After": _rate_text(incident.after),
        "Compared with": incident.previous_model,
        "Trend": _trend(chart, console.width - 16),
        "Also": "\n".join(related),
        "Examples": "\n".join(incident.example_task_ids),
        "History": "\n".join(history),
    }
    for name, value in rows.items():
        if value:
            grid.add_row(name, value if isinstance(value, Text) else plain(value))
    console.print(grid, "")
    # Unbroken, so that they can be copied.
    for line in filter(None, (incident.command, incident.dashboard_url)):
        console.print(plain(line, "cyan"), soft_wrap=True)


def print_coverage(console: Console, coverage: Coverage, *, is_detailed: bool = False) -> None:
    if coverage.watched:
        console.print(
            f"Watching {coverage.watched:,} streams, with a budget of"
            f" {coverage.false_alarms_per_week:g} false alarms a week in all.",
            style="dim",
        )
    elif not (coverage.learning or coverage.unchecked_tasks):
        console.print("Nothing to watch: no dated main task stopped in the last week.", style="dim")
    if coverage.learning and not is_detailed:
        agents = {each.agent for each in coverage.learning}
        whose = one_line(min(agents), 24) if len(agents) == 1 else counted(len(agents), "agent")
        console.print(
            plain(f"Still learning: {whose}. `sidecar alerts coverage` says more.", "dim")
        )
    for each in coverage.learning if is_detailed else ():
        rates = ", ".join(each.metrics) if len(each.metrics) < 4 else f"{len(each.metrics)} rates"
        name = " on ".join(filter(None, (each.agent, each.model)))
        needs = still_needed(each.missing_seconds, each.missing_tasks)
        console.print(plain(f"Still learning: {name} ({rates}) {needs}.", "dim"))
    if coverage.unchecked_tasks:
        console.print(
            f"Not checked yet: {counted(coverage.unchecked_tasks, 'new task')}."
            f" The next is at {coverage.next_check_at:%H:%M} UTC.",
            style="dim",
        )


def _state(incident: Incident) -> Text:
    return plain(incident.state, _STATES.get(incident.state, "dim"))


def _rate_text(estimate: Estimate | None) -> str | None:
    if estimate is None or estimate.rate is None or estimate.interval is None:
        return None
    low, high = map(percent, estimate.interval)
    return f"{percent(estimate.rate)} ({low} to {high}), {estimate.hits:,} of {estimate.count:,}"


def _trend(chart: Chart, width: int) -> Text:
    step = -(-len(chart.points) // max(min(width, 60), 1)) or 1
    groups = [chart.points[start : start + step] for start in range(0, len(chart.points), step)]
    values: list[float | None] = []
    for group in groups:
        hits, count = sum(point.hits for point in group), sum(point.count for point in group)
        values.append((hits / count if chart.metric else count) if count else None)
    if not (top := max(filter(None, values), default=0)):
        return Text()
    line = Text()
    for group, value in zip(groups, values, strict=True):
        bar = "·" if value is None else _BARS[round(value / top * (len(_BARS) - 1))]
        line.append(bar, "red" if group[-1].time >= chart.changed_at else "")
    peak = percent(top) if chart.metric else f"{top:,.0f} tasks"
    return line.append(f"\n{length(step * chart.interval_seconds)} a bar, 0 to {peak}", "dim")
