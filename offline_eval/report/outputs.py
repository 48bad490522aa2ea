"""The files that are derived from an experiment's trials."""

import csv
import io
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment
from markupsafe import Markup

from offline_eval.analysis.results import analyse, paired_runs
from offline_eval.analysis.schemas import PairedRuns, Results
from offline_eval.folder import REPORT, RESULTS, SCORES, Folder
from offline_eval.report.charts import bar_chart, charts, failure_chart
from offline_eval.report.opening import opening_of
from offline_eval.report.tables import arm_names, headline, leading_findings, report_tables
from offline_eval.scoring.scores import Score, score_folder
from sidecar.errors import InputError
from sidecar.text import printable, spreadsheet_text


class Report(NamedTuple):
    results: Results
    pairs: list[PairedRuns]


def write_report(folder: Folder) -> Report:
    """Score the folder's trials afresh, and write its results, its scores and its HTML."""
    manifest = folder.manifest()
    while True:
        forgotten = folder.forgotten()
        scores = score_folder(folder)
        results = analyse(manifest, scores, len(folder.tasks()))
        report = Report(results, paired_runs(manifest, scores, results.metric))
        files = {
            RESULTS: results.model_dump_json(indent=1),
            SCORES: _scores_csv(scores, results.metric),
            REPORT: html_of(report),
        }
        with folder.changing(REPORT):
            # An erasure in the meantime must not be undone.
            if folder.forgotten() == forgotten:
                for name, text in files.items():
                    folder.write(name, [text.encode(errors="replace")])
                return report


def html_of(report: Report) -> str:
    def shown(value: object) -> object:
        return value if isinstance(value, Markup) else printable(str(value))

    results = report.results
    by_turn = results.simulation and failure_chart(results.simulation, arm_names(results))
    curves = [(caption, Markup(svg)) for caption, svg in charts(results.curves)]
    bars = None if curves else bar_chart(results, arm_names(results))
    jinja = Environment(autoescape=True, finalize=shown, trim_blocks=True)
    return jinja.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
        results=results,
        pairs=report.pairs,
        headline=headline(results),
        findings=leading_findings(results),
        tables=report_tables(results),
        by_turn=Markup(by_turn or ""),
        opening=opening_of(results),
        first_chart=curves[0] if curves else bars and ("", Markup(bars)),
        charts=curves[1:],
    )


def _scores_csv(scores: list[Score], primary: str) -> str:
    """One row for each trial. `score` is the primary metric, so `eval compare` reads it."""
    metrics = sorted({name for score in scores for name in score.values})
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["task", "arm", "score", "repeat", "outcome", "unit", "weight", *metrics])
    for each in scores:
        task, trial, values = each.task, each.trial, each.values
        facts = [
            spreadsheet_text(task.id),
            trial.arm,
            values.get(primary),
            trial.repeat,
            each.outcome,
        ]
        writer.writerow(
            [*facts, spreadsheet_text(task.unit), task.weight, *map(values.get, metrics)]
        )
    return text.getvalue()


def own_report_copies(folder: Folder) -> list[Path]:
    """A copy that was since replaced by something else is no longer ours."""
    mark = f'<meta name="experiment" content="{folder.manifest().id}">'.encode()
    return [path for path in folder.report_copies() if path.is_file() and mark in path.read_bytes()]


def forget_in_folder(folder: Folder, subject: str) -> bool:
    """Remove a subject's tasks and trials, rewrite the reports, and say whether there were any."""
    if not folder.forget(subject):
        return False
    copies = own_report_copies(folder)
    for path in copies:
        path.unlink()
    # The text is gone by now. A folder that can't be scored just has no report.
    with suppress(InputError):
        write_report(folder)
        for path in copies:
            folder.copy_report(path)
    return True
