"""What `/readyz` and `/metrics` say on the API's port."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from governance.alerts.readings import incident_readings
from governance.service import Service
from governance.store import StoreError
from sidecar.process.monitoring import Monitor, Reading, spool_readings

if TYPE_CHECKING:
    from governance.consumer.progress import Progress


def service_monitor(service: Service) -> Monitor:
    return Monitor(
        checks={"store": lambda: _dead_letters(service) is not None},
        sources=[
            partial(spool_readings, service.spool),
            partial(_store_readings, service),
            partial(incident_readings, service),
        ],
    )


def kafka_readings(progress: "Progress") -> list[Reading]:
    is_up = progress.reachable_since is not None
    lag = progress.lag if is_up else {}
    return [
        Reading("kafka_up", "gauge", "Whether Kafka answers.", is_up),
        Reading("consumer_lag_records", "gauge", "Records in Kafka, not yet stored.", lag, "topic"),
    ]


def consumer_readings(outcomes: Counter[str]) -> list[Reading]:
    counts = {"stored": 0, "dead_letter": 0} | outcomes
    return [Reading("consumed_records", "counter", "Records read from Kafka.", counts, "outcome")]


def _store_readings(service: Service) -> list[Reading]:
    count, is_writer = _dead_letters(service), service.writer.is_active
    readings = [
        Reading("store_up", "gauge", "Whether the store answers.", count is not None),
        Reading("active_writer", "gauge", "Whether this instance writes decisions.", is_writer),
    ]
    if count is not None:
        readings.append(Reading("dead_letters", "gauge", "Records that weren't accepted.", count))
    return readings


def _dead_letters(service: Service) -> int | None:
    try:
        return int(service.store.value("SELECT count() FROM dead_letters FINAL"))
    except StoreError:
        return None
