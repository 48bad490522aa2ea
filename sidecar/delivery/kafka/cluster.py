"""Asks Kafka about our topics and our consumers, and creates the topics where they are missing."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

from confluent_kafka import KafkaException, Producer

from sidecar.delivery.kafka.admin.base import (
    Admin,
    KafkaUnavailableError,
    Partition,
    TopicRefusedError,
)
from sidecar.delivery.kafka.admin.kafka_python import KafkaPythonAdmin, client_arguments
from sidecar.delivery.kafka.admin.librdkafka import LibrdkafkaAdmin, cause_of, check_properties
from sidecar.delivery.kafka.settings import CLIENT_LOG, KafkaSettings

__all__ = [
    "Cluster",
    "KafkaUnavailableError",
    "Position",
    "cause_of",
    "content_lifetime",
    "lifetime",
]

_SECONDS = 5
_SEGMENT = timedelta(hours=6)
_MANAGED_LIMITS = (20 << 20, 8 << 20)
"""Tried in turn where a service refuses a topic for records as large as ours may be."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Position:
    """Of our consumer group, in one partition."""

    committed: int
    end: int
    expired: int = 0
    """Records that retention deleted before the group had stored them."""

    @property
    def lag(self) -> int:
        return max(0, self.end - self.committed)


class Cluster:
    """For one thread at a time. Making it checks the settings, and never waits."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self.kafka = kafka
        self.topics = (kafka.events_topic, kafka.content_topic)
        self._config = config = kafka.client_config() | {"logger": CLIENT_LOG}
        check_properties(kafka)
        arguments = client_arguments(config)
        self._admin: Admin = (
            KafkaPythonAdmin(arguments, _SECONDS)
            if arguments
            else LibrdkafkaAdmin(config, _SECONDS)
        )

    def partitions(self) -> tuple[int, dict[str, list[int]]]:
        """How many brokers there are, and the partitions of those of our topics that exist."""
        found = self._admin.metadata(self.topics)
        return found.brokers, found.partitions

    def ensure_topics(self) -> None:
        found = self._admin.metadata(self.topics)
        replicas = self.kafka.replication_factor or min(3, found.brokers)
        made = set()
        for name in (name for name in self.topics if name not in found.partitions):
            if found.has_controller and self._create(name, replicas):
                made.add(name)
            else:
                self._auto_create(name)
        # A new topic takes a moment to show in every broker's metadata.
        deadline = time.monotonic() + _SECONDS
        while made and made - self.partitions()[1].keys() and time.monotonic() < deadline:
            time.sleep(0.1)

    def topic_config(self, topic: str) -> dict[str, str]:
        if not self._admin.metadata(self.topics).has_controller:
            raise KafkaUnavailableError("the cluster has no controller to ask")
        return self._admin.topic_config(topic)

    def positions(self) -> dict[Partition, Position]:
        places = [(t, number) for t, numbers in self.partitions()[1].items() for number in numbers]
        if not places:
            return {}
        done, first, end = self._admin.offsets(self.kafka.group, places)
        return {
            at: Position(max(done[at], first[at]), end[at], max(0, first[at] - max(done[at], 0)))
            for at in places
        }

    def consumers(self) -> int:
        return self._admin.members(self.kafka.group)

    def close(self) -> None:
        self._admin.close()

    def _create(self, name: str, replicas: int) -> bool:
        """False where we may not."""
        kafka = self.kafka
        retention = kafka.events_retention
        if name == kafka.content_topic:
            retention = kafka.content_retention
        config = {
            "retention.ms": retention // timedelta(milliseconds=1),
            # Only a closed segment is deleted, so its age adds to the retention.
            "segment.ms": min(retention, _SEGMENT) // timedelta(milliseconds=1),
            "min.insync.replicas": max(1, replicas - 1),
            "cleanup.policy": "delete",
            "message.timestamp.type": "LogAppendTime",
        }
        texts = {key: str(value) for key, value in config.items()}
        wanted = kafka.max_record_bytes
        sizes = [wanted, *(size for size in _MANAGED_LIMITS if size < wanted)]
        # Last, with the broker's own limit.
        for limit in [*({"max.message.bytes": str(size)} for size in sizes), {}]:
            try:
                if self._admin.create_topic(name, kafka.partitions, replicas, texts | limit):
                    log.info("Created the topic %s", name)
            except TopicRefusedError as error:
                refusal = error
            else:
                return True
        log.warning("The topic %s can't be created: %s", name, refusal)
        return False

    def _auto_create(self, name: str) -> None:
        """Many brokers create a topic that a producer asks about."""
        try:
            producer = Producer(self._config | {"allow.auto.create.topics": True})
            producer.list_topics(name, timeout=_SECONDS)
        except KafkaException as error:
            raise KafkaUnavailableError(error.args[0].str()) from None


def content_lifetime(kafka: KafkaSettings) -> timedelta | None:
    """How long the content topic may hold a record, or None for no limit in time.

    Raises KafkaUnavailableError where the topic's settings can't be read.
    """
    with closing(Cluster(kafka)) as cluster:
        if kafka.content_topic not in cluster.partitions()[1]:
            return timedelta(0)
        return lifetime(cluster.topic_config(kafka.content_topic))


def lifetime(config: dict[str, str]) -> timedelta | None:
    milliseconds = int(config["retention.ms"]) + int(config.get("segment.ms") or 0)
    is_deleted = int(config["retention.ms"]) >= 0 and "delete" in config["cleanup.policy"]
    return timedelta(milliseconds=milliseconds) if is_deleted and milliseconds < 2**45 else None
