"""Checks the chain. Each entry is signed, and names its place and the entry before it."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime

from pydantic import Field, ValidationError

from governance.core.decisions import Decision
from governance.core.decisions.schemas import chain_digest
from governance.core.operation import Answer
from governance.core.store import Store
from sidecar.errors import InputError

MAX_FAULTS = 100
_PAGE = 20_000
_COPIED_COLUMNS = ("id", "version", "type", "sequence", "actor", "entity", "revision")


class Verification(Answer):
    is_intact: bool
    entries: int
    faults: list[str]
    checkpoint: str | None = Field(description="Keep it elsewhere, to detect truncation later.")


def verify(entries: Iterable[tuple[str, bool]], key: bytes, checkpoint: str | None) -> Verification:
    """Takes each entry's JSON, in order, and whether its table's columns agree with it."""
    known_place, known_digest = _read_checkpoint(checkpoint)
    faults: list[str] = []
    count = signed = place = highest = 0
    digest: str | None = ""
    for count, (text, columns_agree) in enumerate(entries, 1):  # noqa: B007
        entry = _signed_entry(text, key)
        if entry is None or not columns_agree:
            faults.append(f"The entry after {place} was edited.")
            place, digest = place + 1, None
            continue
        signed += 1
        if fault := _misplacement(entry, place, digest):
            faults.append(fault)
        if entry.sequence == known_place and entry.digest != known_digest:
            faults.append(f"Entry {known_place} isn't the checkpoint's: the chain was rewritten.")
        place, digest, highest = entry.sequence, entry.digest, max(highest, entry.sequence)
    if max(highest, place) < known_place:
        faults.append(
            f"The chain ends at {place}, before the checkpoint's {known_place}: it was truncated."
        )
    if count > 1 and not signed:
        faults = ["No entry has this key's signature. Is SIDECAR_API_AUDIT_KEY the right one?"]
    return Verification(
        is_intact=not faults,
        entries=count,
        faults=faults[:MAX_FAULTS],
        checkpoint=f"{place}:{digest}" if count and not faults else None,
    )


def _misplacement(entry: Decision, place: int, digest: str | None) -> str | None:
    if entry.sequence > place + 1:
        gap = f"Entries {place + 1} to {entry.sequence - 1} are"
        gap = f"Entry {place + 1} is" if entry.sequence == place + 2 else gap
        return f"{gap} missing before {entry.sequence}: removed or moved."
    if entry.sequence <= place:
        return f"Entry {entry.sequence} comes after {place}: reordered or written twice."
    if digest not in (None, entry.previous):
        return f"Entry {entry.sequence} doesn't follow from entry {place}."
    return None


def _signed_entry(text: str, key: bytes) -> Decision | None:
    try:
        entry = Decision.model_validate_json(text)
    except ValidationError:
        return None
    # A repeated key could show SQL one value and the signature another.
    fields = json.loads(text, object_pairs_hook=_unique)
    return entry if chain_digest(key, fields) == entry.digest else None


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    return fields if len(fields) == len(pairs) else {}


def _read_checkpoint(checkpoint: str | None) -> tuple[int, str]:
    if checkpoint is None:
        return 0, ""
    place, _, digest = checkpoint.strip().partition(":")
    if not place.isdecimal() or len(place) > 18 or len(digest) != 64:
        raise InputError("a checkpoint is NUMBER:DIGEST, as `audit verify` printed it")
    return int(place), digest.lower()


def stored_entries(store: Store) -> Iterator[tuple[str, bool]]:
    after = -1
    while places := store.rows(
        "SELECT DISTINCT sequence FROM decision_rows WHERE sequence > {after:Int128}"
        f" ORDER BY sequence LIMIT {_PAGE}",
        after=after,
    ):
        # Not FINAL, which would hide one of two different entries in one place.
        rows = store.rows(
            f"SELECT DISTINCT raw, time, {', '.join(_COPIED_COLUMNS)} FROM decision_rows"
            " WHERE sequence > {after:Int128} AND sequence <= {last:UInt64} ORDER BY sequence",
            after=after,
            last=places[-1]["sequence"],
        )
        yield from ((row["raw"], _columns_agree(row)) for row in rows)
        after = places[-1]["sequence"]


def _columns_agree(row: dict[str, str]) -> bool:
    """Queries read the columns, so an edit to one of them counts too."""
    try:
        entry = Decision.model_validate_json(row["raw"])
    except ValidationError:
        return False
    is_copied = all(row[name] == getattr(entry, name) for name in _COPIED_COLUMNS)
    return is_copied and datetime.fromisoformat(row["time"]) == entry.time
