"""Verify the chain of decisions, or export a period's evidence."""

from pathlib import Path
from typing import Annotated

import typer

from governance.core.api_settings import ApiSettings
from governance.core.decisions.writer import audit_key
from governance.features.audit import chain
from governance.features.audit.operations import (
    EntriesRequest,
    VerifyRequest,
    list_entries,
    verify_chain,
)
from governance.features.audit.report import Evidence, write_report
from governance.features.lifecycle.archive import read_records
from governance.features.tasks.operations import list_rates
from governance.features.tasks.rates import RatesRequest
from governance.interfaces.cli import filters
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings

app = typer.Typer(help=__doc__, no_args_is_help=True)

Checkpoint = Annotated[
    str | None, typer.Option(help="One printed earlier. With it, truncation is detected too.")
]


@app.command()
def verify(
    file: Annotated[
        Path | None, typer.Argument(help="A decisions file from `sidecar export`, not the store.")
    ] = None,
    checkpoint: Checkpoint = None,
    as_json: AsJson = False,
) -> None:
    """Find an edited, removed or reordered entry. Exits with 1 if there is one."""
    settings = Settings.load()
    if file and file.suffix.lower() in (".csv", ".html"):
        raise InputError(
            "is a report, which leaves out what the signatures cover."
            " Give the decisions file that `sidecar export` writes.",
            file,
        )
    if file:
        entries = ((record, True) for _, record in read_records(file))
        result = chain.verify(entries, audit_key(settings, ApiSettings.load()), checkpoint)
    else:
        with connect(settings) as client:
            result = client.call(verify_chain, VerifyRequest(checkpoint=checkpoint))
    if as_json:
        print_json_lines([result])
    else:
        _print_verification(result)
    raise typer.Exit(0 if result.is_intact else 1)


@app.command()
def export(
    out: Annotated[Path, typer.Option(help="The folder to write into.")] = Path("audit"),
    since: filters.Since = None,
    until: filters.Until = None,
    checkpoint: Checkpoint = None,
) -> None:
    """Write a period's decisions and rates as HTML and CSV. Exits with 1 if the chain is broken."""
    request = EntriesRequest(**filters.given(since=since, until=until), limit=5000)
    if request.since and request.until and request.since >= request.until:
        raise InputError("--since must come before --until")
    period = RatesRequest(since=request.since, until=request.until, by=["agent", "model"])
    with connect(Settings.load()) as client:
        result = client.call(verify_chain, VerifyRequest(checkpoint=checkpoint))
        entries = list(client.every_row(list_entries, request))
        rates = client.call(list_rates, period).rows
    try:
        out.mkdir(parents=True, exist_ok=True)
        paths = write_report(Evidence(request.since, request.until, result, entries, rates), out)
    except OSError as error:
        raise InputError(error.strerror or str(error), error.filename or out) from None
    _print_verification(result)
    for path in paths:
        terminal().print(plain(f"Wrote {path}"), soft_wrap=True)
    raise typer.Exit(0 if result.is_intact else 1)


def _print_verification(result: chain.Verification) -> None:
    console = terminal()
    if not result.is_intact:
        console.print("The chain is broken.", *result.faults, sep="\n", style="red")
        return
    if not result.entries:
        console.print("There are no entries to verify. Is this the right place?", style="yellow")
        return
    console.print(f"The chain is intact. Entries: {result.entries:,}.", style="green")
    if result.checkpoint:
        console.print("Keep this checkpoint elsewhere, and give it next time as --checkpoint:")
        console.print(result.checkpoint, soft_wrap=True)
