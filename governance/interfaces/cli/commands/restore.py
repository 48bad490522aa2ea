"""Read an export back into the store."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, get_args

import typer

from governance.features.lifecycle.archive import SUFFIXES, read_records
from governance.features.lifecycle.operations import RestoreRequest, Stream, restore_records
from governance.interfaces.client import Client, connect
from governance.interfaces.rendering.output import plain, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings

app = typer.Typer()

_BATCH_CHARACTERS = 4 << 20


@app.command(help=__doc__)
def restore(
    folder: Annotated[Path, typer.Argument(help="What `sidecar export` wrote.")],
    decisions: Annotated[
        bool, typer.Option(help="Include decisions. The store must have none of its own.")
    ] = True,
) -> None:
    # Decisions go first, so that their erasures apply to the content.
    files = [
        (stream, path)
        for stream in get_args(Stream)
        for suffix in SUFFIXES
        if (path := folder / f"{stream}{suffix}").is_file() and (decisions or stream != "decisions")
    ]
    if not files:
        raise InputError("holds no export: no events, content or decisions file", folder)
    with connect(Settings.load()) as client:
        rejected = sum(_restore_file(client, stream, path) for stream, path in files)
    raise typer.Exit(2 if rejected else 0)


def _restore_file(client: Client, stream: Stream, path: Path) -> int:
    console, total, rejected = terminal(), 0, 0
    with console.status(f"Restoring {stream}"):
        for batch in _batches(path):
            request = RestoreRequest(stream=stream, records=[record for _, record in batch])
            try:
                answer = client.call(restore_records, request)
            except InputError as error:
                raise InputError(error.cause, path) from None
            for place, cause in answer.rejected.items():
                fault = InputError(f"{cause} (kept as a dead letter)", path, batch[place][0])
                terminal(stderr=True).print(plain(f"error: {fault}"), soft_wrap=True)
            total, rejected = total + len(batch), rejected + len(answer.rejected)
    console.print(plain(f"{path}: {total - rejected:,} records"), soft_wrap=True)
    return rejected


def _batches(path: Path) -> Iterator[list[tuple[int, str]]]:
    batch: list[tuple[int, str]] = []
    size = 0
    for numbered in read_records(path):
        if batch and size + len(numbered[1]) > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
        batch.append(numbered)
        size += len(numbered[1])
    if batch:
        yield batch
