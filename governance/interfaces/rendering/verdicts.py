"""Reviewers' verdicts on one task."""

from collections.abc import Sequence

from rich.text import Text

from governance.features.cases.events import HARMLESS
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import words
from governance.features.cases.task_verdicts import TaskVerdict
from governance.interfaces.rendering.output import plain

_BASES = {
    "task": "who read this task",
    "cover": "who covered tasks like this one",
    "case": "who decided its case",
    "worker": "who decided its worker's task",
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
