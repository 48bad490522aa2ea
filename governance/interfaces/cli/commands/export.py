"""Write events, content and decisions to a folder: the backup."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, get_args

import typer

from governance.features.lifecycle.archive import write_records
from governance.features.lifecycle.operations import ExportRequest, Stream, export_records
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import plain, terminal
from sidecar.errors import InputError
from sidecar.settings import Settings

app = typer.Typer()

_PAGE_ROWS = {"content": 200}


class Format(StrEnum):
    JSONL = "jsonl"
    PARQUET = "parquet"


@app.command(help=__doc__)
def export(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    file_format: Annotated[Format, typer.Option("--format")] = Format.JSONL,
    content: Annotated[bool, typer.Option(help="Include transcripts and notes.")] = True,
) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(error.strerror or str(error), folder) from None
    if any(folder.iterdir()):
        raise InputError("an export needs a new or empty folder", folder)
    console = terminal()
    with connect(Settings.load()) as client:
        for stream in get_args(Stream):
            if stream == "content" and not content:
                continue
            path = folder / f"{stream}.{file_format}"
            request = ExportRequest(stream=stream, limit=_PAGE_ROWS.get(stream, 5000))
            with console.status(f"Exporting {stream}"):
                count = write_records(path, client.every_row(export_records, request))
            console.print(plain(f"{path}: {count:,} records"), soft_wrap=True)
