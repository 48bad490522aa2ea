"""The options and helpers that the subcommands share."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from governance.features.cases import events, operations
from governance.features.cases.detail import CaseDetail, DetailRequest
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import Case, status_of
from governance.interfaces.client import Client
from governance.interfaces.rendering.output import plain, print_json_lines, terminal
from sidecar.errors import InputError
from sidecar.text import counted

if TYPE_CHECKING:
    pass


def one_of(flag: str, description: str, choices: tuple[str, ...]) -> Any:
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
Verdict = Annotated[str, one_of("--as", "The class", events.VERDICTS)]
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


def detail_of(client: Client, case_id: str, **fields: Any) -> CaseDetail:
    return client.call(operations.show_case, DetailRequest(case_id=case_id, **fields))


def print_changes(changed: list[Case], as_json: bool) -> None:
    if as_json:
        print_json_lines(changed)
        return
    for case in changed:
        status = status_of(case, datetime.now(UTC))
        claim = f", claimed by {case.assignee}" if case.assignee else ""
        is_regrouped = case.joined or case.split_from or case.covers
        size = f", with {counted(case.tasks, 'task')}" if is_regrouped else ""
        line = f"{case.case_id[:SHORT_ID]}@{case.revision}: {status}{claim}{size}"
        terminal().print(plain(line))
