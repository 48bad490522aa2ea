"""Reads stored transcripts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from governance.core.store import Store
from sidecar.parsing import parse_json
from sidecar.recording import load_transcript
from sidecar.transcript import Transcript


@dataclass(slots=True)
class StoredTranscripts:
    whole: dict[str, Transcript] = field(default_factory=dict)
    incomplete: set[str] = field(default_factory=set)
    """Tasks with a part of their transcript lost, or still on its way."""


def read_transcripts(
    store: Store, task_ids: Iterable[str], kinds: Sequence[str] = ("transcript",)
) -> StoredTranscripts:
    """Each task's latest transcript. A task that has none is left out."""
    rows = store.rows_among(
        "SELECT owner_id, raw FROM all_content WHERE kind IN {kinds:Array(String)}"
        " AND version = 1 AND owner_id IN {among:Array(String)} ORDER BY time, held DESC",
        task_ids,
        kinds=list(kinds),
    )
    latest = {row["owner_id"]: row["raw"] for row in rows}
    return StoredTranscripts(
        {task_id: load_transcript(parse_json(raw)["body"]) for task_id, raw in latest.items()}
    )
