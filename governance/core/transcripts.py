"""Reads stored transcripts, whether each is one record or in parts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from governance.core.store import Store
from sidecar.parsing import parse_json
from sidecar.transcript import Transcript
from sidecar.transcript_json import load_transcript
from sidecar.transcript_parts import IN_PARTS, Json, join_parts, parts_named

INCOMPLETE = "Part of the transcript is missing: it is still on its way, or was lost."

_AT_ONCE = 2000
_PARTS = """
SELECT id, owner_id, raw FROM all_content
WHERE kind = 'part' AND owner_id IN {owners:Array(String)} AND id IN {ids:Array(String)}
"""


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
        "SELECT owner_id, version, raw FROM all_content WHERE kind IN {kinds:Array(String)}"
        f" AND version IN (1, {IN_PARTS}) AND owner_id IN {{among:Array(String)}}"
        " ORDER BY time, held DESC",
        task_ids,
        kinds=list(kinds),
    )
    latest = {row["owner_id"]: row for row in rows}
    bodies = {task_id: parse_json(row["raw"])["body"] for task_id, row in latest.items()}
    in_parts = {task_id for task_id, row in latest.items() if row["version"] == IN_PARTS}
    parts = _read_parts(store, [bodies[task_id] for task_id in in_parts])
    found = StoredTranscripts()
    for task_id, body in bodies.items():
        try:
            whole = join_parts(body, parts) if task_id in in_parts else body
        except (KeyError, TypeError):
            found.incomplete.add(task_id)
        else:
            found.whole[task_id] = load_transcript(whole)
    return found


def _read_parts(store: Store, bodies: list[Json]) -> dict[str, Json]:
    parts: dict[str, Json] = {}
    naming = [(str(body.get("parts_owner")), body) for body in bodies]
    # A list of parts names further ones.
    while wanted := sorted(
        {(owner, each) for owner, body in naming for each in parts_named(body) if each not in parts}
    ):
        naming = []
        for start in range(0, len(wanted), _AT_ONCE):
            owners, ids = zip(*wanted[start : start + _AT_ONCE], strict=True)
            for row in store.rows(_PARTS, owners=sorted(set(owners)), ids=list(ids)):
                parts[row["id"]] = body = parse_json(row["raw"])["body"]
                naming.append((row["owner_id"], body))
    return parts
