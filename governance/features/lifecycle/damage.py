"""Says what the store has lost and what restores it, and does that in a rebuild."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from pydantic import Field

from governance.core.operation import Access, Answer, Caller, Page, Request, operation
from governance.core.service import Service
from governance.core.store import Store
from governance.core.store.damage import (
    Part,
    detached_parts,
    drop_detached,
    set_aside,
    unreadable_parts,
)
from governance.features.lifecycle.rebuild import feeds, rebuild
from governance.features.lifecycle.retention import RetentionSettings
from sidecar.errors import InputError
from sidecar.text import counted

_REBUILD = "Run `sidecar rebuild`, which restores them."
_RESTORE = (
    "Run `sidecar rebuild`, which saves what can be read, and `sidecar restore` with an export, if"
    " you have one. Then `sidecar rebuild --accept-loss` deletes the damaged files."
)
_BOOKKEEPING = ("migrations", "sweeps", "writer_leases", "notifications")
"""Losing these only has some work done again."""
_DERIVED = {"task_rows": ("task_stop", "task_id"), "call_rows": ("model_call", "id")}
# Not the rows that are being inserted, nor those that one table's TTL may have deleted first.
_MISSING = """
SELECT uniqExact({key}) FROM events
WHERE type = '{kind}' AND version = 1 AND {key} NOT IN (SELECT {key} FROM {table})
    AND ingested_at BETWEEN now64() - toIntervalDay({days} - 1) AND now64() - {settled}
"""


class Damage(Answer):
    table: str
    detail: str
    fix: str
    is_lost: bool = Field(description="True where `rebuild` can't recreate the table.")


class DamageRequest(Request):
    thorough: bool = Field(
        False, description="Also read all of an embedded store, as `doctor` does."
    )


@operation("GET", "/damage", Access.VIEWER)
def list_damage(service: Service, caller: Caller, request: DamageRequest) -> Page[Damage]:
    """The tables that have lost rows to damaged files, each with its remedy."""
    store = service.store
    found = find_damage(store, is_thorough=request.thorough)
    if request.thorough and store.is_embedded and not found:
        settled = 2 if service.is_serving else 0
        with suppress(InputError):  # `doctor` names a bad setting itself, and checks the rest.
            found += _missing_rows(store, RetentionSettings.load().events_days, settled)
    return Page[Damage](rows=found)


def find_damage(store: Store, *, is_thorough: bool = False) -> list[Damage]:
    """Unless it is thorough, only what the engine found when it started. That costs nothing."""
    parts: dict[str, list[Part]] = defaultdict(list)
    for part in [*detached_parts(store), *(unreadable_parts(store) if is_thorough else ())]:
        parts[part.table].append(part)
    recreated = _recreated(store) if parts else set()
    return [
        Damage(
            table=table,
            detail=f"{table} has {counted(len(found), 'damaged part')}",
            fix=_REBUILD if table in recreated else _RESTORE,
            is_lost=table not in recreated,
        )
        for table, found in parts.items()
    ]


def _missing_rows(store: Store, events_days: int, settled_seconds: int) -> Iterator[Damage]:
    """Finds a part that went without a trace."""
    for table, (kind, key) in _DERIVED.items():
        sql = _MISSING.format(
            table=table, kind=kind, key=key, days=events_days, settled=settled_seconds
        )
        if count := store.value(sql):
            detail = f"{table} lacks {counted(count, 'row')} that the events have"
            yield Damage(table=table, detail=detail, fix=_REBUILD, is_lost=False)


def repair(store: Store, *, accepts_loss: bool) -> dict[str, int]:
    """Rebuild, and return each table's rows."""
    for part in list(unreadable_parts(store)):
        set_aside(store, part)
    recreated, detached = _recreated(store), detached_parts(store)
    # A derived row may be all that is left of a lost record.
    counts = rebuild(store, keeps_rows_of={part.table for part in detached} - recreated)
    for part in detached:
        if accepts_loss or part.table in recreated:
            drop_detached(store, part)
    return counts


def _recreated(store: Store) -> set[str]:
    return {*(feed.table for feed in feeds(store)), *_BOOKKEEPING}
