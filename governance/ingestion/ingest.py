"""Validates a batch and inserts it. The spool and Kafka both deliver through here."""

import threading
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from governance.core.decisions import DECISION_PREFIX
from governance.core.erasure import erase_from_store, erasures
from governance.core.store import Store, StoreError
from governance.ingestion.quick_check import plain_content, plain_event
from sidecar.delivery.spool import Topic
from sidecar.errors import describe_invalid
from sidecar.events import OBSERVATIONS, Content, Event, stable_id
from sidecar.parsing import check_cost

HELD = "held_content"

_EVENTS, _CONTENT = str(Topic.EVENTS), str(Topic.CONTENT)
# What the store's monthly partitions and DateTime64 can hold.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
# ClickHouse's codes for a value that can't be parsed or doesn't fit. No outage gives one of them.
_UNREADABLE_VALUE = {6, 38, 41, 69, 72, 321, 407}
_MAX_EVENT_VALUES = 200_000
# Threads can't validate at once anyway. Taking turns lets one insert while the next validates.
_VALIDATING = threading.Lock()


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    origin: str
    """Where it came from, for whoever reads the dead letters."""


def ingest(
    store: Store, deliveries: Iterable[Delivery], *, keep_content: bool = True
) -> Counter[str]:
    """Insert the batch and count the outcomes, or raise StoreError. A bad record is set aside."""
    refused, outcomes = insert_valid(store, deliveries, keep_content)
    store.insert_rows("dead_letters", [_dead_letter(*each) for each in refused.items()])
    return outcomes + Counter(dead_letter=len(refused))


def insert_valid(
    store: Store, deliveries: Iterable[Delivery], keep_content: bool
) -> tuple[dict[Delivery, str], Counter[str]]:
    """Return the bad records with their reasons, and what became of the others."""
    accepted: dict[str, list[Delivery]] = {Topic.CONTENT: [], HELD: [], Topic.EVENTS: []}
    refused: dict[Delivery, str] = {}
    outcomes: Counter[str] = Counter()
    subjects = set()
    forgotten = cache(lambda: erasures(store))
    with _VALIDATING:
        for delivery in deliveries:
            if not keep_content and delivery.topic == Topic.CONTENT:
                outcomes["content_not_kept"] += 1
                continue
            try:
                table, content = _check(delivery)
            except ValueError as error:
                is_content = delivery.topic != Topic.EVENTS
                if is_content and any(each.encode() in delivery.payload for each in forgotten()):
                    outcomes["forgotten"] += 1
                elif isinstance(error, ValidationError):
                    refused[delivery] = describe_invalid(error)
                else:
                    refused[delivery] = str(error)
                continue
            subject = content.subject if content else None
            if (
                content
                and subject
                and subject in forgotten()
                and forgotten()[subject].covers(content)
            ):
                outcomes["forgotten"] += 1
            else:
                accepted[table].append(delivery)
                subjects.add(subject)
    # Content goes first, so that a task marked `content_kept` never shows without its transcript.
    for table, records in accepted.items():
        unreadable = _insert(store, table, records)
        outcomes["stored"] += len(records) - len(unreadable)
        refused |= unreadable
    if subjects - {None}:
        # A `forget` in another process may have finished while this batch was on its way.
        for subject, _ in erasures(store).items() - forgotten().items():
            if subject in subjects:
                erase_from_store(store, subject)
    return refused, outcomes


def _insert(store: Store, table: str, records: list[Delivery]) -> dict[Delivery, str]:
    """One row that the engine can't read fails the insert. Halving the batch finds it."""
    try:
        # In valid JSON a newline can only be white space.
        store.insert_raw(str(table), [each.payload.replace(b"\n", b" ") for each in records])
    except StoreError as error:
        if error.code not in _UNREADABLE_VALUE:
            raise
        if len(records) == 1:
            return {records[0]: f"the store can't read one of its values (code {error.code})"}
        half = len(records) // 2
        return _insert(store, table, records[:half]) | _insert(store, table, records[half:])
    return {}


def insert_events(store: Store, events: Sequence[Event[Any]]) -> None:
    """Insert events that the consumer side derived itself."""
    store.insert_raw("events", [event.model_dump_json().encode() for event in events])


def _check(delivery: Delivery) -> tuple[str, Content | None]:
    """Return its table, and the record where it is content."""
    table, content = delivery.topic, None
    if table == _EVENTS and (event := plain_event(delivery.payload)):
        time = event.time
    elif table == _EVENTS:
        if len(delivery.payload) > _MAX_EVENT_VALUES:
            check_cost(delivery.payload, _MAX_EVENT_VALUES)
        time = _check_event(delivery.payload)
    elif table == _CONTENT:
        content = plain_content(delivery.payload) or _check_content(delivery.payload)
        time = content.time
        table = HELD if content.held else table
    else:
        raise ValueError("unknown topic")
    if not _EARLIEST <= time < _LATEST:
        raise ValueError(f"time: must lie between {_EARLIEST.year} and {_LATEST.year}")
    return table, content


def _check_content(payload: bytes) -> Content:
    if len(payload) > _MAX_EVENT_VALUES:
        # Without its body: pydantic would hold that twice, and once more for each missing field.
        check_cost(payload)
        fields = from_json(payload)
        if isinstance(fields, dict) and isinstance(fields.get("body"), dict):
            payload = to_json(fields | {"body": {}})
        check_cost(payload, _MAX_EVENT_VALUES)
    return Content.model_validate_json(payload, strict=True)


def _check_event(payload: bytes) -> datetime:
    envelope = Event[dict[str, Any]].model_validate_json(payload, strict=True)
    if envelope.type.startswith(DECISION_PREFIX):
        raise ValueError("a decision can only be made through the API")
    # A type or version that we don't know is kept as it is, for a later version to read.
    if model := _event_models().get((envelope.type, envelope.version)):
        return _time_of(model.model_validate_json(payload, strict=True))
    return envelope.time


def _time_of(event: Event[Any]) -> datetime:
    if (stopped_at := vars(event.body).get("stopped_at")) and stopped_at != event.time:
        raise ValueError("body.stopped_at: must equal the event's time")
    return event.time


@cache
def _event_models() -> dict[tuple[str, int], type[Event[Any]]]:
    return {(body.type, body.version): Event[body] for body in OBSERVATIONS}  # type: ignore[valid-type]


def _dead_letter(delivery: Delivery, reason: str) -> dict[str, str]:
    payload = b64encode(delivery.payload).decode()
    return {
        "id": stable_id(delivery.topic, payload),
        "topic": delivery.topic,
        "origin": delivery.origin,
        "reason": reason,
        "payload_base64": payload,
    }
