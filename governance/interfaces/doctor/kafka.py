"""`doctor`'s checks of Kafka."""

from collections.abc import Iterator
from contextlib import closing, suppress

from governance.interfaces.doctor.checks import Check, failed, passed, remedy, warned
from sidecar.delivery.kafka.cluster import Cluster, KafkaUnavailableError, lifetime
from sidecar.delivery.kafka.settings import KafkaSettings

_REMEDIES = {
    "certificate": "Name the brokers' CA in SIDECAR_KAFKA_CA_FILE, and use a host name that their"
    " certificates list.",
    "authentication|mechanism": "Check SIDECAR_KAFKA_USER, SIDECAR_KAFKA_PASSWORD and"
    " SIDECAR_KAFKA_MECHANISM.",
    "authorization": "Allow the user to describe, read and write both topics, and read the group.",
    "replication factor": "Lower SIDECAR_KAFKA_REPLICATION_FACTOR, or start more brokers.",
    "refused|resolve|dns|unreachable": "Check that Kafka runs at SIDECAR_KAFKA_BROKERS, and that"
    " its advertised.listeners can be reached from here.",
    # A broker that refuses a login may disconnect before the client has read why.
    "": "Check the listener's protocol and the login: TLS needs SIDECAR_KAFKA_TLS=true, and SASL"
    " needs the right SIDECAR_KAFKA_USER, SIDECAR_KAFKA_PASSWORD and SIDECAR_KAFKA_MECHANISM.",
}


def check_kafka(kafka: KafkaSettings) -> Iterator[Check]:
    with closing(Cluster(kafka)) as cluster:
        try:
            cluster.ensure_topics()
            brokers, partitions = cluster.partitions()
            yield passed("kafka", f"{kafka.address} answers, for a cluster of {brokers}")
            for topic in cluster.topics:
                yield _topic(cluster, topic, len(partitions.get(topic, ())))
            yield from _consumers(cluster)
        except KafkaUnavailableError as error:
            yield failed("kafka", str(error), remedy(str(error), _REMEDIES))


def _topic(cluster: Cluster, topic: str, partitions: int) -> Check:
    if not partitions:
        return failed("topic", f"{topic} doesn't exist", "Create it, or allow the user to.")
    state = f"{topic} has {partitions} partitions"
    try:
        config = cluster.topic_config(topic)
    except KafkaUnavailableError as error:
        return warned("topic", f"{state}, and its settings can't be read: {error}")
    if "compact" in config["cleanup.policy"]:
        return failed(
            "topic", f"{topic} is compacted, and loses records", "Set cleanup.policy=delete."
        )
    limit, wanted = int(config["max.message.bytes"]), cluster.kafka.max_record_bytes
    if topic == cluster.kafka.content_topic and limit < wanted:
        detail = f"{topic} refuses records above {limit:,} bytes, which then stay in the spool"
        fix = (
            f"Set its max.message.bytes to {wanted}, if the service allows it. Long transcripts"
            " travel in parts, so only a single message that large is held up."
        )
        return warned("topic", detail, fix)
    held = lifetime(config)
    duration = f"up to {held.total_seconds() / 3600:g} hours" if held else "with no limit in time"
    return passed("topic", f"{state}, and holds records {duration}")


def _consumers(cluster: Cluster) -> Iterator[Check]:
    positions = cluster.positions().values()
    state = f"{sum(each.lag for each in positions):,} records wait in Kafka"
    members = None
    with suppress(KafkaUnavailableError):
        members = cluster.consumers()
    if members == 0:
        yield warned("consumers", f"none runs, and {state}", "Start `sidecar consume`.")
    else:
        yield passed("consumers", f"{members} in the group; {state}" if members else state)
    if expired := sum(each.expired for each in positions):
        detail = f"Kafka deleted {expired:,} records before they were stored"
        yield failed("consumers", detail, "Raise the topics' retention.ms.")
