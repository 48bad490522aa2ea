"""Which parts of transcripts a producer has lately put into the spool, and needn't send again."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache

from sidecar.events import Content, Event, stable_id
from sidecar.transcript_parts import LongTranscript

RESEND_SECONDS = 3600
"""After this long a part is sent afresh, so the store may delete an older, unused one."""

# Made on first use, so the spool's format stays as it was.
_TABLE = "CREATE TABLE IF NOT EXISTS erasures (subject TEXT PRIMARY KEY, until REAL NOT NULL)"
_ERASURE_SECONDS = 600
"""Longer than it takes to forget a subject."""
_REMEMBERED_PARTS = 200_000
_EVICTIONS = "SELECT value FROM counters WHERE name = 'dropped_content_spool_full'"

Item = Event[Any] | Content


@dataclass(slots=True)
class _Sent:
    earliest: float
    """The earliest time that any of them is dated or was sent at."""
    since: float = field(default_factory=time.monotonic)
    ids: set[str] = field(default_factory=set)


class SentParts:
    """Not thread-safe. Whenever a part may have been lost since, it is sent again."""

    def __init__(self, *, hears_of_erasures: bool) -> None:
        self._hears_of_erasures = hears_of_erasures
        self._by_owner: TTLCache[str, _Sent] = TTLCache(
            _REMEMBERED_PARTS, RESEND_SECONDS, getsizeof=lambda sent: len(sent.ids) + 5
        )
        self._evictions: object = None

    def records(self, db: sqlite3.Connection, items: Sequence[Item]) -> list[Item]:
        """The items, with each long transcript as its new parts and then its own record."""
        records: list[Item] = []
        for item in items:
            records += self._cut(db, item) if isinstance(item, LongTranscript) else [item]
        return records

    def take_back(self, records: Iterable[Content]) -> None:
        """These didn't reach the spool."""
        for record in records:
            if sent := self._by_owner.get(record.owner_id):
                sent.ids.discard(record.id)

    def clear(self) -> None:
        self._by_owner.clear()

    def _cut(self, db: sqlite3.Connection, transcript: LongTranscript) -> list[Content]:
        if (evictions := db.execute(_EVICTIONS).fetchall()) != self._evictions:
            self._evictions = evictions
            self.clear()
        dated = min(transcript.time.timestamp(), time.time())
        sent = self._by_owner.pop(transcript.parts_owner, None)
        if not (sent and self._is_still_stored(db, transcript, sent)):
            sent = _Sent(dated)
        record, bodies = transcript.cut()
        parts = [transcript.part(key, body) for key, body in bodies.items() if key not in sent.ids]
        sent.ids.update(part.id for part in parts)
        sent.earliest = min(sent.earliest, dated)
        if len(sent.ids) < _REMEMBERED_PARTS // 2:
            self._by_owner[transcript.parts_owner] = sent
        return [*parts, record]

    def _is_still_stored(
        self, db: sqlite3.Connection, transcript: LongTranscript, sent: _Sent
    ) -> bool:
        if time.monotonic() - sent.since > RESEND_SECONDS:
            return False
        if not transcript.subject:
            return True
        if not (self._hears_of_erasures or transcript.held):
            return False
        db.execute(_TABLE)
        erased = "SELECT 1 FROM erasures WHERE subject = ? AND until >= ?"
        return not db.execute(erased, [stable_id(transcript.subject), sent.earliest]).fetchall()


def note_erasure(db: sqlite3.Connection, subject: str) -> None:
    until = time.time() + _ERASURE_SECONDS
    db.execute(_TABLE)
    db.execute("INSERT OR REPLACE INTO erasures VALUES (?, ?)", [stable_id(subject), until])
