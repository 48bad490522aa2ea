"""Apache Kafka to the store, beside the engine's own insert of the same bytes."""

import asyncio
import gc
import os
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from benchmarks.speed.figures import Figure, InvalidRunError
from benchmarks.speed.records import simulated_records
from governance.core.service import open_service
from governance.ingestion.ingest import HELD
from governance.ingestion.kafka import KafkaConsumer
from sidecar.delivery.spool import Spool
from sidecar.events import Content, stable_id
from sidecar.recording import Recorder
from sidecar.settings import Settings
from tests.support.kafka import ApacheKafka

_INSERT_RECORDS = 50_000
_IDS = {"id", "task_id", "conversation_id", "owner_id"}
_TABLES = ("events", "content", HELD)


def measure(folder, options):
    settings = Settings(data_dir=folder / "data")
    copies, distinct = max(1, round(50 * options.scale)), min(2000, round(20_000 * options.scale))
    originals = list(simulated_records(Recorder.load(settings), distinct, datetime.now(UTC)))
    records = [_copy(record, number) for number in range(copies) for record in originals]
    tasks = copies * distinct
    payloads = {table: [] for table in _TABLES}
    for record in records:
        table = _TABLES[1 + record.held] if isinstance(record, Content) else "events"
        payloads[table].append(record.model_dump_json().encode())
    total = len(records)
    gc.set_threshold(10_000)  # As the `sidecar` command does.

    broker = ApacheKafka(folder / "kafka")
    try:
        broker.start()
        # A spool that fills up would drop the held transcripts.
        variables = {"SIDECAR_KAFKA_BROKERS": broker.address, "SIDECAR_SPOOL_MAX_BYTES": "8GB"}
        with patch.dict(os.environ, variables):
            shipped = _ship(folder / "host", records)
            del records
            with open_service(settings) as service:
                ours = asyncio.run(_consume(service, total))
                stored = sum(service.store.value(f"SELECT count() FROM {t} FINAL") for t in _TABLES)
                disk = _stored_bytes(service.store)
    finally:
        broker.kill()
    if stored != total:
        raise InvalidRunError(f"the store holds {stored:,} of {total:,} records")
    in_kafka = sum(path.stat().st_size for path in (folder / "kafka").glob("data/sidecar*/*.log"))
    with open_service(Settings(data_dir=folder / "engine")) as service:
        engine = total / _insert(service.store, payloads)

    yield Figure("Consumer, records from Kafka", "/s", ours, "engine", engine, at_least=0.6)
    yield Figure("Spool and shipper, records to Kafka", "/s", total / shipped)
    yield Figure("Records for each task", "", total / tasks)
    yield Figure("A record as JSON", "B", sum(len(p) for t in payloads.values() for p in t) / total)
    yield Figure("A record in Kafka", "B", in_kafka / total)
    yield Figure("A record in the store, derived tables included", "B", disk / total)


def _copy(record, number):
    """Under new ids and at an earlier time, since assessing every task would take minutes."""

    def changes(model):
        fields = {name: value for name, value in vars(model).items() if value}
        new = {name: stable_id(fields[name], number) for name in fields.keys() & _IDS}
        times = fields.keys() & {"time", "stopped_at"}
        return new | {name: fields[name] - timedelta(seconds=20 * number) for name in times}

    if isinstance(record, Content):
        return record.model_copy(update=changes(record))
    body = record.body.model_copy(update=changes(record.body))
    return record.model_copy(update=changes(record) | {"body": body})


def _ship(folder, records):
    started = time.perf_counter()
    with closing(Spool(folder)) as spool:
        for start in range(0, len(records), 1000):
            spool.append(records[start : start + 1000])
    return time.perf_counter() - started


async def _consume(service, total):
    """Timed from the moment that the group gives it its partitions."""
    consumer = KafkaConsumer(service)
    async with asyncio.timeout(900), consumer.running():
        while not consumer.leads:
            await asyncio.sleep(0.005)
        started = time.perf_counter()
        while consumer.outcomes.total() < total:
            await asyncio.sleep(0.02)
        return total / (time.perf_counter() - started)


def _insert(store, payloads):
    started = time.perf_counter()
    for table, rows in payloads.items():
        for start in range(0, len(rows), _INSERT_RECORDS):
            store.insert_raw(table, rows[start : start + _INSERT_RECORDS])
    return time.perf_counter() - started


def _stored_bytes(store):
    return store.value(
        "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = currentDatabase()"
    )
