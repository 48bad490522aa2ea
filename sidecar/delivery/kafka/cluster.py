"""Asks Kafka about our topics and our consumers, and creates the topics where they are missing."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    OFFSET_INVALID,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from sidecar.delivery.kafka.settings import CLIENT_LOG, KafkaSettings
from sidecar.errors import InputError

_SECONDS = 5
_SEGMENT = timedelta(hours=6)
_LASTING_REFUSALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
    KafkaError._UNSUPPORTED_FEATURE,
)

log = logging.getLogger(__name__)


class KafkaUnavailableError(Exception):
    """Kafka is unreachable, or it refused a request."""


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
    """For one thread at a time. Making it connects in the background and never waits."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self.kafka = kafka
        self.topics = (kafka.events_topic, kafka.content_topic)
        self._cause: str | None = None
        self._reader: Consumer | None = None
        # Not bound to self: a cycle would keep the client's threads running until a collection.
        self._causes = causes = list[str]()
        self._config: dict[str, Any] = kafka.client_config() | {
            "logger": CLIENT_LOG,
            "error_cb": lambda error: causes.extend(filter(None, [cause_of(error)])),
            "allow.auto.create.topics": False,
        }
        try:
            self._admin = AdminClient(self._config)
        except KafkaException as error:
            raise InputError(f"the Kafka settings can't be used: {error.args[0].str()}") from None

    def partitions(self) -> tuple[int, dict[str, list[int]]]:
        """How many brokers there are, and the partitions of those of our topics that exist."""
        with self._asking():
            found = self._admin.list_topics(timeout=_SECONDS)
        ours = {name: found.topics[name] for name in self.topics if name in found.topics}
        return len(found.brokers), {name: list(topic.partitions) for name, topic in ours.items()}

    def ensure_topics(self) -> None:
        brokers, existing = self.partitions()
        replicas = self.kafka.replication_factor or min(3, brokers)
        made = set()
        with self._asking():
            for name in (name for name in self.topics if name not in existing):
                if self._has_controller() and self._create(name, replicas):
                    made.add(name)
                else:  # Asking for it creates it, on brokers that do so.
                    asker = Producer(self._config | {"allow.auto.create.topics": True})
                    asker.list_topics(name, timeout=_SECONDS)
        # A new topic takes a moment to show in every broker's metadata.
        deadline = time.monotonic() + _SECONDS
        while made and made - self.partitions()[1].keys() and time.monotonic() < deadline:
            time.sleep(0.1)

    def topic_config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._asking():
            if not self._has_controller():
                raise KafkaUnavailableError("the cluster has no controller to ask")
            entries = self._admin.describe_configs([resource], request_timeout=_SECONDS)
            return {name: entry.value for name, entry in entries[resource].result().items()}

    def positions(self) -> dict[tuple[str, int], Position]:
        places = [(t, number) for t, numbers in self.partitions()[1].items() for number in numbers]
        if not places:
            return {}
        # It never subscribes, so it takes no partition from the group that it asks about.
        reader = self._reader = self._reader or Consumer(
            self._config | {"group.id": self.kafka.group, "enable.auto.commit": False}
        )

        def offsets(ask: Any, at: int = OFFSET_INVALID) -> dict[tuple[str, int], int]:
            answers = ask([TopicPartition(*place, at) for place in places], timeout=_SECONDS)
            if error := next((each.error for each in answers if each.error), None):
                raise KafkaException(error)
            return {(each.topic, each.partition): each.offset for each in answers}

        with self._asking():
            reader.poll(0)
            done = offsets(reader.committed)
            first = offsets(reader.offsets_for_times, OFFSET_BEGINNING)
            end = offsets(reader.offsets_for_times, OFFSET_END)
        return {
            at: Position(max(done[at], first[at]), end[at], max(0, first[at] - max(done[at], 0)))
            for at in places
        }

    def consumers(self) -> int:
        group = self.kafka.group
        with self._asking():
            answers = self._admin.describe_consumer_groups([group], request_timeout=_SECONDS)
            return len(answers[group].result().members)

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def _has_controller(self) -> bool:
        """Some services that speak Kafka's protocol have none, and can't be administered."""
        found = self._admin.list_topics(timeout=_SECONDS)
        return found.controller_id in found.brokers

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
            "max.message.bytes": kafka.max_record_bytes,
            "min.insync.replicas": max(1, replicas - 1),
            "cleanup.policy": "delete",
            "message.timestamp.type": "LogAppendTime",
        }
        topic = NewTopic(
            name, kafka.partitions, replicas, config={k: str(v) for k, v in config.items()}
        )
        try:
            self._admin.create_topics([topic], request_timeout=_SECONDS)[name].result()
            log.info("Created the topic %s", name)
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in _LASTING_REFUSALS:
                log.warning("The topic %s can't be created: %s", name, error.str())
                return False
            if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise
        return True

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            # A request only times out. The connection's own failure says why.
            self._admin.poll(0)
            self._cause = self._causes[-1] if self._causes else self._cause
            raise KafkaUnavailableError(self._cause or failure.args[0].str()) from None
        else:
            self._admin.poll(0)
            self._cause = None
        finally:
            self._causes.clear()


def cause_of(error: KafkaError) -> str | None:
    """What a client's error says, without its counts and timings. None where it only sums up."""
    if error.code() == KafkaError._ALL_BROKERS_DOWN:
        return None
    return error.str().partition(" (after ")[0].split("/bootstrap: ")[-1]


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
