"""Consumes both topics in batches: gather, insert, and only then commit."""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from typing import Any

from confluent_kafka import KafkaException, Message, TopicPartition
from faststream import AckPolicy
from faststream.confluent import KafkaBroker
from faststream.confluent.message import KafkaMessage
from tenacity import RetryCallState, Retrying

from governance.core.service import Service
from governance.core.store import StoreError
from governance.ingestion.group import consumer_settings
from governance.ingestion.ingest import Delivery, ingest
from sidecar.delivery.kafka.cluster import Cluster, KafkaUnavailableError
from sidecar.delivery.kafka.settings import CLIENT_LOG
from sidecar.delivery.spool import Topic
from sidecar.retrying import backoff

_BATCH_RECORDS = 160_000
_POLL_SECONDS = 0.1
_SMALL_BATCH = 5000
_SMALL_BATCH_SECONDS = 1
"""How often light traffic is inserted. Each insert leaves parts for the store to merge."""
_INSERT_BYTES = 16 << 20
_INSERTERS = 2
"""One validates its portion while the engine takes the other's."""
_BACKOFF = backoff(0.25, 10)

log = logging.getLogger(__name__)


class KafkaConsumer:
    def __init__(self, service: Service) -> None:
        self.outcomes: Counter[str] = Counter()
        self.has_started = False
        self.leads = False
        """True for one consumer of the group: the one that has the first partition of events."""
        self._service = service
        self._kafka = consumer_settings(service.settings)
        self._stop = threading.Event()
        self._small_batches = 0
        self._inserters = ThreadPoolExecutor(_INSERTERS, "insert")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Starts while Kafka is down, too."""
        broker = self._broker()
        starting = asyncio.create_task(self._start(broker))
        try:
            yield
        finally:
            self._stop.set()
            await starting
            await broker.stop()
            await asyncio.to_thread(self._inserters.shutdown)

    async def _start(self, broker: KafkaBroker) -> None:
        if await asyncio.to_thread(self._wait_for_topics):
            try:
                await broker.start()
                self.has_started = True
            except KafkaException as error:
                log.error("The consumer can't start: %s", error.args[0].str())

    def _wait_for_topics(self) -> bool:
        with closing(Cluster(self._kafka)) as cluster:
            while not self._stop.is_set():
                try:
                    cluster.ensure_topics()
                except KafkaUnavailableError:  # The lag job reports it.
                    self._stop.wait(1)
                else:
                    return True
        return False

    def _broker(self) -> KafkaBroker:
        kafka = self._kafka
        config: Any = {
            "topic.metadata.refresh.interval.ms": 10_000,
            # By default fetching pauses a second when the queue is full, which slows a backlog.
            "fetch.queue.backoff.ms": 50,
            "receive.message.max.bytes": kafka.max_record_bytes + (64 << 20),
        } | kafka.client_config()
        broker = KafkaBroker(
            kafka.address,
            config=config,
            allow_auto_create_topics=False,
            logger=CLIENT_LOG,
            apply_types=False,
            graceful_timeout=60,
        )

        async def parse(batch: tuple[Message, ...]) -> KafkaMessage:
            # FastStream's own parser decodes headers, and one bad byte there would skip a batch.
            assert subscriber.consumer
            return KafkaMessage(batch, b"", consumer=subscriber.consumer, is_manual=True)

        async def decode(message: KafkaMessage) -> KafkaMessage:
            return message

        subscriber = broker.subscriber(
            kafka.events_topic,
            kafka.content_topic,
            group_id=kafka.group,
            batch=True,
            max_records=_BATCH_RECORDS,
            polling_interval=_POLL_SECONDS,
            auto_offset_reset="earliest",
            ack_policy=AckPolicy.MANUAL,
            parser=parse,
            decoder=decode,
            on_assign=self._assigned,
            on_revoke=lambda consumer, partitions: self._assigned(consumer, []),
        )
        subscriber(self._handle)
        return broker

    def _assigned(self, consumer: object, partitions: list[TopicPartition]) -> None:
        self.leads = (self._kafka.events_topic, 0) in {(p.topic, p.partition) for p in partitions}
        if partitions:
            log.info("Consuming %d partitions", len(partitions))

    async def _handle(self, message: Any) -> None:
        if await asyncio.to_thread(self._store, message.raw_message):
            try:
                await message.ack()
            except KafkaException as error:
                log.info("A batch wasn't committed, and will come again: %s", error.args[0].str())
        # One small batch may be the start of a backlog. Two in a row mean light traffic.
        is_small = len(message.raw_message) < _SMALL_BATCH
        self._small_batches = self._small_batches + 1 if is_small else 0
        if self._small_batches > 1:
            await asyncio.to_thread(self._stop.wait, _SMALL_BATCH_SECONDS - _POLL_SECONDS)

    def _store(self, messages: Sequence[Message]) -> bool:
        """Insert them all, however long that takes. False only once we are stopping.

        A commit covers every record read so far, so no batch may follow one that failed.
        """
        is_stored = True
        for outcomes in self._inserters.map(self._insert, self._insert_batches(messages)):
            is_stored &= outcomes is not None
            self.outcomes.update(outcomes)
        return is_stored

    def _insert_batches(self, messages: Sequence[Message]) -> Iterator[list[Delivery]]:
        topics = {self._kafka.content_topic: Topic.CONTENT, self._kafka.events_topic: Topic.EVENTS}
        portion, size = [], 0
        for message in messages:
            name, payload = message.topic() or "", message.value() or b""
            origin = f"{name}:{message.partition()}:{message.offset()}"
            portion.append(Delivery(topics[name], payload, origin))
            size += len(payload)
            if size >= _INSERT_BYTES:
                yield portion
                portion, size = [], 0
        yield portion

    def _insert(self, deliveries: list[Delivery]) -> Counter[str] | None:
        service = self._service
        keep_content = service.settings.keep_content
        for attempt in Retrying(self._pause, wait=_BACKOFF, before_sleep=_log_first_failure):
            if self._stop.is_set():
                break
            with attempt:
                outcomes = ingest(service.store, deliveries, keep_content=keep_content)
                if attempt.retry_state.attempt_number > 1:
                    log.info("Records are stored again")
                return outcomes
        return None

    def _pause(self, seconds: float) -> None:
        self._stop.wait(seconds)


def _log_first_failure(state: RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        error = state.outcome.exception()
        is_outage = isinstance(error, StoreError)
        log.warning("Records wait in Kafka: %s", error, exc_info=None if is_outage else error)
