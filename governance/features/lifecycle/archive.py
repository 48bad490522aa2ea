"""An export's files: JSON Lines, or Parquet with each record's JSON beside its envelope."""

import gzip
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path

from sidecar.errors import InputError

SUFFIXES = (".jsonl", ".jsonl.gz", ".parquet")

_ROW_GROUP = 2000
_MAX_LINE = 128 << 20


def write_records(path: Path, records: Iterable[str]) -> int:
    """Return how many there were. The file appears only once it is whole."""
    draft = path.with_name(path.name + ".partial")
    try:
        draft.touch(mode=0o600)
        count = (_write_parquet if path.suffix == ".parquet" else _write_lines)(draft, records)
        draft.replace(path)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    return count


def read_records(path: Path) -> Iterator[tuple[int, str]]:
    """Each record with its line or row, from 1."""
    try:
        yield from _read_parquet(path) if path.suffix == ".parquet" else _read_lines(path)
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise InputError(f"can't be read as an export: {error}", path) from None


def _write_lines(path: Path, records: Iterable[str]) -> int:
    with path.open("w", encoding="utf-8") as file:
        return sum(bool(file.write(record + "\n")) for record in records)


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            if len(line) == _MAX_LINE:
                raise InputError(f"the record is larger than {_MAX_LINE >> 20} MB", path, number)
            if record := str(line).strip():
                yield number, record


def _write_parquet(path: Path, records: Iterable[str]) -> int:
    import pyarrow
    import pyarrow.parquet

    text, time = pyarrow.large_string(), pyarrow.timestamp("us", "UTC")
    schema = pyarrow.schema({"id": text, "type": text, "time": time, "json": text})
    count, remaining = 0, iter(records)
    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        while group := [_columns(record) for record in islice(remaining, _ROW_GROUP)]:
            writer.write_table(pyarrow.Table.from_pylist(group, schema))
            count += len(group)
    return count


def _columns(record: str) -> dict[str, object]:
    fields = json.loads(record)
    return {
        "id": fields["id"],
        "type": fields.get("type") or fields["kind"],
        "time": datetime.fromisoformat(fields["time"]),
        "json": record,
    }


def _read_parquet(path: Path) -> Iterator[tuple[int, str]]:
    import pyarrow.parquet

    batches = pyarrow.parquet.ParquetFile(path).iter_batches(_ROW_GROUP, columns=["json"])
    return enumerate((record for batch in batches for record in batch["json"].to_pylist()), 1)
