"""Tasks as the terminal shows them."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from rich.console import Console
from rich.table import Table
from rich.text import Text

from governance.core.transcripts import INCOMPLETE
from governance.features.causes.schemas import CauseRow
from governance.features.tasks.operations import TaskDetail
from governance.features.tasks.usage import TaskRow
from governance.interfaces.rendering.causes import SHORT_ID as SHORT_CAUSE_ID
from governance.interfaces.rendering.output import moment, new_table, plain, verdict
from sidecar.events import TaskRecord
from sidecar.text import counted, one_line
from sidecar.transcript import Role, Step, Transcript
from sidecar.vocabulary import Evidence, TaskKind

SHORT_ID = 10
_WIDE = 150
_SHORTENED = {"Agent", "Model", "Obstacle", "Flag"}
_FOUND_BY = {
    "response": "The task of that response.",
    "trace": "The latest task of that trace.",
    "conversation": "The latest task of that conversation. --conversation lists them all.",
}
_STEP_WIDTH = 400


def rows_on_a_screen(console: Console) -> int:
    if not console.is_terminal:
        return 50
    return max(5, (console.height - 8) // (1 if console.width >= _WIDE else 2))


def task_table(records: Sequence[TaskRow], width: int) -> Table:
    """A narrow terminal gets two lines for each task."""
    rows = [_cells(record) for record in records]
    if width >= _WIDE:
        columns: Sequence[Sequence[str]] = [[name] for name in rows[0]]
    else:
        columns = list(zip(list(rows[0])[::2], list(rows[0])[1::2], strict=True))
    table = new_table(*("\n".join(names) for names in columns))
    for cells in rows:
        table.add_row(*(Text("\n").join(cells[name] for name in names) for names in columns))
    for column, names in zip(table.columns, columns, strict=True):
        # Names, and the longer words, give way before ids and numbers do.
        column.no_wrap, column.overflow = not _SHORTENED & {*names}, "ellipsis"
        column.justify = "right" if {"Tokens", "Took"} & {*names} else "left"
    return table


def _cells(record: TaskRow) -> dict[str, Text]:
    agent = record.agent if record.kind is TaskKind.MAIN else f"{record.agent} ({record.kind})"
    has_evidence = record.evidence_status is not Evidence.NONE
    findings = (finding.kind for finding in record.findings)
    flag = next(iter([*record.review_rules, *findings]), None)
    is_this_year = record.stopped_at.year == datetime.now(UTC).year
    stopped = f"{record.stopped_at:{'%m-%d %H:%M' if is_this_year else '%Y-%m-%d'}}"
    errors = plain(f" {record.tool_errors}✗" if record.tool_errors else "", "red")
    cells = {
        "Task": plain(record.task_id[:SHORT_ID], "bold"),
        "Stopped": plain(stopped if record.dated else "undated", "dim"),
        "Agent": plain(one_line(agent, 40)),
        "Model": plain(record.model and one_line(record.model, 40), "dim"),
        "Ending": verdict(record.ending),
        "Obstacle": plain(record.stop_reason),
        "Evidence": verdict(record.evidence_status if has_evidence else None),
        "Flag": plain(flag and one_line(flag, 40), "bold red" * record.review_triggered),
        "Tokens": plain(_token_count(record)),
        "Took": plain(record.duration_ms and _duration(record.duration_ms), "dim"),
        "Calls": plain(record.calls, "dim"),
        "Tools": plain(record.tool_calls, "dim") + errors,
    }
    for cell in cells.values():
        cell.no_wrap = True
    return cells


def _token_count(record: TaskRow) -> str | None:
    total = (record.input_tokens or 0) + (record.output_tokens or 0)
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if total >= size:
            return f"{total / size:.{int(total < 10 * size)}f}{suffix}"
    return str(total) if total else None


def _duration(milliseconds: int) -> str:
    if milliseconds < 10_000:
        return f"{milliseconds / 1000:.1f}s" if milliseconds >= 1000 else f"{milliseconds}ms"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def print_task(
    console: Console,
    detail: TaskDetail,
    *,
    full: bool,
    verdicts: Text | None = None,
    cause: CauseRow | None = None,
) -> None:
    record = detail.record
    console.print(Text.assemble(plain(f"Task {record.task_id}  ", "bold"), verdict(record.ending)))
    if found := _FOUND_BY.get(detail.found_by):
        console.print(found, style="dim")
    if verdicts:
        console.print(verdicts)
    console.print(_facts(detail))
    console.print("\nWhy", style="bold")
    console.print(_reasons(detail, cause))
    console.print("\nSteps", style="bold")
    if detail.is_incomplete:
        console.print(INCOMPLETE, style="yellow")
    elif detail.transcript is None:
        why = (
            "has expired or was erased"
            if record.content_kept
            else "wasn't sampled, and any held copy has expired or was erased"
        )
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
    tokens = {"in": record.input_tokens, "out": record.output_tokens}
    reported = (
        f"{name.removeprefix('reported_')} {value}" for name, value in detail.report.items()
    )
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
        "Trace": record.trace_id,
        "Conversation": f"{record.conversation_id}, task {record.turn}",
        "Work": f"calls {record.calls}, tool calls {record.tool_calls},"
        f" tool errors {record.tool_errors}, effective actions {record.effective_actions}",
        "Tokens": " and ".join(f"{n:,} {way}" for way, n in tokens.items() if n is not None)
        or None,
        "Took": record.duration_ms and _duration(record.duration_ms),
        "Context": context,
        "Phase": record.phase,
        "Items left": record.remaining_items,
        "Other paths": record.alternative_paths,
        "Outcome": record.outcome,
        "Rules broken": ", ".join(record.policy_rules) or None,
        "Reported": ", ".join(reported) or None,
        "Comment": "\n".join(f"“{comment}”" for comment in detail.comments) or None,
    }
    grid = _grid(2)
    for name, value in facts.items():
        if value is not None:
            grid.add_row(name, plain(value))
    return grid


def _reasons(detail: TaskDetail, cause: CauseRow | None) -> Table:
    from sidecar.signals import explain

    grid = _grid(2)
    if cause:
        others = f"{counted(cause.tasks, 'task')}: sidecar causes {cause.cause_id[:SHORT_CAUSE_ID]}"
        title = plain(one_line(cause.title, _STEP_WIDTH), "bold")
        grid.add_row("cause", Text("\n").join([title, plain(others, "dim")]))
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
