"""The subcommands that gather verdicts and put them to use."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from governance.features.cases import operations
from governance.features.cases.feedback import FeedbackRequest
from governance.interfaces.cli import filters
from governance.interfaces.cli.cases.shared import (
    Endpoint,
    KeyName,
    Model,
    detail_of,
)
from governance.interfaces.client import connect
from governance.interfaces.rendering.feedback import feedback_view
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings
from sidecar.text import counted

if TYPE_CHECKING:
    pass

app = typer.Typer()


@app.command()
def sample(
    size: Annotated[int, typer.Option(min=1, max=1000, help="Tasks of each kind.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Draw an audit sample now: unflagged, flagged, high-risk and low-completion tasks."""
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
        terminal().print(feedback_view(found))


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
        named = [detail_of(client, each).case for each in ids or ()]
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
