"""What `Cluster` needs of an admin client."""

from typing import NamedTuple, Protocol

Partition = tuple[str, int]
Offsets = dict[Partition, int]


class KafkaUnavailableError(Exception):
    """Kafka is unreachable, or it refused a request."""


class TopicRefusedError(Exception):
    """We may not create the topic, and trying again won't change that."""


class Metadata(NamedTuple):
    brokers: int
    has_controller: bool
    """Some services that speak Kafka's protocol have none, and can't be administered."""
    partitions: dict[str, list[int]]


class Admin(Protocol):
    """Each request raises KafkaUnavailableError when it fails."""

    def metadata(self, topics: tuple[str, ...]) -> Metadata:
        """With the partitions of those of the topics that exist."""

    def create_topic(
        self, name: str, partitions: int, replicas: int, config: dict[str, str]
    ) -> bool:
        """False where it exists already."""

    def topic_config(self, topic: str) -> dict[str, str]: ...

    def offsets(self, group: str, partitions: list[Partition]) -> tuple[Offsets, Offsets, Offsets]:
        """The committed offsets (negative where there is none), the first ones, and the ends."""

    def members(self, group: str) -> int: ...

    def close(self) -> None: ...
