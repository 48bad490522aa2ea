"""Cases as Rich renderables, for the `cases` command and the console alike."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from governance.features.cases.detail import CaseDetail, CaseHistoryEntry
from governance.features.cases.duplicates import TaskGroups
from governance.features.cases.events import STAGES, Gate
from governance.features.cases.evidence import arguments_of
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import (
    Case,
    age,
    conclusion,
    gate_outcome,
    recurrence,
    status_of,
    words,
)
from governance.interfaces.rendering.evidence import comment_lines, task_view
from governance.interfaces.rendering.layout import beside, grid, heading
from governance.interfaces.rendering.output import new_table, plain, verdict
from offline_eval.analysis.schemas import PairedRuns, Run
from sidecar.rates import Estimate
from sidecar.text import counted, one_line
from sidecar.transcript import Role

PRIORITY_STYLES = {1: "bold red", 2: "yellow", 3: "", 4: "dim"}
GATE_STYLES = {"pass": "green", "fail": "bold red", "inconclusive": "yellow"}


def priority_of(case: Case) -> Text:
    if case.priority is None:
        return Text("··", "dim")
    return Text(f"P{case.priority}", PRIORITY_STYLES[case.priority])


def status_style(case: Case, usual: str = "dim") -> str:
    """The usual one, unless the latest fix didn't pass its gate."""
    is_stuck = case.gate and case.gate.verdict != "pass" and case.state != "closed"
    return GATE_STYLES[case.gate.verdict] if case.gate and is_stuck else usual


def whose(case: Case) -> str:
    return one_line("/".join(filter(None, (case.agent, case.category))), 80)


def case_table(cases: Sequence[Case]) -> Table:
    table, now = new_table("Case", "", "Age", "Tasks", "Agent", "What", "Status"), datetime.now(UTC)
    for column in table.columns[:4]:
        column.no_wrap = True
    table.columns[3].justify = "right"
    for case in cases:
        status = [status_of(case, now), case.verdict and words(case.verdict), case.assignee]
        table.add_row(
            plain(case.case_id[:SHORT_ID], "bold"),
            priority_of(case),
            age(case.opened_at, now),
            f"{case.tasks:,}" if case.tasks else "",
            plain(whose(case)),
            plain(one_line(case.title, 80)),
            plain(", ".join(filter(None, status)), status_style(case)),
        )
    return table


def group_table(groups: TaskGroups, width: int) -> Table:
    """A narrow screen has the tool's result under the agent's words."""
    is_wide = width >= 100
    table = new_table("Tasks", "Newest", "The agent says", *(["Its tool said"] if is_wide else []))
    table.columns[0].justify = "right"
    table.columns[0].no_wrap = table.columns[1].no_wrap = True
    room = max(width - 22, 20)
    for row in groups.rows:
        said = plain(one_line(row.reply, room * 5 // 4 if is_wide else room) or "(nothing)")
        result = f"{row.tool}: {row.result or '(empty)'}" if row.tool else "No tool was called."
        cells = [said, plain(one_line(result, room * 2 // 3 if is_wide else room), "dim")]
        name = plain(row.task_id[:SHORT_ID], "bold")
        name.append("\ncovered" if row.is_covered else "", "not bold green")
        table.add_row(f"{row.tasks:,}", name, *(cells if is_wide else [Text("\n").join(cells)]))
    if groups.others:
        table.add_row(f"{groups.others:,}", "", plain("others", "dim"))
    return table


def case_view(detail: CaseDetail, width: int, groups: TaskGroups | None = None) -> RenderableType:
    """What decides a case comes first, so that it fits a small screen."""
    case, task = detail.case, detail.task
    title = plain(one_line(case.title, 200), "bold")
    parts: list[RenderableType] = [
        Text.assemble(priority_of(case), " ", title, plain(f"  {whose(case)}"))
    ]
    if case.gate and case.gate.verdict != "pass":
        parts.append(_gate_warning(case.gate))
    if detail.summary:
        parts.append(plain(detail.summary))
    if case.stage not in (None, "discover"):
        parts.append(_loop(case))
    parts += comment_lines(detail.comments, width)
    if task:
        parts += task_view(task, width, _place(detail), groups)
    elif detail.pair:
        parts.append(plain(f"Pair {detail.position + 1} of {detail.examples}", "dim"))
        parts.append(pair_view(detail.pair, width))
    else:
        parts.append(plain("There is no task to show.", "dim"))
    parts += [heading(f"Case {case.case_id}"), grid(status_rows(case))]
    parts.append(grid(map(_entry, detail.history)))
    return Group(*parts)


def _place(detail: CaseDetail) -> str:
    label = "Example" if detail.case.incident_id else "Task"
    return f"{label} {detail.position + 1:,} of {detail.examples:,}"


def _gate_warning(gate: Gate) -> Text:
    state = "FAILED its gate" if gate.verdict == "fail" else "is unproven: its gate is inconclusive"
    checks = f" on {words(', '.join(gate.checks))}" if gate.checks else ""
    with_fix = f" With the fix, it {recurrence(gate.with_fix)}." if gate.with_fix else ""
    return plain(f"The fix {state}{checks}.{with_fix}", GATE_STYLES[gate.verdict])


def _loop(case: Case) -> Text:
    done = {
        "discover": True,
        "reproduce": case.reproduction and case.reproduction.recurred,
        "classify": case.verdict,
        "remediate": case.remedy,
        "regress": case.gate and case.gate.verdict == "pass",
        "monitor": case.stage in ("monitor", "audit"),
        "audit": case.stage == "audit",
    }
    steps = {
        name: Text(f"✓{name}", "green") if done[name] else Text(name, "dim") for name in STAGES
    }
    if case.gate and case.gate.verdict != "pass":
        mark, style = "✗" if case.gate.verdict == "fail" else "?", GATE_STYLES[case.gate.verdict]
        steps |= {"remediate": Text("remediate", "dim"), "regress": Text(f"{mark}regress", style)}
    return Text(" ").join(steps.values())


def status_rows(case: Case) -> Iterator[tuple[str, Text]]:
    now = datetime.now(UTC)
    opinions = ", ".join(f"{each.reviewer}: {words(each.verdict)}" for each in case.opinions)
    facts = {
        "Status": status_of(case, now),
        "Claimed by": case.assignee,
        "Joined with": ", ".join(each[:SHORT_ID] for each in case.joined),
        "Part of case": case.joined_to and case.joined_to[:SHORT_ID],
        "Split from": case.split_from and case.split_from[:SHORT_ID],
        "Verdict": opinions,
        "Covers": case.covers and _covers(case),
        "Investigation": case.investigation and conclusion(case.investigation),
        "Reproduction": case.reproduction and recurrence(case.reproduction),
        "Remedy": case.remedy and words(case.remedy),
        "Gate": case.gate and gate_outcome(case.gate),
        "Monitored to": case.monitor_until and f"{case.monitor_until:%Y-%m-%d %H:%M} UTC",
        "Muted until": case.muted_until and f"{case.muted_until:%Y-%m-%d %H:%M} UTC",
        "Recurrences": case.recurrences,
    }
    styles = {"Gate": GATE_STYLES[case.gate.verdict]} if case.gate else {}
    return ((name, plain(value, styles.get(name, ""))) for name, value in facts.items() if value)


def _covers(case: Case) -> str:
    kinds = (
        f"{words(each.rule)} like task {each.task_id[:SHORT_ID]}, by {each.reviewer}"
        for each in case.covers
    )
    return f"{case.covered_tasks:,} of {counted(case.tasks, 'task')}: {'; '.join(kinds)}"


def _entry(entry: CaseHistoryEntry) -> tuple[str, Text]:
    text = plain(f"{entry.action} by {entry.actor}")
    if entry.outcome:
        text += plain(f": {entry.outcome}")
    if entry.task_ids:
        text += plain(f" (saw {', '.join(each[:SHORT_ID] for each in entry.task_ids)})", "dim")
    if entry.note:
        text += plain(f"\n{entry.note}", "italic")
    if entry.is_undone:
        text.stylize("strike dim")
        text.append(" undone", "dim")
    return f"{entry.time:%m-%d %H:%M}", text


def pair_view(pair: PairedRuns, width: int) -> RenderableType:
    shared = set(pair.control.arm.split(",")) & set(pair.treatment.arm.split(","))

    def side(run: Run) -> tuple[str, RenderableType]:
        lines = (
            [Text.assemble(verdict(run.outcome), f", score {run.score:g}")] if run.outcome else []
        )
        for step in run.steps:
            if step.text:
                style = "red" if step.is_error else "dim" if step.role is Role.TOOL else ""
                lines.append(plain(one_line(step.text, 400), style))
            calls = (f"{c.name}({arguments_of(c)})" for c in step.tool_calls)
            lines += [plain(one_line(call, 200), "cyan") for call in calls]
        levels = [level for level in run.arm.split(",") if level not in shared]
        return one_line(", ".join(levels) or run.arm, 80), Text("\n").join(lines)

    asked = Text.assemble(("Asked: ", "bold"), plain(one_line(pair.request, 400)))
    return Group(asked, beside(width, side(pair.control), side(pair.treatment)))


def rate_text(estimate: Estimate) -> Text:
    if estimate.rate is None or estimate.interval is None:
        return plain(None)
    low, high = estimate.interval
    rest = f" ({100 * low:.1f}–{100 * high:.1f}) {estimate.hits:,}/{estimate.count:,}"
    return Text.assemble(f"{estimate.rate:.1%}", (rest, "dim"))
