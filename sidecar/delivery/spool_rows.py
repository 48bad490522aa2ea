"""Events and content as the spool holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sidecar.events import Content, Event

ROW_OVERHEAD = 64

Row = tuple[str, str, bytes]


class Topic(StrEnum):
    EVENTS = "events"
    CONTENT = "content"


@dataclass(frozen=True, slots=True)
class Spooled:
    position: int
    topic: str
    key: str
    """Records with one key stay in order."""
    payload: bytes


def size_of(rows: Sequence[Row]) -> int:
    return sum(len(payload) + ROW_OVERHEAD for _, _, payload in rows)


def as_row(item: Event[Any] | Content) -> Row:
    if isinstance(item, Content):
        if item.recorded_at is None and item.time > (now := datetime.now(UTC)):
            item = item.model_copy(update={"recorded_at": now})
        return Topic.CONTENT, item.owner_id, item.model_dump_json().encode()
    key = getattr(item.body, "conversation_id", None) or getattr(item.body, "task_id", item.id)
    return Topic.EVENTS, key, item.model_dump_json().encode()
