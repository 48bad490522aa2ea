"""List what needs review, and decide it."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from governance.features.cases import events, operations
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.detail import CaseDetail, DetailRequest
from governance.features.cases.feedback import FeedbackRequest
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.queue import CasesRequest
from governance.features.cases.schemas import Case, parse_until, status_of
from governance.interfaces.cli import filters
from governance.interfaces.client import Client, connect
from governance.interfaces.rendering import cases as views
from governance.interfaces.rendering.layout import grid
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings
from sidecar.text import counted

if TYPE_CHECKING:
    from governance.interfaces.workflows.case_replays import Setup
    from offline_eval.analysis.schemas import GateResult

app = typer.Typer(help=__doc__)


def _one_of(flag: str, description: str, choices: tuple[str, ...]) -> Any:
    """Listings show `abnormal stop`, so that is understood too."""

    def parse(text: str) -> str:
        word = "_".join(text.lower().replace("-", " ").split())
        if word not in choices:
            raise InputError(f"{flag}: {text!r} isn't known. Choose from: {', '.join(choices)}.")
        return word

    listed = f"{description}: {', '.join(choices)}."
    return typer.Option(flag, parser=parse, metavar="NAME", help=listed)


_ID_HELP = "A case's id. A unique prefix is enough, and ID@N also insists on revision N."
Id = Annotated[str, typer.Argument(metavar="ID", help="A case's id. A unique prefix is enough.")]
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help=_ID_HELP)]
Note = Annotated[str, typer.Option(help="Kept with the case, redacted.")]
Blind = Annotated[bool, typer.Option("--blind", help="Hide model, arm and every verdict.")]
Verdict = Annotated[str, _one_of("--as", "The class", events.VERDICTS)]
Seen = Annotated[list[str] | None, typer.Option("--task", help="A task that you read. Repeats.")]
Mute = Annotated[str | None, typer.Option(help="Mute its pattern: such as 30d, or until a date.")]
Model = Annotated[str | None, typer.Option(help="By default, the model of the case's task.")]
Endpoint = Annotated[str | None, typer.Option(help="The model's API. By default, the setting.")]
KeyName = Annotated[str | None, typer.Option(help="The variable that holds the API's key.")]
Price = Annotated[str | None, typer.Option(help="Per million tokens in and out, such as 3/15.")]
Tasks = Annotated[int, typer.Option(min=1, max=10_000, help="Replay at most this many.")]
Repeats = Annotated[int, typer.Option(min=1, max=1000)]
Stub = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:FUNCTION", help="Answers tool calls that weren't recorded."),
]
Yes = Annotated[bool, typer.Option("--yes", help="Run it. Otherwise this only shows the cost.")]


@app.callback(invoke_without_command=True)
def cases(
    context: typer.Context,
    everything: Annotated[
        bool, typer.Option("--all", help="Also joined, monitored, closed.")
    ] = False,
    state: Annotated[
        list[str] | None, filters.option("open, joined, monitoring or closed.")
    ] = None,
    source: Annotated[
        list[str] | None, filters.option(", ".join(get_args(events.Source)) + ".")
    ] = None,
    agent: filters.Agent = None,
    assignee: Annotated[str | None, filters.option("Claimed by this reviewer.")] = None,
    search: Annotated[str | None, filters.option("Words of a case, or a task's id.")] = None,
    blind: Blind = False,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="Rows in the table.")] = 40,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    states = state or (list(get_args(events.State)) if everything else None)
    given = filters.given(
        state=states, source=source, agent=agent, assignee=assignee, search=search
    )
    request = CasesRequest(**given, blind=blind, limit=2000 if as_json else limit)
    with connect(Settings.load()) as client:
        if as_json:
            print_json_lines(_every_case(client, request))
            return
        page = client.call(operations.list_cases, request)
    console = terminal()
    if not page.rows:
        console.print("No case matches." if given else "No open cases. --all has the past.")
        return
    console.print(views.case_table(page.rows), "")
    shown = f"{len(page.rows):,} of {page.remaining:,}."
    console.print(f"{shown} Review them with `sidecar console`, or `cases show ID`.", style="dim")


def _every_case(client: Client, request: CasesRequest) -> Iterator[Case]:
    while True:
        page = client.call(operations.list_cases, request)
        yield from page.rows
        if not page.next_cursor:
            return
        request.cursor = page.next_cursor


def _detail(client: Client, case_id: str, **fields: Any) -> CaseDetail:
    return client.call(operations.show_case, DetailRequest(case_id=case_id, **fields))


@app.command()
def show(
    case_id: Id,
    number: Annotated[int, typer.Option(min=1, help="Which of its tasks to show.")] = 1,
    blind: Blind = False,
    as_json: AsJson = False,
) -> None:
    """Show a case's evidence and history."""
    with connect(Settings.load()) as client:
        detail = _detail(client, case_id, position=number - 1, blind=blind)
    if as_json:
        print_json_lines([detail])
    else:
        terminal().print(views.case_view(detail, terminal().width))


def _act(ids: list[str], as_json: bool, seen: list[str] | None = None, **fields: Any) -> list[Case]:
    if seen and len(ids) > 1:
        raise InputError("--task goes with one case")
    if (until := fields.get("until")) is not None:
        fields["until"] = parse_until(until, datetime.now(UTC))
    targets = [
        Target(case_id=case_id, expected_revision=revision or None, task_ids=seen or [])
        for case_id, _, revision in (each.partition("@") for each in ids)
    ]
    request = ActionRequest(cases=targets, **fields)
    with connect(Settings.load()) as client:
        changed = client.call(operations.act_on_cases, request).rows
    _report(changed, as_json)
    return changed


def _report(changed: list[Case], as_json: bool) -> None:
    if as_json:
        print_json_lines(changed)
        return
    for case in changed:
        status = status_of(case, datetime.now(UTC))
        claim = f", claimed by {case.assignee}" if case.assignee else ""
        terminal().print(plain(f"{case.case_id[:SHORT_ID]}@{case.revision}: {status}{claim}"))


@app.command()
def claim(
    ids: Ids,
    take_over: Annotated[bool, typer.Option("--take-over", help="From somebody else.")] = False,
    as_json: AsJson = False,
) -> None:
    """Keep others from deciding a case."""
    _act(ids, as_json, action="claim", take_over=take_over)


@app.command()
def decide(
    ids: Ids,
    verdict: Verdict,
    seen: Seen = None,
    note: Note = "",
    mute: Mute = None,
    keep_open: Annotated[bool, typer.Option("--keep-open", help="Go on with the loop.")] = False,
    blind: Annotated[bool, typer.Option("--blind", help="You read it with --blind.")] = False,
    as_json: AsJson = False,
) -> None:
    """Classify a case, and close it."""
    fields = {"verdict": verdict, "note": note, "keep_open": keep_open, "blind": blind}
    _act(ids, as_json, seen, action="decide", until=mute, **fields)


@app.command()
def label(case_id: Id, verdict: Verdict, seen: Seen = None, as_json: AsJson = False) -> None:
    """Classify some of a case's tasks, and leave the case as it is."""
    _act([case_id], as_json, seen, action="label", verdict=verdict)


@app.command()
def note(case_id: Id, text: str, as_json: AsJson = False) -> None:
    """Add a note."""
    _act([case_id], as_json, action="note", note=text)


@app.command()
def remediate(
    ids: Ids,
    remedy: Annotated[str, _one_of("--remedy", "What was changed", get_args(events.Remedy))],
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Record the fix."""
    _act(ids, as_json, action="remediate", remedy=remedy, note=note)


@app.command()
def monitor(
    ids: Ids,
    until: Annotated[str | None, typer.Option("--for", help="Such as 7d, or a date.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record that the fix is live, which resolves the alert. A recurrence reopens the case."""
    for case in _act(ids, as_json, action="monitor", until=until):
        if case.gate and case.gate.verdict != "pass":
            warning = f"The fix for {case.case_id[:SHORT_ID]} didn't pass its gate."
            terminal(stderr=True).print(warning, style="yellow")


@app.command()
def close(ids: Ids, note: Note = "", mute: Mute = None, as_json: AsJson = False) -> None:
    """Close a case. After monitoring, this is its audit."""
    _act(ids, as_json, action="close", note=note, until=mute)


def _plain_action(action: str, description: str) -> None:
    @app.command(action, help=description)
    def command(ids: Ids, note: Note = "", as_json: AsJson = False) -> None:
        _act(ids, as_json, action=action, note=note)


_plain_action("release", "Give up your claim.")
_plain_action("refer", "Ask for a second opinion, which is given blind.")
_plain_action("reopen", "Put a case back in the queue, and end its mute.")
_plain_action("undo", "Take back your last decision on a case. Both stay on record.")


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
            gated, result = replays.attach_gate(client, _detail(client, case_id).case, run)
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
        detail = _detail(client, case_id)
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
    _report([case], as_json)
    if not as_json:
        console.print(grid(views.status_rows(case)))


@app.command()
def sample(
    size: Annotated[int, typer.Option(min=1, max=1000, help="Tasks of each kind.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Draw an audit sample now: high-risk, low-completion and unflagged tasks."""
    with connect(Settings.load()) as client:
        drawn = client.call(operations.draw_audit_sample, operations.AuditSampleRequest(size=size))
    if as_json:
        print_json_lines({"case_id": each} for each in drawn.case_ids)
    else:
        terminal().print(f"Opened {len(drawn.case_ids):,} from what arrived since the last sample.")


@app.command()
def stats(
    since: filters.Since = None, agent: filters.Agent = None, as_json: AsJson = False
) -> None:
    """Show each signal's precision, rates by class, and agreement between reviewers."""
    request = FeedbackRequest(**filters.given(since=since, agent=agent))
    with connect(Settings.load()) as client:
        found = client.call(operations.show_feedback, request)
    if as_json:
        print_json_lines([found])
    else:
        terminal().print(views.feedback_view(found))


@app.command()
def export(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="These cases. By default, every reviewed task."),
    ] = None,
    suite: Annotated[
        Path | None, typer.Option(metavar="SPEC.yaml", help="Write a regression suite instead.")
    ] = None,
    prompt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The system prompt that the suite tests.")
    ] = None,
    model: Model = None,
    endpoint: Endpoint = None,
    api_key_env: KeyName = None,
    since: filters.Since = None,
    agent: filters.Agent = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print the reviewed tasks and their labels as JSON Lines, or write a regression suite."""
    from governance.interfaces.workflows import case_export as exports

    if prompt and not suite:
        raise InputError("--prompt goes with --suite")
    request = FeedbackRequest(**filters.given(since=since, agent=agent))
    with connect(Settings.load()) as client:
        named = [_detail(client, each).case for each in ids or ()]
        labels = client.call(operations.list_labels, request).rows
        if not suite:
            wanted = {case.case_id for case in named}
            labels = [each for each in labels if each.case_id in wanted or not wanted]
            print_json_lines(exports.labelled_rows(client, labels))
            return
        tasks = exports.tasks_of_cases(client, named) if named else exports.reviewed_tasks(labels)
        tested = {"endpoint": endpoint, "name": model, "api_key_env": api_key_env}
        data, count = exports.write_suite(client, suite, tasks, tested, prompt)
    lines = [
        f"Wrote {suite}, and {counted(count, 'redacted task')} in {data}. To test them:",
        f"  sidecar eval run {suite} && sidecar eval gate {Path('runs', suite.stem)}",
        *([] if prompt else ["They keep their recorded prompt. --prompt FILE tests your own."]),
    ]
    terminal(stderr=True).print(plain("\n".join(lines)), soft_wrap=True)
