"""Run controlled experiments, report on them, and gate a change."""

from pathlib import Path
from typing import Annotated

import typer

from governance.interfaces.cli.filters import given
from governance.interfaces.rendering import experiments as views
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from sidecar.errors import InputError

app = typer.Typer(help=__doc__, no_args_is_help=True)

Everything = Annotated[bool, typer.Option("--all", help="Show every contrast and measure.")]
_ARM_HELP = "A level such as `treatment`, or several: `label=treatment,tokens=8000`."


def _warn(message: str) -> None:
    terminal(stderr=True).print(plain(message, "yellow"), soft_wrap=True)


@app.command()
def run(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.yaml", help="See docs/experiments.md.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The experiment's folder. By default, runs/SPEC."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the spec, and count calls and tokens.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run an experiment. The same command resumes it."""
    from governance.interfaces.workflows import experiments
    from offline_eval.estimate import estimate
    from offline_eval.folder import REPORT
    from sidecar.settings import Settings

    out = out or Path("runs", spec.stem)
    experiment = experiments.prepare(spec, out, Settings.load(), warn=_warn)
    if dry_run:
        if as_json:
            print_json_lines([estimate(experiment)])
        else:
            views.show_estimate(terminal(), estimate(experiment))
        return
    errors = terminal(stderr=True)
    try:
        with views.progress_display(errors) as show:
            finished = experiments.run(experiment, show)
    except KeyboardInterrupt:
        _warn("Interrupted. Finished trials are kept, and the same command resumes.")
        raise typer.Exit(130) from None
    if as_json:
        print_json_lines([finished.results])
    elif any(arm.metrics for arm in finished.results.arms) or not finished.stopped:
        views.show_results(terminal(), finished.results)
    errors.print(plain(f"\nReport: {out / REPORT}"), soft_wrap=True)
    if finished.stopped:
        _warn(f"Stopped early. {finished.stopped}\nThe same command resumes.")
        raise typer.Exit(1)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out of `eval run`.")],
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the HTML report here.")
    ] = None,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Score a run's trials afresh, show the findings, and write DIR/report.html."""
    from offline_eval.folder import REPORT, Folder
    from offline_eval.report.outputs import write_report

    results = write_report(Folder(folder)).results
    if html:
        Folder(folder).copy_report(html)
    if as_json:
        print_json_lines([results])
    else:
        views.show_results(terminal(), results, everything=everything)
    terminal(stderr=True).print(plain(f"\nReport: {html or folder / REPORT}"), soft_wrap=True)


@app.command()
def compare(
    scores: Annotated[
        Path, typer.Argument(metavar="SCORES.csv", help="task,arm,score. Repeats are further rows.")
    ],
    control: Annotated[str, typer.Option(metavar="ARM", help="The arm to compare against.")],
    treatment: Annotated[str, typer.Option(metavar="ARM", help="The arm that was changed.")],
    placebo: Annotated[
        str | None, typer.Option(metavar="ARM", help="An arm with a change that shouldn't matter.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two arms of anyone's scores, task by task."""
    from offline_eval.analysis.compare import compare_scores
    from offline_eval.analysis.score_files import read_scores

    result = compare_scores(read_scores(scores), control, treatment, placebo)
    if as_json:
        print_json_lines([result])
    else:
        views.show_comparison(terminal(), result)


@app.command()
def gate(
    path: Annotated[
        Path, typer.Argument(metavar="DIR|SCORES.csv", help="An experiment's folder, or scores.")
    ],
    control: Annotated[str | None, typer.Option(metavar="ARM", help=_ARM_HELP)] = None,
    treatment: Annotated[
        str | None, typer.Option(metavar="ARM", help="The change. By default, the primary one.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Take this earlier run as the control.")
    ] = None,
    metric: Annotated[str | None, typer.Option(help="By default, the primary one.")] = None,
    margin: Annotated[
        float | None, typer.Option(help="The largest loss to accept. By default, 0.05.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    allow_inconclusive: Annotated[
        bool, typer.Option("--allow-inconclusive", help="Exit with 1 only on a failure.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Pass a change only if its loss is surely below a margin. Exits with 1 otherwise."""
    from offline_eval.analysis import gate as gates
    from offline_eval.spec import Primary

    if baseline and (control or treatment or path.is_file()):
        raise InputError("--baseline compares two whole runs: give two folders, and name no arm")
    if margin is not None and not 0 < margin < 1:
        raise InputError("--margin is a share: write 0.05 for five points")
    primary = Primary(**given(control=control, treatment=treatment, metric=metric, margin=margin))
    result = (
        gates.gate_scores(path, primary) if path.is_file() else gates.gate(path, primary, baseline)
    )
    if junit:
        gates.write_junit(result, junit, allow_inconclusive=allow_inconclusive)
    if as_json:
        print_json_lines([result])
    else:
        views.show_gate(terminal(), result)
    if result.verdict == "fail" or (result.verdict == "inconclusive" and not allow_inconclusive):
        raise typer.Exit(1)
