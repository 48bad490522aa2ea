"""Which client administers Kafka, for each kind of login in the settings."""

import logging
import threading
from contextlib import closing

import pytest

from sidecar.delivery.kafka.admin.base import Metadata, TopicRefusedError
from sidecar.delivery.kafka.admin.kafka_python import client_arguments
from sidecar.delivery.kafka.cluster import Cluster, KafkaUnavailableError
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.errors import InputError
from tests.support.kafka import free_port


def arguments(**settings):
    return client_arguments(KafkaSettings(brokers="127.0.0.1:9092", **settings).client_config())


def test_a_login_in_the_options_is_translated_and_tuning_is_left_out():
    options = {"security.protocol": "sasl_ssl", "sasl.mechanisms": "PLAIN", "linger.ms": 5}
    assert arguments(user="ana", password="secret", options=options) == {
        "bootstrap_servers": "127.0.0.1:9092",
        "client_id": "agent-sidecar",
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": "ana",
        "sasl_plain_password": "secret",
    }


@pytest.mark.parametrize(
    "options",
    [
        {"security.protocol": "sasl_ssl", "sasl.mechanism": "OAUTHBEARER"},
        {"security.protocol": "sasl_plaintext"},
        {"ssl.keystore.location": "client.p12"},
        {"ssl.ca.location": "probe"},
        {"enable.ssl.certificate.verification": False},
    ],
    ids=str,
)
def test_a_login_that_kafka_python_lacks_is_left_to_librdkafka(options):
    assert arguments(options=options) is None


def test_an_unknown_option_is_named():
    with pytest.raises(InputError, match=r"lingr\.ms"):
        Cluster(KafkaSettings(brokers="127.0.0.1:9092", options={"lingr.ms": 5}))


def test_a_failure_gives_its_cause_and_leaves_no_thread_password_or_warning(monkeypatch, caplog):
    monkeypatch.setattr("sidecar.delivery.kafka.cluster._SECONDS", 0.5)
    caplog.set_level(logging.DEBUG, "kafka")
    kafka = KafkaSettings(brokers=f"127.0.0.1:{free_port()}", user="ana", password="sesame")
    before = set(threading.enumerate())
    with closing(Cluster(kafka)) as cluster, pytest.raises(KafkaUnavailableError, match="REFUSED"):
        cluster.partitions()
    assert set(threading.enumerate()) <= before
    assert "sesame" not in caplog.text
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(("allowed", "asked"), [(8 << 20, "8388608"), (1 << 20, None)])
def test_topics_fit_a_service_that_limits_a_records_size(allowed, asked):
    class Service:
        def metadata(self, topics):
            return Metadata(3, True, {name: [0] for name in made})

        def create_topic(self, name, partitions, replicas, config):
            if int(config.get("max.message.bytes", 0)) > allowed:
                raise TopicRefusedError("exceeded max limit")
            made[name] = config
            return True

    made, cluster = {}, Cluster(KafkaSettings(brokers=f"127.0.0.1:{free_port()}"))
    cluster.close()
    cluster._admin = Service()
    cluster.ensure_topics()
    assert [config.get("max.message.bytes") for config in made.values()] == [asked] * 2
    assert all("retention.ms" in config for config in made.values())
