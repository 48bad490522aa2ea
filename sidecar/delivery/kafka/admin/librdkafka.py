"""The admin client for logins that only librdkafka has, such as OAuth or a PKCS#12 keystore."""

from collections.abc import Iterator
from contextlib import contextmanager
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

from sidecar.delivery.kafka.admin.base import (
    KafkaUnavailableError,
    Metadata,
    Offsets,
    Partition,
    TopicRefusedError,
)
from sidecar.delivery.kafka.settings import CLIENT_LOG, KafkaSettings
from sidecar.errors import InputError

_REFUSALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError._UNSUPPORTED_FEATURE,
)


class LibrdkafkaAdmin:
    def __init__(self, config: dict[str, Any], seconds: float) -> None:
        self._seconds = seconds
        self._cause: str | None = None
        self._reader: Consumer | None = None
        # Not bound to self: a cycle would keep the client's threads running until a collection.
        self._causes = causes = list[str]()
        self._config: dict[str, Any] = config | {
            "error_cb": lambda error: causes.extend(filter(None, [cause_of(error)])),
            "allow.auto.create.topics": False,
        }
        self._client = AdminClient(self._config)

    def metadata(self, topics: tuple[str, ...]) -> Metadata:
        with self._asking():
            found = self._client.list_topics(timeout=self._seconds)
        ours = {name: list(found.topics[name].partitions) for name in found.topics.keys() & topics}
        return Metadata(len(found.brokers), found.controller_id in found.brokers, ours)

    def create_topic(
        self, name: str, partitions: int, replicas: int, config: dict[str, str]
    ) -> bool:
        topic = NewTopic(name, partitions, replicas, config=config)
        with self._asking():
            try:
                self._client.create_topics([topic], request_timeout=self._seconds)[name].result()
            except KafkaException as failure:
                if (error := failure.args[0]).code() in _REFUSALS:
                    raise TopicRefusedError(error.str()) from None
                if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
                return False
        return True

    def topic_config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._asking():
            entries = self._client.describe_configs([resource], request_timeout=self._seconds)
            return {name: entry.value for name, entry in entries[resource].result().items()}

    def offsets(self, group: str, partitions: list[Partition]) -> tuple[Offsets, Offsets, Offsets]:
        # It never subscribes, so it takes no partition from the group that it asks about.
        reader = self._reader = self._reader or Consumer(
            self._config | {"group.id": group, "enable.auto.commit": False}
        )

        def ask(request: Any, at: int) -> Offsets:
            answers = request([TopicPartition(*p, at) for p in partitions], timeout=self._seconds)
            if error := next((each.error for each in answers if each.error), None):
                raise KafkaException(error)
            return {(each.topic, each.partition): each.offset for each in answers}

        with self._asking():
            reader.poll(0)
            return (
                ask(reader.committed, OFFSET_INVALID),
                ask(reader.offsets_for_times, OFFSET_BEGINNING),
                ask(reader.offsets_for_times, OFFSET_END),
            )

    def members(self, group: str) -> int:
        with self._asking():
            answers = self._client.describe_consumer_groups([group], request_timeout=self._seconds)
            return len(answers[group].result().members)

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            # A request only times out. The connection's own failure says why.
            self._client.poll(0)
            self._cause = self._causes[-1] if self._causes else self._cause
            raise KafkaUnavailableError(self._cause or failure.args[0].str()) from None
        else:
            self._client.poll(0)
            self._cause = None
        finally:
            self._causes.clear()


def check_properties(kafka: KafkaSettings) -> None:
    """Only librdkafka can check its properties. Without brokers it connects to none."""
    try:
        Producer(kafka.client_config() | {"bootstrap.servers": "", "logger": CLIENT_LOG})
    except KafkaException as error:
        raise InputError(f"the Kafka settings can't be used: {error.args[0].str()}") from None


def cause_of(error: KafkaError) -> str | None:
    """What a client's error says, without its counts and timings. None where it only sums up."""
    if error.code() == KafkaError._ALL_BROKERS_DOWN:
        return None
    return error.str().partition(" (after ")[0].split("/bootstrap: ")[-1]
