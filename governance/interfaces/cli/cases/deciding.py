"""The subcommands that record a decision."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from governance.features.cases import events, operations
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import Case, parse_until
from governance.interfaces.cli.cases.shared import (
    Id,
    Ids,
    Mute,
    Note,
    Seen,
    Verdict,
    one_of,
    print_changes,
)
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import AsJson, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings

if TYPE_CHECKING:
    pass

app = typer.Typer()

Cover = Annotated[
    bool, typer.Option("--cover", help="With false_flag: tasks like these no longer reopen it.")
]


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
    print_changes(changed, as_json)
    return changed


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
    cover: Cover = False,
    keep_open: Annotated[bool, typer.Option("--keep-open", help="Go on with the loop.")] = False,
    blind: Annotated[bool, typer.Option("--blind", help="You read it with --blind.")] = False,
    as_json: AsJson = False,
) -> None:
    """Classify a case, and close it."""
    fields = {"verdict": verdict, "note": note, "keep_open": keep_open, "blind": blind}
    _act(ids, as_json, seen, action="decide", until=mute, cover=cover, **fields)


@app.command()
def label(
    case_id: Id, verdict: Verdict, seen: Seen = None, cover: Cover = False, as_json: AsJson = False
) -> None:
    """Classify some of a case's tasks, and leave the case as it is."""
    _act([case_id], as_json, seen, action="label", verdict=verdict, cover=cover)


@app.command()
def merge(ids: Ids, note: Note = "", as_json: AsJson = False) -> None:
    """Merge cases of one problem into the first. Each keeps its id and history."""
    _act(ids, as_json, action="merge", note=note)


@app.command()
def split(
    case_id: Id,
    task: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Move this task to a new case. Repeats.")
    ] = None,
    with_duplicates: Annotated[
        bool, typer.Option("--with-duplicates", help="Move those folded with it too.")
    ] = False,
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Move tasks to a new case. With no --task, separate merged cases again."""
    if with_duplicates and not task:
        raise InputError("--with-duplicates goes with --task")
    _act([case_id], as_json, task, action="split", with_duplicates=with_duplicates, note=note)


@app.command()
def note(case_id: Id, text: str, as_json: AsJson = False) -> None:
    """Add a note."""
    _act([case_id], as_json, action="note", note=text)


@app.command()
def remediate(
    ids: Ids,
    remedy: Annotated[str, one_of("--remedy", "What was changed", get_args(events.Remedy))],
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
_plain_action("reopen", "Put a case back in the queue, and end its mute and its covers.")
_plain_action("uncover", "End the covers of a false flag, and put the case back in the queue.")
_plain_action("undo", "Take back your last decision on a case. Both stay on record.")
