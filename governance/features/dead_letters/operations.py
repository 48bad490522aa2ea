"""The API's operations on dead letters: the records that the consumer couldn't accept."""

from base64 import b64decode
from datetime import datetime

from pydantic import Field

from governance.core.errors import NotFoundError
from governance.core.operation import Access, Answer, Caller, Page, PagedRequest, Request, operation
from governance.core.service import Service
from governance.core.store import Store
from governance.ingestion.ingest import Delivery, insert_valid

_FIELDS = "id, topic, origin, reason, ingested_at"
_RETRIED_AT_ONCE = 200


class DeadLetter(Answer):
    id: str
    topic: str
    origin: str = Field(description="`TOPIC:PARTITION:OFFSET`, or `spool:POSITION`.")
    reason: str
    ingested_at: datetime


class WholeDeadLetter(DeadLetter):
    payload_base64: str


class DeadLetterRequest(Request):
    id: str = Field(min_length=1)


class Selection(Request):
    ids: list[str] | None = Field(max_length=2000, description="Null selects every dead letter.")


class Handled(Answer):
    removed: int
    remaining: int = Field(description="Of those selected.")


@operation("GET", "/dead-letters", Access.VIEWER)
def list_dead_letters(service: Service, caller: Caller, request: PagedRequest) -> Page[DeadLetter]:
    """The records that weren't accepted, with their origin and the reason, by id."""
    rows = service.store.rows(
        f"SELECT {_FIELDS} FROM dead_letters FINAL WHERE id > {{after:String}}"
        f" ORDER BY id LIMIT {request.limit + 1}",
        after=request.cursor or "",
    )
    shown = [DeadLetter(**row) for row in rows[: request.limit]]
    return Page[DeadLetter](rows=shown, next_cursor=shown[-1].id if rows[len(shown) :] else None)


@operation("GET", "/dead-letters/{id}", Access.ADMIN)
def show_dead_letter(
    service: Service, caller: Caller, request: DeadLetterRequest
) -> WholeDeadLetter:
    """One dead letter with its bytes, which nothing has redacted."""
    return _whole(service.store, _selected(service.store, [request.id]))[0]


@operation("POST", "/dead-letters/retry", Access.ADMIN)
def retry_dead_letters(service: Service, caller: Caller, request: Selection) -> Handled:
    """Offer dead letters to the store again, as after an upgrade. Those still bad remain."""
    store, accepted = service.store, list[str]()
    ids = _selected(store, request.ids)
    for start in range(0, len(ids), _RETRIED_AT_ONCE):
        deliveries = {
            each.id: Delivery(each.topic, b64decode(each.payload_base64), each.origin)
            for each in _whole(store, ids[start : start + _RETRIED_AT_ONCE])
        }
        refused, _ = insert_valid(store, deliveries.values(), service.settings.keep_content)
        accepted += [id_ for id_, delivery in deliveries.items() if delivery not in refused]
    _remove(store, accepted)
    return Handled(removed=len(accepted), remaining=len(ids) - len(accepted))


@operation("POST", "/dead-letters/discard", Access.ADMIN)
def discard_dead_letters(service: Service, caller: Caller, request: Selection) -> Handled:
    """Delete dead letters for good."""
    ids = _selected(service.store, request.ids)
    _remove(service.store, ids)
    return Handled(removed=len(ids), remaining=0)


def _selected(store: Store, ids: list[str] | None) -> list[str]:
    query = "SELECT DISTINCT id FROM dead_letters"
    if ids is None:
        return [row["id"] for row in store.rows(query)]
    found = [r["id"] for r in store.rows_among(query + " WHERE id IN {among:Array(String)}", ids)]
    if missing := sorted(set(ids) - set(found)):
        raise NotFoundError(f"no dead letter has the id {missing[0]}")
    return found


def _whole(store: Store, ids: list[str]) -> list[WholeDeadLetter]:
    rows = store.rows_among(
        f"SELECT {_FIELDS}, payload_base64 FROM dead_letters FINAL"
        " WHERE id IN {among:Array(String)}",
        ids,
    )
    return [WholeDeadLetter(**row) for row in rows]


def _remove(store: Store, ids: list[str]) -> None:
    # A lightweight DELETE would only hide the bytes, where `forget` couldn't find them.
    for start in range(0, len(ids), 2000):
        store.command(
            "ALTER TABLE dead_letters DELETE WHERE id IN {ids:Array(String)}"
            " SETTINGS mutations_sync = 1",
            ids=ids[start : start + 2000],
        )
