"""The subcommands that replay a case's tasks on a model."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from governance.features.cases.schemas import Case
from governance.interfaces.cli.cases.shared import (
    Endpoint,
    Id,
    KeyName,
    Model,
    Price,
    Repeats,
    Stub,
    Tasks,
    Yes,
    detail_of,
    print_changes,
)
from governance.interfaces.client import connect
from governance.interfaces.rendering import cases as views
from governance.interfaces.rendering.layout import grid
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings

if TYPE_CHECKING:
    from governance.interfaces.workflows.case_replays import Setup
    from offline_eval.analysis.schemas import GateResult

app = typer.Typer()


@app.command()
def reproduce(
    case_id: Id,
    model: Model = None,
    endpoint: Endpoint = None,
    api_key_env: KeyName = None,
    price: Price = None,
    tasks: Tasks = 30,
    repeats: Repeats = 3,
    stub: Stub = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Write an experiment from the case's tasks, show its cost, and run it."""
    from governance.interfaces.workflows.case_replays import Setup

    setup = Setup(model or "", endpoint, api_key_env, price, tasks, repeats, stub=stub)
    _replay(case_id, setup, yes, as_json)


@app.command()
def regress(
    case_id: Id,
    run: Annotated[Path | None, typer.Option(metavar="DIR", help="Gate this finished run.")] = None,
    fixed_model: Annotated[str | None, typer.Option(help="Test this model as the fix.")] = None,
    fixed_prompt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Test this as the whole system prompt.")
    ] = None,
    added_prompt: Annotated[str | None, typer.Option(help="Test this instruction.")] = None,
    model: Model = None,
    endpoint: Endpoint = None,
    api_key_env: KeyName = None,
    price: Price = None,
    tasks: Tasks = 30,
    repeats: Repeats = 3,
    stub: Stub = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Test a fix on the case's tasks, and attach the gate's result. Only a pass exits with 0."""
    from governance.interfaces.workflows import case_replays as replays

    if sum(map(bool, (run, fixed_model, fixed_prompt, added_prompt))) != 1:
        raise InputError("give one of --run, --fixed-model, --fixed-prompt and --added-prompt")
    gated: Case | None
    if run:
        with connect(Settings.load()) as client:
            gated, result = replays.attach_gate(client, detail_of(client, case_id).case, run)
        _report_replay(gated, result, as_json)
    else:
        setup = replays.Setup(model or "", endpoint, api_key_env, price, tasks, repeats, stub=stub)
        setup = replace(
            setup, fixed_model=fixed_model, fixed_prompt=fixed_prompt, added_prompt=added_prompt
        )
        gated = _replay(case_id, setup, yes, as_json)
    if gated and gated.gate and gated.gate.verdict != "pass":
        raise typer.Exit(1)


def _replay(case_id: str, setup: "Setup", yes: bool, as_json: bool) -> Case | None:
    from governance.interfaces.rendering.experiments import progress_display
    from governance.interfaces.workflows import case_replays as replays
    from offline_eval.folder import REPORT

    settings, errors = Settings.load(), terminal(stderr=True)
    with connect(settings) as client:
        detail = detail_of(client, case_id)
        setup = replace(setup, model=setup.model or detail.model or "")
        planned = replays.plan(client, settings, detail.case, setup)
    errors.print(plain(f"Wrote {planned.spec_path}. {planned.cost}"), soft_wrap=True)
    if not yes and not (sys.stdin.isatty() and typer.confirm("Run it?", err=True)):
        if as_json:
            print_json_lines([planned.estimate])
        errors.print("No model was called. --yes runs it.")
        return None
    # The store stays free for other commands while the model works.
    with progress_display(errors) as show_progress:
        replays.run(planned, show_progress)
    with connect(settings) as client:
        case, result = replays.attach(client, detail.case, planned)
    _report_replay(case, result, as_json)
    errors.print(plain(f"\nReport: {planned.experiment.folder.path / REPORT}"), soft_wrap=True)
    return case


def _report_replay(case: Case, result: "GateResult | None", as_json: bool) -> None:
    from governance.interfaces.rendering.experiments import show_gate

    console = terminal()
    if result and not as_json:
        show_gate(console, result)
        if any(check.name == "divergence" and check.verdict != "pass" for check in result.checks):
            console.print("--stub FILE.py:FUNCTION names a stub.", style="dim")
        console.print()
    print_changes([case], as_json)
    if not as_json:
        console.print(grid(views.status_rows(case)))
