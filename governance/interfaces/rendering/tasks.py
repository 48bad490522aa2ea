"""Tasks as the terminal shows them."""

import json
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from governance.core.transcripts import INCOMPLETE
from governance.features.tasks.operations import TaskDetail
from governance.interfaces.rendering.output import moment, new_table, plain, verdict
from sidecar.events import TaskRecord
from sidecar.signals import explain
from sidecar.text import one_line
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Evidence, TaskKind

SHORT_ID = 10
_WIDE = 130
_STEP_WIDTH = 400


def rows_on_a_screen(console: Console) -> int:
    if not console.is_terminal:
        return 50
    return max(5, (console.height - 7) // (1 if console.width >= _WIDE else 2))


def task_table(records: Sequence[TaskRecord], width: int) -> Table:
    """A narrow terminal gets two lines for each task."""
    rows = [_cells(record) for record in records]
    if width >= _WIDE:
        table = new_table(*_HEADINGS)
        for cells in rows:
            table.add_row(*cells)
        table.columns[0].no_wrap = table.columns[1].no_wrap = True
        return table
    pairs = [(0, 1), (2, 3), (4, 7), (5, 6)]
    table = new_table(*(f"{_HEADINGS[a]}\n{_HEADINGS[b]}" for a, b in pairs), _HEADINGS[8])
    for cells in rows:
        table.add_row(*(Text("\n").join([cells[a], cells[b]]) for a, b in pairs), cells[8])
    for column in table.columns[:4]:
        column.no_wrap, column.overflow = True, "ellipsis"
    table.columns[1].max_width = max(14, width - 68)
    return table


_HEADINGS = (
    "Task",
    "Stopped",
    "Agent",
    "Model",
    "Ending",
    "Obstacle",
    "Evidence",
    "Tools",
    "Review",
)


def _cells(record: TaskRecord) -> list[Text]:
    agent = record.agent if record.kind is TaskKind.MAIN else f"{record.agent} ({record.kind})"
    errors = f", {record.tool_errors} failed" if record.tool_errors else ""
    has_evidence = record.evidence_status is not Evidence.NONE
    return [
        plain(record.task_id[:SHORT_ID], "bold"),
        plain(moment(record.stopped_at) if record.dated else "undated", "dim"),
        plain(one_line(agent, 40)),
        plain(record.model and one_line(record.model, 40), "dim"),
        verdict(record.ending),
        plain(record.stop_reason),
        verdict(record.evidence_status if has_evidence else None),
        plain(f"{record.tool_calls}{errors}", "dim"),
        plain("yes", "bold red") if record.review_triggered else plain(None),
    ]


def print_task(
    console: Console, detail: TaskDetail, *, full: bool, verdicts: Text | None = None
) -> None:
    record = detail.record
    console.print(Text.assemble(plain(f"Task {record.task_id}  ", "bold"), verdict(record.ending)))
    if verdicts:
        console.print(verdicts)
    console.print(_facts(detail))
    console.print("\nWhy", style="bold")
    console.print(_reasons(detail))
    console.print("\nSteps", style="bold")
    if detail.is_incomplete:
        console.print(INCOMPLETE, style="yellow")
    elif detail.transcript is None:
        why = "has expired or was erased" if record.content_kept else "wasn't kept"
        console.print(f"The transcript {why}.", style="dim")
    else:
        console.print(_steps(detail.transcript, record, full))


def _grid(columns: int) -> Table:
    grid = Table.grid(padding=(0, 2))
    for index in range(columns):
        is_last = index == columns - 1
        grid.add_column(style="" if is_last else "dim", no_wrap=not is_last, overflow="fold")
    return grid


def _facts(detail: TaskDetail) -> Table:
    record = detail.record
    context = (
        f"about {record.context_tokens_estimate:,} tokens (estimated: no usage was reported)"
        if record.context_tokens is None
        else f"{record.context_tokens:,} tokens"
    )
    asked_for = record.requested_model not in (None, record.model)
    facts = {
        "Agent": record.agent,
        "Category": record.category,
        "Release": record.release,
        "Model": f"{record.model} (asked for {record.requested_model})"
        if asked_for
        else record.model,
        "Kind": record.kind if record.kind is not TaskKind.MAIN else None,
        "Parent": record.parent_task_id,
        "Stopped" if record.dated else "Imported": moment(record.stopped_at),
        "Source": record.source or record.via,
        "Conversation": f"{record.conversation_id}, task {record.turn}",
        "Work": f"calls {record.calls}, tool calls {record.tool_calls},"
        f" tool errors {record.tool_errors}, effective actions {record.effective_actions}",
        "Context": context,
        "Phase": record.phase,
        "Items left": record.remaining_items,
        "Other paths": record.alternative_paths,
        "Outcome": record.outcome,
        "Rules broken": ", ".join(record.policy_rules) or None,
        "Reported": ", ".join(f"{name} {value}" for name, value in detail.report.items()) or None,
    }
    grid = _grid(2)
    for name, value in facts.items():
        if value is not None:
            grid.add_row(name, plain(value))
    return grid


def _reasons(detail: TaskDetail) -> Table:
    grid = _grid(2)
    for reason in explain(detail.record, detail.transcript):
        text = plain(reason.sentence)
        if reason.quote:
            text.append_text(plain(f"\n“{one_line(reason.quote, _STEP_WIDTH)}”", "italic dim"))
        grid.add_row(plain(reason.topic), text)
    for judged in detail.judge_verdicts:
        reading = f"{judged.ending}, evidence {judged.evidence_status}, citing step {judged.step}"
        grid.add_row("judge", plain(f"The judge ({judged.judge}) reads it as {reading}."))
        for finding in judged.findings:
            found = f"It finds {finding.kind.replace('_', ' ')} at step {finding.step}."
            grid.add_row("", plain(found, "yellow"))
    for explanation in detail.judge_explanations:
        grid.add_row("", plain(explanation, "italic dim"))
    return grid


def _steps(transcript: Transcript, record: TaskRecord, full: bool) -> Table:
    grid = _grid(3)
    first = 0 if full else transcript.start
    if first:
        grid.add_row("…", "", plain(f"{first} earlier; --full shows everything", "dim"))
    cited = {record.claim_step, record.evidence_step, *(each.step for each in record.findings)}
    for index, step in enumerate(transcript.steps[first:], first):
        number = Text(f"{index} ◀", "bold yellow") if index in cited else Text(str(index))
        grid.add_row(number, step.role.value, _step_text(step, full))
    return grid


def _step_text(step: Step, full: bool) -> Text:
    def shown(text: str, style: str) -> Text:
        return plain(text if full else one_line(text, _STEP_WIDTH), style)

    style = "red" if step.is_error else "dim" if step.role in (Role.TOOL, Role.SYSTEM) else ""
    lines = [shown(step.text, style)] if step.text else []
    for call in step.tool_calls:
        lines.append(shown(f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}", "cyan"))
    return Text("\n").join(lines) if lines else plain(f"({step.finish or 'empty'})", "dim")
