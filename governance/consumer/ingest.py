"""Validates a batch and inserts it. The spool and Kafka both deliver through here."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from pydantic import ValidationError

from governance.decisions import DECISION_PREFIX
from governance.lifecycle.erased import erasures
from governance.store import Store
from sidecar.delivery.spool import Topic
from sidecar.errors import describe_invalid
from sidecar.events import OBSERVATIONS, Content, Event, stable_id

# What the store's monthly partitions and DateTime64 can hold.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Delivery:
    topic: str
    payload: bytes
    origin: str
    """Where it came from, for whoever reads the dead letters."""


def ingest(store: Store, deliveries: Iterable[Delivery]) -> None:
    """Insert the batch, or raise StoreError. A bad record becomes a dead letter."""
    accepted: dict[str, list[bytes]] = {Topic.CONTENT: [], Topic.EVENTS: []}
    dead_letters = []
    forgotten = cache(lambda: erasures(store))
    for delivery in deliveries:
        try:
            subject, time = _check(delivery)
        except ValueError as error:
            dead_letters.append(_dead_letter(delivery, error))
            continue
        if not (subject and subject in forgotten() and time <= forgotten()[subject]):
            # In valid JSON a newline can only be white space.
            accepted[delivery.topic].append(delivery.payload.replace(b"\n", b" "))
    store.insert_rows("dead_letters", dead_letters)
    # Content goes first, so that a task never shows without the transcript that it promises.
    store.insert_raw("content", accepted[Topic.CONTENT])
    store.insert_raw("events", accepted[Topic.EVENTS])


def insert_events(store: Store, events: Sequence[Event[Any]]) -> None:
    """Insert events that the consumer side derived itself."""
    store.insert_raw("events", [event.model_dump_json().encode() for event in events])


def _check(delivery: Delivery) -> tuple[str | None, datetime]:
    """Return the subject, where this is content that has one, and the time."""
    subject = None
    if delivery.topic == Topic.CONTENT:
        content = Content.model_validate_json(delivery.payload, strict=True)
        subject, time = content.subject, content.time
    elif delivery.topic == Topic.EVENTS:
        time = _check_event(delivery.payload)
    else:
        raise ValueError("unknown topic")
    if not _EARLIEST <= time < _LATEST:
        raise ValueError(f"time: must lie between {_EARLIEST.year} and {_LATEST.year}")
    return subject, time


def _check_event(payload: bytes) -> datetime:
    envelope = Event[dict[str, Any]].model_validate_json(payload, strict=True)
    if envelope.type.startswith(DECISION_PREFIX):
        raise ValueError("a decision can only be made through the API")
    # A type or version that we don't know is kept as it is, for a later version to read.
    if model := _event_models().get((envelope.type, envelope.version)):
        body = model.model_validate_json(payload, strict=True).body
        if getattr(body, "stopped_at", envelope.time) != envelope.time:
            raise ValueError("body.stopped_at: must equal the event's time")
    return envelope.time


@cache
def _event_models() -> dict[tuple[str, int], type[Event[Any]]]:
    return {(body.type, body.version): Event[body] for body in OBSERVATIONS}  # type: ignore[valid-type]


def _dead_letter(delivery: Delivery, error: ValueError) -> dict[str, str]:
    payload = b64encode(delivery.payload).decode()
    return {
        "id": stable_id(delivery.topic, payload),
        "topic": delivery.topic,
        "origin": delivery.origin,
        "reason": describe_invalid(error) if isinstance(error, ValidationError) else str(error),
        "payload_base64": payload,
    }
