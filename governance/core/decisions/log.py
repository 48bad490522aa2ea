"""The one writer of decisions."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from governance.core.decisions.schemas import Decision, DecisionBody, chain_digest
from governance.core.errors import ConflictError
from governance.core.store import Store
from sidecar.errors import InputError, describe_invalid
from sidecar.events import stable_id
from sidecar.times import to_milliseconds


@dataclass(frozen=True, slots=True)
class Draft:
    body: DecisionBody
    entity: str
    expected_revision: int | None = None
    """The entity's revision as the author last saw it: 0 for a new one, None for any."""


class DecisionLog:
    def __init__(self, store: Store, key: bytes) -> None:
        self.key = key
        self._store = store
        self._lock = threading.Lock()

    def append(self, drafts: Sequence[Draft], actor: str) -> list[Decision]:
        """Store all the decisions before returning, or none where a revision is stale."""
        if not drafts:
            return []
        with self._lock:
            revisions = self._revisions({draft.entity for draft in drafts})
            sequence, previous = self.head()
            now = to_milliseconds(datetime.now(UTC))
            entries = []
            for draft in drafts:
                revision = revisions.get(draft.entity, 0)
                if draft.expected_revision not in (None, revision):
                    raise ConflictError(
                        f"{draft.entity} has changed: it is at revision {revision}, not"
                        f" {draft.expected_revision}. Look at it again."
                    )
                sequence += 1
                revisions[draft.entity] = revision + 1
                entry = Decision(
                    id=stable_id(draft.entity, revision + 1),
                    type=draft.body.type,
                    version=draft.body.version,
                    time=now,
                    body=draft.body.model_dump(mode="json"),
                    sequence=sequence,
                    actor=actor,
                    entity=draft.entity,
                    revision=revision + 1,
                    previous=previous,
                    digest="",
                ).model_dump(mode="json")
                previous = entry["digest"] = chain_digest(self.key, entry)
                entries.append(entry)
            self._store.insert_raw("decision_rows", [json.dumps(e).encode() for e in entries])
        return [Decision.model_validate(entry) for entry in entries]

    def restore(self, exported: Sequence[str]) -> None:
        """Store exported decisions, in order, if they match this chain or continue it."""
        with self._lock:
            sequence, previous = self.head()
            decisions = [self._signed_decision(text) for text in exported]
            places = [decision.sequence for decision in decisions] or [0]
            overlap = self._select(
                "sequence BETWEEN {low:UInt64} AND {high:UInt64}", low=min(places), high=max(places)
            )
            stored = {decision.sequence: decision.digest for decision in overlap}
            fresh = []
            for decision, text in zip(decisions, exported, strict=True):
                if decision.sequence <= sequence:
                    fits = stored.get(decision.sequence) == decision.digest
                else:
                    fits = (decision.sequence, decision.previous) == (sequence + 1, previous)
                    sequence, previous = decision.sequence, decision.digest
                    fresh.append(text.replace("\n", " ").encode())
                if not fits:
                    raise ConflictError(
                        f"decision {decision.sequence} doesn't continue the store's audit chain."
                        " Restore into a new store, or leave them out with --no-decisions."
                    )
            self._store.insert_raw("decision_rows", fresh)

    def _signed_decision(self, text: str) -> Decision:
        try:
            decision = Decision.model_validate_json(text)
        except ValidationError as error:
            raise InputError(f"not a decision: {describe_invalid(error)}") from None
        if chain_digest(self.key, json.loads(text)) != decision.digest:
            raise InputError(
                f"decision {decision.sequence} was changed, or signed with another key. Set"
                " SIDECAR_API_AUDIT_KEY to what private/audit.key held where it was exported."
            )
        return decision

    def head(self) -> tuple[int, str]:
        """The last decision's sequence and digest."""
        last = last_entry(self._store)
        return (last["sequence"], last["digest"]) if last else (0, "")

    def about(self, entity: str) -> list[Decision]:
        return self._select("entity = {entity:String}", entity=entity)

    def after(self, sequence: int, entity_prefix: str = "") -> list[Decision]:
        """The decisions after a sequence number, for a reader that builds state from them."""
        return self._select(
            "sequence > {sequence:UInt64} AND startsWith(entity, {prefix:String})",
            sequence=sequence,
            prefix=entity_prefix,
        )

    def _select(self, where: str, **parameters: object) -> list[Decision]:
        sql = f"SELECT raw FROM decisions WHERE {where} ORDER BY sequence"
        rows = self._store.rows(sql, **parameters)
        return [Decision.model_validate_json(row["raw"]) for row in rows]

    def _revisions(self, entities: set[str]) -> dict[str, int]:
        rows = self._store.rows_among(
            "SELECT entity, max(revision) AS latest FROM decision_rows"
            " WHERE entity IN {among:Array(String)} GROUP BY entity",
            entities,
        )
        return {row["entity"]: row["latest"] for row in rows}


def last_entry(store: Store) -> dict[str, Any] | None:
    """The chain's last decision, as the JSON that was signed."""
    raw = store.value("SELECT raw FROM decision_rows ORDER BY sequence DESC LIMIT 1")
    return json.loads(raw) if raw else None
