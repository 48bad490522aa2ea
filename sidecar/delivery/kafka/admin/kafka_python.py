"""The admin client on kafka-python."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, KafkaAdminClient, OffsetSpec
from tenacity import Retrying, retry_if_exception, stop_after_delay

from sidecar.delivery.kafka.admin.base import (
    KafkaUnavailableError,
    Metadata,
    Offsets,
    Partition,
    TopicRefusedError,
)
from sidecar.retrying import backoff

Answer = TypeVar("Answer")

# librdkafka's properties, which the settings use, and kafka-python's names for them.
_ARGUMENTS = {
    "bootstrap.servers": "bootstrap_servers",
    "metadata.broker.list": "bootstrap_servers",
    "client.id": "client_id",
    "security.protocol": "security_protocol",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "ssl.key.password": "ssl_password",
    "sasl.mechanism": "sasl_mechanism",
    "sasl.mechanisms": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
}
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_REFUSALS = (
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.IncompatibleBrokerVersion,
)
# All that we need is in this version. With later ones, kafka-python can't read the handshake of
# some servers other than Apache Kafka, such as librdkafka's mock cluster.
_PROTOCOL_VERSION = (2, 3)

_last_failure: dict[str, Exception | None] = {}
"""By the name of a client's network thread."""


class _Secret(str):
    """kafka-python logs its arguments at the debug level."""

    def __repr__(self) -> str:
        return "'...'"


def client_arguments(config: dict[str, Any]) -> dict[str, Any] | None:
    """Translate librdkafka's properties, or return None for a login that kafka-python lacks."""
    security = (name for name in config if {"ssl", "sasl"} & set(name.split(".")))
    if any(name not in _ARGUMENTS for name in security):
        return None
    arguments = {_ARGUMENTS[k]: str(value) for k, value in config.items() if k in _ARGUMENTS}
    protocol = arguments["security_protocol"] = arguments["security_protocol"].upper()
    if protocol.startswith("SASL") and arguments.get("sasl_mechanism") not in _MECHANISMS:
        return None
    if "ssl_cafile" in arguments and not Path(arguments["ssl_cafile"]).is_file():
        return None  # librdkafka also takes a folder, and the word `probe`.
    return {k: _Secret(value) if "password" in k else value for k, value in arguments.items()}


class KafkaPythonAdmin:
    """Connects at its first request, and again after a failure."""

    def __init__(self, arguments: dict[str, Any], seconds: float) -> None:
        self._arguments, self._seconds = arguments, seconds
        self._thread_name = f"kafka-io-{arguments['client_id']}"
        self._client: Any = None
        self._network: Any = None

    def metadata(self, topics: tuple[str, ...]) -> Metadata:
        cluster = self._ask(lambda client: client.describe_cluster())
        brokers = {each["broker_id"] for each in cluster["brokers"] if not each.get("is_fenced")}
        partitions = {
            topic["name"]: [each["partition_index"] for each in topic["partitions"]]
            for topic in self._ask(lambda client: client.describe_topics(list(topics)))
            if not topic["error_code"]
        }
        return Metadata(len(brokers), cluster["controller_id"] in brokers, partitions)

    def create_topic(
        self, name: str, partitions: int, replicas: int, config: dict[str, str]
    ) -> bool:
        topic = {"num_partitions": partitions, "replication_factor": replicas, "configs": config}

        def create(client: Any) -> bool:
            try:
                [answer] = client.create_topics({name: topic}, raise_errors=False)["topics"]
                if code := answer["error_code"]:
                    raise errors.for_code(code)(answer.get("error_message"))
            except errors.TopicAlreadyExistsError:
                return False
            except _REFUSALS as error:
                raise TopicRefusedError(str(error)) from None
            return True

        return self._ask(create)

    def topic_config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        found = self._ask(lambda client: client.describe_configs([resource], config_filter="all"))
        # kafka-python drops the broker's error, and returns no entries.
        if not (entries := found["topic"][topic]):
            raise KafkaUnavailableError(f"{topic} is missing, or we may not describe its configs")
        return {name: entry["value"] for name, entry in entries.items()}

    def offsets(self, group: str, partitions: list[Partition]) -> tuple[Offsets, Offsets, Offsets]:
        keys = [TopicPartition(*each) for each in partitions]

        def ask(client: Any) -> tuple[Offsets, Offsets, Offsets]:
            answers = (
                client.list_group_offsets({group: keys})[group],
                client.list_partition_offsets(dict.fromkeys(keys, OffsetSpec.EARLIEST)),
                client.list_partition_offsets(dict.fromkeys(keys, OffsetSpec.LATEST)),
            )
            committed, first, end = (
                {
                    (key.topic, key.partition): each[key].offset if key in each else -1
                    for key in keys
                }
                for each in answers
            )
            return committed, first, end

        return self._ask(ask)

    def members(self, group: str) -> int:
        found = self._ask(lambda client: client.describe_groups([group]))[group]
        if found["error"] and errors.GroupIdNotFoundError.__name__ not in found["error"]:
            raise KafkaUnavailableError(found["error"])
        return len(found["members"])

    def close(self) -> None:
        if opened := self._client or self._network:
            opened.close()
        self._client = self._network = None

    def _ask(self, request: Callable[[Any], Answer]) -> Answer:
        """A new cluster or topic answers "not yet" for a moment, so such errors are retried."""
        retrying = Retrying(
            retry=retry_if_exception(lambda error: getattr(error, "retriable", False)),
            stop=stop_after_delay(self._seconds),
            wait=backoff(0.1, 0.5),
            reraise=True,
        )
        _last_failure[self._thread_name] = None
        try:
            self._client = self._client or self._connect()
            return retrying(request, self._client)
        except (errors.KafkaError, OSError) as error:
            is_answer = isinstance(error, errors.BrokerResponseError)
            cause = error if is_answer else _last_failure[self._thread_name] or error
            self.close()
            raise KafkaUnavailableError(str(cause)) from None

    def _connect(self) -> Any:
        def network(**config: Any) -> Any:
            # When connecting fails, the client leaves this thread running, for us to close.
            self._network = KafkaAdminClient.DEFAULT_CONFIG["kafka_client"](**config)
            return self._network

        milliseconds = int(self._seconds * 1000)
        return KafkaAdminClient(
            **self._arguments,
            kafka_client=network,
            api_version=_PROTOCOL_VERSION,
            bootstrap_timeout_ms=milliseconds,
            request_timeout_ms=milliseconds,
            reconnect_backoff_max_ms=1000,
        )


def _keep_the_cause(record: logging.LogRecord) -> bool:
    """kafka-python only logs why it can't connect, at every attempt. We report that once.

    The records of an agent's own clients, in a process that uses the SDK, pass unchanged.
    """
    if record.threadName not in _last_failure:
        return True
    # A broker's refusal says more than the disconnection or the timeout that follows it.
    if not isinstance(_last_failure[record.threadName], errors.BrokerResponseError):
        for value in record.args or ():
            if isinstance(value, Exception) and not isinstance(value, errors.KafkaTimeoutError):
                _last_failure[record.threadName] = value
    return False


for _name in list(logging.root.manager.loggerDict):
    if _name.startswith("kafka."):
        logging.getLogger(_name).addFilter(_keep_the_cause)
