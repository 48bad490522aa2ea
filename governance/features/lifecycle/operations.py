"""The API's operations that erase, rebuild, export and restore."""

import json
import secrets
import sqlite3
from contextlib import suppress
from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from governance.core.decisions import Draft
from governance.core.erasure import erase_comments, erase_from_store, forgetting
from governance.core.errors import BadCursorError
from governance.core.operation import Access, Answer, Caller, Page, PagedRequest, Request, operation
from governance.core.service import Service
from governance.features.experiments.erasure import forget_subject as clean_experiments
from governance.features.lifecycle.damage import list_damage as list_damage
from governance.features.lifecycle.damage import repair
from governance.ingestion.ingest import Delivery, ingest
from governance.ingestion.reports import ReportMatcher
from governance.ingestion.spool import drain
from sidecar.keys import hash_key
from sidecar.redaction import Redactor

Stream = Literal["decisions", "content", "events"]


class ForgetRequest(Request):
    subject: str = Field(min_length=1, description="As the agent gave it. Only its hash is kept.")


class Forgotten(Answer):
    subject_hash: str
    tasks: int = Field(description="Their records stay: they hold no text.")
    content: int
    held_content: int = 0
    comments: int = 0
    dead_letters: int
    spooled: int
    experiment_folders: list[str]
    is_off_disk: bool = Field(description="False where deleted bytes still await cleanup.")
    kafka: str | None = Field(description="How long Kafka may still hold a copy.")


@operation("POST", "/forget", Access.ADMIN)
def forget_subject(service: Service, caller: Caller, request: ForgetRequest) -> Forgotten:
    """Erase a subject's content from every store that we own, and refuse it if it comes again."""
    subject = Redactor(hash_key(service.settings)).subject(request.subject)
    service.part(ReportMatcher).run()  # Only its task tells whose a comment is.
    draft = Draft(forgetting(service.store, subject), f"subject:{subject}")
    service.decisions.append([draft], caller.name)
    with suppress(sqlite3.OperationalError):  # A spool that takes nothing gets no transcript.
        service.spool.announce_erasure(subject)
    # Waits for a batch that was checked before the decision was stored.
    drain(service)
    comments = erase_comments(service.store)
    erased, is_off_disk = erase_from_store(service.store, subject)
    try:
        spooled = service.spool.erase(subject)
    except sqlite3.OperationalError:
        spooled, is_off_disk = 0, False
    tasks = "SELECT count() FROM tasks WHERE subject = {subject:String}"
    return Forgotten(
        **erased,
        comments=comments,
        subject_hash=subject,
        tasks=service.store.value(tasks, subject=subject),
        spooled=spooled,
        experiment_folders=clean_experiments(service, subject),
        is_off_disk=is_off_disk,
        kafka=_kafka_notice(service),
    )


def _kafka_notice(service: Service) -> str | None:
    if not service.spool.kafka.brokers:
        return None
    from sidecar.delivery.kafka.cluster import KafkaUnavailableError, content_lifetime

    topic = service.spool.kafka.content_topic
    try:
        lifetime = content_lifetime(service.spool.kafka)
    except KafkaUnavailableError as error:
        return (
            f"Kafka may hold a copy for as long as {topic} retains it, which can't be read: {error}"
        )
    if lifetime is None:
        return f"Kafka may hold a copy indefinitely: {topic} has no limit in time."
    return f"Kafka may hold a copy in {topic} for {lifetime.total_seconds() / 3600:g} hours more."


class RebuildRequest(Request):
    accept_loss: bool = Field(False, description="Delete the damaged parts that nothing restores.")


class Rebuilt(Answer):
    rows: dict[str, int]


@operation("POST", "/rebuild", Access.ADMIN)
def rebuild_tables(service: Service, caller: Caller, request: RebuildRequest) -> Rebuilt:
    """Recreate every derived table from the events."""
    # A program written for 0.1.0 passes a plain `Request`.
    return Rebuilt(rows=repair(service.store, accepts_loss=getattr(request, "accept_loss", False)))


class ExportRequest(PagedRequest):
    stream: Stream


# Each table, and the first column of its sorting key with its type. The second is `id`.
_SORTED_BY = {
    "decisions": ("decision_rows", "sequence", "UInt64"),
    "content": ("content", "owner_id", "String"),
    "events": ("events", "time", "DateTime64(6, 'UTC')"),
}


@operation("GET", "/export/{stream}", Access.ADMIN)
def export_records(service: Service, caller: Caller, request: ExportRequest) -> Page[str]:
    """Stored records, each as the JSON text that arrived."""
    table, key, key_type = _SORTED_BY[request.stream]
    where, after = "1", {}
    if request.cursor:
        where = f"{key} >= {{key:{key_type}}} AND ({key}, id) > ({{key:{key_type}}}, {{id:String}})"
        try:
            last_key, last_id = json.loads(request.cursor)
            is_time = request.stream == "events"
            after = {
                "key": datetime.fromisoformat(last_key) if is_time else last_key,
                "id": last_id,
            }
        except (ValueError, TypeError):
            raise BadCursorError from None
    # No FINAL, which would read to the table's end: repeats are neighbours in this order.
    rows = service.store.rows(
        f"SELECT raw, {key} AS key, id FROM {table} WHERE {where}"
        f" ORDER BY {key}, id LIMIT {request.limit}",
        **after,
    )
    distinct = {(row["key"], row["id"]): row["raw"] for row in rows}
    is_full = len(rows) == request.limit
    return Page[str](
        rows=list(distinct.values()),
        next_cursor=json.dumps([rows[-1]["key"], rows[-1]["id"]]) if is_full else None,
    )


class RestoreRequest(Request):
    # Room for the largest transcript, whose characters triple at most as JSON escapes.
    max_body_bytes: ClassVar[int] = 320 << 20

    stream: Stream
    records: list[str]


class Restored(Answer):
    rejected: dict[int, str] = Field(description="Why, by place in the request, from 0.")


@operation("POST", "/restore/{stream}", Access.ADMIN)
def restore_records(service: Service, caller: Caller, request: RestoreRequest) -> Restored:
    """Take exported records back. Known ones change nothing, and forgotten content stays out."""
    if request.stream == "decisions":
        service.decisions.restore(request.records)
        return Restored(rejected={})
    batch = f"restore:{secrets.token_hex(6)}:"
    deliveries = [
        Delivery(request.stream, record.encode(), f"{batch}{place}")
        for place, record in enumerate(request.records)
    ]
    ingest(service.store, deliveries, keep_content=service.settings.keep_content)
    letters = service.store.rows(
        "SELECT origin, reason FROM dead_letters WHERE startsWith(origin, {batch:String})",
        batch=batch,
    )
    return Restored(rejected={row["origin"].removeprefix(batch): row["reason"] for row in letters})
