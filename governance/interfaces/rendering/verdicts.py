"""Reviewers' verdicts as the terminal shows them: on one task, and summed up."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from governance.features.cases.events import HARMLESS, VERDICTS
from governance.features.cases.feedback import Feedback
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import words
from governance.features.cases.task_verdicts import TaskVerdict
from governance.interfaces.rendering.cases import rate_text
from governance.interfaces.rendering.layout import heading
from governance.interfaces.rendering.output import new_table, plain
from sidecar.text import counted, one_line

_BASES = {
    "task": "who read this task",
    "cover": "who covered tasks like this one",
    "case": "who decided its case",
}


def verdict_lines(rows: Sequence[TaskVerdict]) -> Text:
    return Text("\n").join(map(_verdict_line, rows))


def _verdict_line(row: TaskVerdict) -> Text:
    case = plain(f" (case {row.case_id[:SHORT_ID]}: {row.status})", "dim")
    if not row.verdict:
        return Text.assemble("No verdict yet", case)
    style = "bold green" if row.verdict in HARMLESS else "bold red"
    who = plain(f", by {row.reviewer}, {_BASES[row.basis]}")
    return Text.assemble((words(row.verdict).capitalize(), style), who, case)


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
