"""The API's operations for auditors."""

from contextlib import suppress

from pydantic import Field, ValidationError

from governance.core.decisions import Decision
from governance.core.operation import Access, Caller, Page, PagedRequest, Request, operation
from governance.core.service import Service
from governance.features.audit.chain import Verification, stored_entries, verify
from governance.features.tasks.transcript_access import TranscriptViews
from sidecar.times import Moment


class VerifyRequest(Request):
    checkpoint: str | None = Field(None, description="From an earlier verification.")


@operation("GET", "/audit/verify", Access.VIEWER)
def verify_chain(service: Service, caller: Caller, request: VerifyRequest) -> Verification:
    """Look for an edited, removed or reordered entry. A checkpoint also reveals truncation."""
    service.part(TranscriptViews).write()
    return verify(stored_entries(service.store), service.decisions.key, request.checkpoint)


class EntriesRequest(PagedRequest):
    since: Moment | None = None
    until: Moment | None = None


class AuditEntry(Decision):
    note: str | None = Field(None, description="Null where there is none, or it has gone.")


@operation("GET", "/audit/entries", Access.REVIEWER)
def list_entries(service: Service, caller: Caller, request: EntriesRequest) -> Page[AuditEntry]:
    """A period's entries in order, each with its note."""
    cursor = request.numbered_cursor()
    bounds = {"since": request.since, "until": request.until}
    where = "sequence > {after:UInt64}"
    where += " AND time >= {since:DateTime64(6, 'UTC')}" if request.since else ""
    where += " AND time < {until:DateTime64(6, 'UTC')}" if request.until else ""
    rows = service.store.rows(
        f"SELECT raw, sequence FROM decisions WHERE {where}"
        f" ORDER BY sequence LIMIT {request.limit}",
        after=cursor,
        **{name: time for name, time in bounds.items() if time},
    )
    entries = []
    for row in rows:
        with suppress(ValidationError):  # It was edited, and verification says so.
            entries.append(AuditEntry.model_validate_json(row["raw"]))
    notes = service.store.rows_among(
        "SELECT id, JSONExtractString(raw, 'body', 'text') AS text FROM content"
        " WHERE kind = 'note' AND id IN {among:Array(String)}",
        (str(entry.body["note_id"]) for entry in entries if entry.body.get("note_id")),
    )
    texts = {note["id"]: note["text"] for note in notes}
    return Page[AuditEntry](
        rows=[
            entry.model_copy(update={"note": texts.get(str(entry.body.get("note_id")))})
            for entry in entries
        ],
        next_cursor=str(rows[-1]["sequence"]) if len(rows) == request.limit else None,
    )
