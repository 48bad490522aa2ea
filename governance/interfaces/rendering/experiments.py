"""Experiments in the terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from governance.interfaces.rendering.output import new_table, plain
from sidecar.text import counted

if TYPE_CHECKING:
    from offline_eval.analysis.compare import ScoreComparison
    from offline_eval.analysis.schemas import Comparison, GateResult, Results
    from offline_eval.estimate import Estimate
    from offline_eval.experiment import OnProgress, Progress
    from offline_eval.report.opening import Opening

_STYLES = {
    "significant": "bold yellow",
    "no_difference": "green",
    "pass": "green",
    "fail": "bold red",
    "inconclusive": "yellow",
}
_TONES = {"good": "green", "bad": "red", "unclear": "yellow"}
_SHOWN_FINDINGS = 8
_LOG_EVERY_SECONDS = 30


def _bullets(console: Console, items: list[tuple[Text, Text]]) -> None:
    table = new_table("", "")
    table.show_header, table.box = False, None
    for item in items:
        table.add_row(*item)
    console.print()
    console.print(table)


def opening_view(opening: "Opening") -> Text:
    colour = _TONES[opening.tone]
    verdict = Text.assemble((f" {opening.verdict} ", f"bold reverse {colour}"))
    reasons = (plain(reason, "red" if colour == "red" else "") for reason in opening.reasons)
    return Text("\n").join([verdict, *reasons, *(plain(line, "cyan") for line in opening.varied)])


def show_results(console: Console, results: "Results", *, everything: bool = False) -> None:
    from offline_eval.report.opening import opening_of
    from offline_eval.report.tables import fitted, headline, leading_findings, report_tables

    console.print(plain(results.name, "bold"))
    if opening := opening_of(results):
        console.print(opening_view(opening), "")
    console.print(plain(headline(results), "dim"))
    said = opening.reasons if opening else []
    findings = [each for each in leading_findings(results) if each.sentence not in said]
    is_said = any(each.sentence in said for each in results.findings[:1])
    shown = findings if everything else findings[:_SHOWN_FINDINGS]
    lines = [
        (plain("primary" if f.primary else "also", _STYLES.get(f.verdict, "")), plain(f.sentence))
        for f in shown
    ]
    notes = [note for note in results.notes if note not in said]
    if not everything and (rest := len(results.findings) - len(shown) - is_said):
        clear = sum(each.significant for each in findings[len(shown) :])
        notes.append(f"`eval report --all` shows {rest:,} more contrasts, {clear:,} significant.")
    _bullets(console, lines + [(plain("note", "dim"), plain(note, "dim")) for note in notes])
    for report_table in (
        part for whole in report_tables(results) for part in fitted(whole, console.width)
    ):
        if everything or not report_table.is_detail:
            table = new_table(*report_table.columns)
            for column in table.columns[1:]:
                column.justify = "right"
            for row in report_table.rows:
                table.add_row(*map(plain, row))
            console.print(plain(f"\n{report_table.title}", "bold"), table, sep="\n")
            if report_table.note:
                console.print(plain(report_table.note.strip(), "dim"))


def show_estimate(console: Console, estimate: "Estimate") -> None:
    from offline_eval.report.tables import design_of

    sizes = design_of(estimate.tasks, estimate.arms, estimate.repeats)
    cost = "unknown: give the model a price" if estimate.cost is None else f"{estimate.cost:,.2f}"
    lines = {
        "trials": f"{estimate.trials:,} ({sizes}), {estimate.finished_trials:,} of them finished",
        "calls": f"about {estimate.calls:,}, and at most {estimate.max_calls:,} before retries",
        "tokens": f"about {estimate.input_tokens:,} in and {estimate.output_tokens:,} out",
        "cost": cost,
    }
    if estimate.passes_budget:
        lines["budget"] = f"budget.{estimate.passes_budget} would stop this run early"
    console.print("Dry run: no model was called, and no trial was written.")
    _bullets(console, [(plain(name, "bold"), plain(text)) for name, text in lines.items()])


def show_comparison(console: Console, result: "ScoreComparison") -> None:
    def figure(value: float | None, interval: tuple[float, float] | None, form: str) -> str:
        ends = f"{interval[0]:{form}} to {interval[1]:{form}}" if interval else "unbounded"
        return "-" if value is None else f"{value:{form}} (95% interval {ends})"

    def gap(comparison: "Comparison") -> str:
        p_value = "" if comparison.p_value is None else f", p = {comparison.p_value:.2g}"
        shown = figure(comparison.difference, comparison.difference_interval, "z.4g") + p_value
        if comparison.difference_interval and comparison.differing_tasks < 10:
            return f"{shown}. Few tasks differ, so the interval is wider than p suggests"
        return shown

    decline = figure(result.relative_decline, result.relative_decline_interval, "z.1%")
    lines = {"control minus treatment": gap(result), "relative decline": decline}
    if result.placebo:
        lines["placebo minus treatment"] = gap(result.placebo)
    lines["paired tasks"] = f"{result.tasks:,}"
    if result.tasks_needed:
        lines["tasks for 80% power"] = f"{result.tasks_needed:,}, at this difference"
    if result.unpaired_tasks or result.rows_without_score:
        lines["left out"] = (
            f"{counted(result.unpaired_tasks, 'task')} in one arm only,"
            f" {counted(result.rows_without_score, 'row')} without a score"
        )
    console.print(plain(result.sentence))
    _bullets(console, [(plain(name, "bold"), plain(text)) for name, text in lines.items()])


def show_gate(console: Console, result: "GateResult") -> None:
    """The verdict, what was varied, and then the checks that decided it."""
    verdict = plain(result.verdict.upper(), f"bold {_STYLES[result.verdict]}")
    console.print(verdict + plain(f": {result.treatment} against {result.control}"))
    for line in result.varied:
        console.print(plain(line, "cyan"))
    rows = [
        (plain(each.verdict, _STYLES[each.verdict]), plain(each.sentence, "red" * is_failed))
        for each in sorted(result.checks, key=lambda each: each.verdict != result.verdict)
        for is_failed in [each.verdict == "fail"]
    ]
    _bullets(console, rows + [(plain("note", "dim"), plain(note, "dim")) for note in result.notes])


@contextmanager
def progress_display(console: Console) -> Iterator["OnProgress"]:
    """A bar on a screen, and a line now and then in a log."""
    from rich import progress as bars

    columns = (*bars.Progress.get_default_columns(), bars.MofNCompleteColumn())
    logged_at = time.monotonic()
    with bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def show(progress: "Progress") -> None:
            nonlocal logged_at
            faults = f" ({progress.faults:,} failed)" if progress.faults else ""
            title = progress.stage.capitalize() + faults
            bar.update(task, description=title, completed=progress.done, total=progress.total)
            if not console.is_terminal and time.monotonic() > logged_at + _LOG_EVERY_SECONDS:
                logged_at = time.monotonic()
                console.print(f"{title}: {progress.done:,} of {progress.total:,}")

        yield show
