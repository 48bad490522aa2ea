"""The proxy's part again, while its shipper sends every record to Apache Kafka."""

import os
from dataclasses import replace
from unittest.mock import patch

from benchmarks.speed import proxy
from tests.support.kafka import ApacheKafka


def measure(folder, options):
    broker = ApacheKafka(folder / "kafka")
    try:
        broker.start()
        with patch.dict(os.environ, SIDECAR_HASH_KEY="only-for-this-benchmark"):
            for figure in proxy.measure(folder, options, kafka=broker.address):
                yield replace(figure, work=figure.work.replace("Proxy", "With Kafka", 1))
    finally:
        broker.kill()
