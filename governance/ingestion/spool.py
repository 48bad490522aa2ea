"""Moves the spool's records into the store, where no Kafka lies between them."""

import threading
from datetime import UTC, datetime, timedelta

from governance.core.service import Service
from governance.core.store.damage import detached_parts
from governance.ingestion.abandonment import Sweeper
from governance.ingestion.ingest import Delivery, ingest
from sidecar.times import SteadyClock


class _Ingestion:
    """One thread at a time drains or sweeps."""

    def __init__(self, service: Service) -> None:
        self.lock = threading.RLock()
        timeout = timedelta(seconds=service.settings.abandon_after_seconds)
        self.sweeper = Sweeper(service.store, timeout)
        self.clock = SteadyClock(timeout.total_seconds())


def drain(service: Service) -> None:
    """Store what the spool holds now, so that a read sees it. Records bound for Kafka stay."""
    spool = service.spool
    with service.part(_Ingestion).lock:
        # A server started without Kafka means that it is gone. A command may just lack a setting.
        if service.is_serving and not spool.kafka.brokers and spool.is_bound_for_kafka:
            spool.leave_kafka()
        if spool.is_bound_for_kafka:
            return
        last = spool.last_position()
        while last and (batch := spool.read()):
            deliveries = (Delivery(r.topic, r.payload, f"spool:{r.position}") for r in batch)
            ingest(service.store, deliveries, keep_content=service.settings.keep_content)
            # Only after the insert: a crash in between repeats the batch, and repeats count once.
            spool.trim(batch[-1].position)
            if batch[-1].position >= last:
                break


def sweep(service: Service) -> None:
    """With Kafka this does nothing: only a consumer knows how far the store has come."""
    with service.part(_Ingestion).lock:
        now = datetime.now(UTC)
        # A backlog may hold the very calls that continue an open one.
        drain(service)
        if not service.spool.is_bound_for_kafka:
            sweep_through(service, now)


def sweep_through(service: Service, horizon: datetime) -> None:
    """Derive `abandoned`, given that the store holds every call made before `horizon`."""
    ingestion = service.part(_Ingestion)
    if any(part.table in ("task_rows", "call_rows") for part in detached_parts(service.store)):
        return  # Until `rebuild`: the missing rows may be what continued or ended a task.
    with ingestion.lock:
        # A clock that is ahead for a moment would end every running task.
        ingestion.sweeper.run(min(horizon, datetime.fromtimestamp(ingestion.clock.now(), UTC)))
