"""How long the store keeps things, counted from when they arrived."""

from pydantic import Field

from governance.core.store import Store
from governance.features.lifecycle.rebuild import feeds
from sidecar.settings import Section

_MOST_DAYS = 20_000


class RetentionSettings(Section):
    table = "retention"

    events_days: int = Field(400, ge=1, le=_MOST_DAYS)
    """Events, the tables derived from them, and reviewers' notes. Decisions never expire."""
    content_days: int = Field(30, ge=1, le=_MOST_DAYS)
    """Transcripts, other content and dead letters."""


def apply_retention(store: Store, retention: RetentionSettings, hold_hours: int = 24) -> None:
    """Set each table's TTL where it differs. The engine then deletes as it merges."""
    events, content = retention.events_days, retention.content_days
    derived = [feed.table for feed in feeds(store) if feed.source == "events"]
    days: dict[str, object] = dict.fromkeys(["events", *derived], events)
    days["content"] = f"if(kind = 'note', {events}, {_with_parts(content, 1)})"
    days["dead_letters"] = content
    lifetimes = {name: f"toIntervalDay({count})" for name, count in days.items()}
    held = min(hold_hours, 24 * content)
    lifetimes["held_content"] = f"toIntervalHour({_with_parts(held, 24)})"
    tables = store.rows(
        "SELECT name, engine_full FROM system.tables WHERE database = currentDatabase()"
        " AND name IN (SELECT table FROM system.columns"
        " WHERE database = currentDatabase() AND name = 'ingested_at')"
    )
    for table in tables:
        if table["name"] in lifetimes:
            ttl = f"TTL toDateTime(ingested_at) + {lifetimes[table['name']]}"
            if ttl not in table["engine_full"]:
                store.command(f"ALTER TABLE {table['name']} MODIFY {ttl}")


def _with_parts(lifetime: int, day: int) -> str:
    """Parts go by `delete_unused_parts`. Their TTL is for a store on which no server runs it."""
    return f"if(kind = 'part', {min(2 * lifetime + day, (_MOST_DAYS + 1) * day)}, {lifetime})"
