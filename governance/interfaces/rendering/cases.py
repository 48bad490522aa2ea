"""Cases as Rich renderables, for the `cases` command and the console alike."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from governance.features.cases.detail import CaseDetail, CaseHistoryEntry
from governance.features.cases.events import STAGES, VERDICTS, Gate
from governance.features.cases.evidence import ABSENCES, TaskEvidence, arguments_of
from governance.features.cases.feedback import Feedback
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
from governance.interfaces.rendering.output import new_table, plain, verdict
from offline_eval.analysis.schemas import PairedRuns, Run
from sidecar.rates import Estimate
from sidecar.signals import ResultSummary
from sidecar.text import counted, one_line
from sidecar.transcript import Role

PRIORITY_STYLES = {1: "bold red", 2: "yellow", 3: "", 4: "dim"}
GATE_STYLES = {"pass": "green", "fail": "bold red", "inconclusive": "yellow"}
_SIDE_BY_SIDE = 64
_BARS = "▏▎▍▌▋▊▉█"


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


def heading(title: str) -> Text:
    return plain(f"\n{title}", "bold")


def grid(rows: Iterable[tuple[str, RenderableType]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(plain(name), value)
    return table


def beside(width: int, *panels: tuple[str, RenderableType]) -> RenderableType:
    """Side by side where there is room."""
    if width < _SIDE_BY_SIDE:
        return Group(*(Group(heading(title), body) for title, body in panels))
    table = Table.grid(padding=(0, 3), expand=True)
    for _ in panels:
        table.add_column(ratio=1, overflow="fold")
    table.add_row(*(Group(heading(title), body) for title, body in panels))
    return table


def case_view(detail: CaseDetail, width: int) -> RenderableType:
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
    if task:
        parts += _task(detail, task, width)
    elif detail.pair:
        parts.append(plain(f"Pair {detail.position + 1} of {detail.examples}", "dim"))
        parts.append(pair_view(detail.pair, width))
    else:
        parts.append(plain("There is no task to show.", "dim"))
    parts += [heading(f"Case {case.case_id}"), grid(status_rows(case))]
    parts.append(grid(map(_entry, detail.history)))
    return Group(*parts)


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
        "Verdict": opinions,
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


def _task(detail: CaseDetail, task: TaskEvidence, width: int) -> Iterator[RenderableType]:
    label = "Example" if detail.case.incident_id else "Task"
    facts = [plain(f"{label} {detail.position + 1:,} of {detail.examples:,}", "dim")]
    if record := task.record:
        facts += [verdict(record.ending), plain(one_line(record.model or "no model", 40), "dim")]
    facts.append(plain(task.task_id[:SHORT_ID], "dim"))
    if task.stopped_at:
        facts.append(plain(f"{task.stopped_at:%m-%d %H:%M}", "dim"))
    yield Text(" · ", "dim").join(facts)
    if reason := _leading_reason(task):
        yield Text.assemble(("Flag:  ", "bold"), plain(one_line(reason, 2 * width - 20), "yellow"))
    if task.content != "kept":
        yield plain(f"\n{ABSENCES[task.content]}", "yellow")
    else:
        yield Text.assemble(
            ("Asked: ", "bold"), plain(one_line(task.request, max(2 * width - 20, 4 * width - 240)))
        )
        yield beside(
            width,
            ("The agent says", _reply(task, width)),
            ("The tools said", _results(task, width)),
        )
    if task.explanations:
        yield heading("What the signals found")
        yield grid(_reasons(task))
    if task.timeline:
        yield heading("Steps and context")
        yield _timeline(task, width)


def _leading_reason(task: TaskEvidence) -> str | None:
    """What the signals saw in this very task, rather than the rule's general wording."""
    rules = task.record.review_rules if task.record else []
    topics = ["evidence"] if any(rule.endswith("_blocker") for rule in rules) else []
    topics = [
        *(rule for rule in rules if not rule.endswith("_blocker")),
        *topics,
        "judge",
        "review",
    ]
    return next(
        (e.sentence for topic in topics for e in task.explanations if e.topic == topic), None
    )


def _reply(task: TaskEvidence, width: int) -> Text:
    reply, claim = one_line(task.reply, 1200), one_line(task.claim, 400).removesuffix("…")
    room, start = 4 * width, reply.find(claim)
    if claim and start < 0:
        return plain(one_line(task.claim, room), "bold")
    if start > width // 2 or start + len(claim) > room > start > 0:
        reply = "…" + reply[start:]
    text = plain(one_line(reply, room) or "(nothing)")
    if claim and len(claim) < len(reply):
        text.highlight_words([claim], "bold")
    return text


def _results(task: TaskEvidence, width: int) -> RenderableType:
    if not task.results:
        offered = f"\nOn offer: {one_line(', '.join(task.tools), 2 * width)}" if task.tools else ""
        return Text.assemble(("No tool was called.", "yellow"), (offered, "dim"))
    # The decisive one leads, and then the latest.
    ranked = sorted(task.results, key=lambda result: (result.decisive, result.step), reverse=True)
    lengths = (2 * width if result.decisive or result.is_error else width - 12 for result in ranked)
    return Group(*map(_result, ranked, lengths))


def _result(result: ResultSummary, length: int) -> Group:
    mark = "▶ " if result.decisive else ""
    call = plain(
        f"{mark}{result.step} {one_line(f'{result.tool}({result.arguments})', 120)}", "cyan"
    )
    call.no_wrap, call.overflow = not result.decisive, "ellipsis"
    style = "red" if result.is_error else "" if result.decisive else "dim"
    return Group(call, plain(one_line(result.text, length) or "(empty)", style))


def _reasons(task: TaskEvidence) -> Iterator[tuple[str, Text]]:
    ordered = sorted(task.explanations, key=lambda each: each.topic != "review")
    for each in ordered:
        text = plain(each.sentence, "yellow" if each.topic == "review" else "")
        if each.step is not None:
            text.append(f" (step {each.step})", "dim")
        if (
            each.quote
            and each.topic == "evidence"
            and each.step not in [r.step for r in task.results]
        ):
            text += plain(f"\n“{one_line(each.quote, 240)}”", "italic dim")
        yield one_line(words(each.topic), 20), text


def tokens(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1000:.0f}k" if count >= 10_000 else f"{count:,}"


def _timeline(task: TaskEvidence, width: int) -> Text:
    top = max(step.context_tokens for step in task.timeline) or 1
    lines = []
    if earlier := task.steps - len(task.timeline):
        lines.append(plain(f"{earlier:,} earlier steps are in the transcript.", "dim"))
    for step in task.timeline:
        whole, part = divmod(round(47 * step.context_tokens / top), 8)
        bar = f"{'█' * whole + _BARS[part]:<6} "
        line = Text(f"{step.step:>3} {tokens(step.context_tokens):>5} ", "dim")
        line = Text.assemble(line, (bar, "blue"), (f"{role_name(step.role):<6}", "dim"))
        if step.marks:
            line += plain(one_line(f"◀ {words(', '.join(step.marks))}", 60) + " ", "bold yellow")
        style = "red" if step.is_error else "dim" if step.role is Role.TOOL else ""
        line += plain(one_line(step.text, 160), style)
        line.truncate(width, overflow="ellipsis")
        lines.append(line)
    return Text("\n").join(lines)


def role_name(role: Role) -> str:
    return "agent" if role is Role.ASSISTANT else role.value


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


def feedback_view(found: Feedback) -> RenderableType:
    if not found.tasks:
        return plain("No verdict names a task that its reviewer opened yet.", "dim")
    precision = new_table("Signal", "Something was wrong (95% interval)")
    for signal, estimate in found.precision.items():
        precision.add_row(plain(one_line(words(signal), 40)), rate_text(estimate))
    precision.add_row(Text("misses: unflagged sample", "italic"), rate_text(found.misses))
    classes = new_table("Agent", "Class", "Share of its reviewed tasks")
    for agent, shares in found.classes.items():
        for number, name in enumerate(name for name in VERDICTS if shares[name].hits):
            label = plain("" if number else one_line(agent, 40))
            classes.add_row(label, words(name), rate_text(shares[name]))
    parts: list[RenderableType] = [
        plain(f"Precision, on the {counted(found.tasks, 'task')} that reviewers opened", "bold"),
        precision,
        heading("Reviewers' classes"),
        classes,
        heading("Agreement"),
    ]
    agreement = new_table("Reviewers", "Same class", "Cohen's kappa")
    for pair in found.agreement:
        kappa = None if pair.kappa is None else f"{pair.kappa:.2f}"
        agreement.add_row(plain(" and ".join(pair.reviewers)), rate_text(pair.agreed), plain(kappa))
    nobody = plain("No task has two reviewers' verdicts yet.", "dim")
    return Group(*parts, agreement if found.agreement else nobody)
