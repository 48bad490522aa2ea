"""An investigation as Rich renderables, for the command, the console and the demo alike."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from governance.features.alerts.wording import percent
from governance.features.cases.comparison import Comparison
from governance.features.cases.queries import SHORT_ID
from governance.interfaces.rendering.cases import GATE_STYLES
from governance.interfaces.rendering.layout import grid
from governance.interfaces.rendering.output import plain
from sidecar.text import counted, differing_part, one_line

if TYPE_CHECKING:
    from offline_eval.investigation.schemas import Cost, Difference, Investigation

Rows = Iterator[tuple[str, RenderableType]]

_MOST_DIFFERENCES = 60
_LINE_LENGTH = 400
_SIGN_STYLES = {"-": "red", "+": "green"}
_HEADS = ("--- ", "+++ ")


def evidence_view(
    found: Comparison, report: "Investigation", *, is_brief: bool = False
) -> RenderableType:
    """What is known without a model call."""
    title = plain(found.summary, "bold")
    return Group(title, _aligned(_evidence_rows(found, report, is_brief)))


def result_view(report: "Investigation", *, is_brief: bool = False) -> RenderableType:
    style = "bold" if report.culprits else "bold yellow"
    return Group(plain(report.sentence, style), _aligned(_result_rows(report, is_brief)))


def _aligned(rows: Rows) -> RenderableType:
    return grid((f"{name:<8}", value) for name, value in rows)


def _evidence_rows(found: Comparison, report: "Investigation", is_brief: bool) -> Rows:
    if not is_brief:
        yield "Case", plain(found.case.case_id[:SHORT_ID])
    if not report.bad_tasks:
        return
    if found.worker:
        yield "Worker", plain(f"{found.worker} had the fault, so its tasks are the ones compared")
    compared = (
        f"{counted(report.bad_tasks, 'bad task')}{_of(report.release)}, and"
        f" {report.good_tasks:,} before or beside them"
    )
    if found.rate and found.baseline_rate:
        now, then = (percent(each.rate or 0) for each in (found.rate, found.baseline_rate))
        others = _of(report.good_release) if report.good_release != report.release else ""
        compared += f". The fault is in {now} of tasks, against {then}{others or ' before'}"
    yield "Compared", plain(compared)
    for example in report.examples[: 1 if is_brief else None]:
        asked = plain(f"{example.task_id[:SHORT_ID]} {one_line(example.request, 100)}\n", "dim")
        yield "Example", Text.assemble(asked, plain(example.reply))
    shown = report.differences[:_MOST_DIFFERENCES]
    for kind in dict.fromkeys(each.kind for each in shown):
        lines = (line for each in shown if each.kind == kind for line in _difference(each))
        yield kind.capitalize(), Text("\n").join(lines)
    if more := len(report.differences) - len(shown):
        yield "", plain(f"--json lists {more:,} more changes.", "dim")
    if report.good_tasks and not shown:
        yield "Changes", plain("None in the prompt, the tools, the model or the context's length.")
    for each in report.tool_errors:
        counts = f"{each.bad.hits} of {each.bad.count} bad tasks and {each.good.hits} of"
        text = f"{each.tool} failed in {counts} {each.good.count} others: {each.error}"
        yield "Errors", plain(text, "yellow")
    yield from (("Note", plain(note, "dim")) for note in report.notes)
    if report.estimate and not is_brief:
        yield "Cost", plain(_cost(report.estimate))


def _of(release: str | None) -> str:
    return f" of release {release}" if release else ""


def _difference(change: "Difference") -> Iterator[Text]:
    if change.kind in ("model", "context"):
        yield plain(f"{change.before} → {change.after}")
    elif change.before == change.after:
        yield plain(f"moved: {one_line(change.text, _LINE_LENGTH)}")
    else:
        for sign, text in change.edits(_LINE_LENGTH):
            yield plain(f"{sign} {text}", _SIGN_STYLES[sign])


def _cost(cost: "Cost") -> str:
    money = "Give a price to see the money" if cost.cost is None else f"That is {cost.cost:,.2f}"
    return (
        f"About {cost.calls:,} model calls and at most {cost.max_calls:,}, with about"
        f" {cost.input_tokens:,} tokens in and {cost.output_tokens:,} out. {money}."
    )


def _result_rows(report: "Investigation", is_brief: bool) -> Rows:
    for culprit in report.culprits:
        earlier = (d.before for d in report.differences if d.text == culprit.text and d.after)
        edited = [each.strip() for each in earlier if each and each.strip() != culprit.text]
        text = plain(differing_part(culprit.text, edited, _LINE_LENGTH), "bold red")
        yield "Culprit", Text.assemble(f"{culprit.kind}: ", text)
    if gate := report.gate:
        verdict = plain(gate.verdict.upper(), f"bold {GATE_STYLES[gate.verdict]}")
        leading = (gate.checks[0].name, "healthy")
        checks = [c for c in gate.checks if c.verdict != "pass" or c.name in leading]
        checks.sort(key=lambda check: check.verdict != gate.verdict)
        yield "Gate", Text("\n").join([verdict, *(plain(check.sentence) for check in checks)])
    if fix := report.fix:
        yield "Fix", Text("\n").join(_changed_lines(fix.diff))
        paths = [*fix.files, fix.diff_file, report.report or ""]
        yield "Files", plain("\n".join(paths[:1] if is_brief else paths).strip(), "cyan")
    if report.calls:
        yield from (("Note", plain(note, "dim")) for note in report.notes)
        yield "Spent", plain(counted(report.calls, "model call"))


def _changed_lines(diff: str) -> Iterator[Text]:
    changed = [s for s in diff.split("\n") if s[:1] in _SIGN_STYLES and s[:4] not in _HEADS]
    for line in changed:
        others = (each[1:] for each in changed if each[0] != line[0])
        text = differing_part(line[1:], others, _LINE_LENGTH)
        yield plain(f"{line[0]} {text}", _SIGN_STYLES[line[0]])
