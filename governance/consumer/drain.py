"""Empties the spool into the store."""

from governance.consumer.ingest import Delivery, ingest
from governance.store import Store
from sidecar.delivery.spool import Spool


def drain(spool: Spool, store: Store, *, keep_content: bool = True) -> int:
    """Move what the spool holds now, and return how many records that was."""
    last, moved = spool.last_position(), 0
    while last and (batch := spool.read()):
        deliveries = (Delivery(r.topic, r.payload, f"spool:{r.position}") for r in batch)
        ingest(store, deliveries, keep_content=keep_content)
        # Only after the insert: a crash in between repeats the batch, and repeats count once.
        spool.trim(batch[-1].position)
        moved += len(batch)
        if batch[-1].position >= last:
            break
    return moved
