"""What `/readyz` and `/metrics` say on the API's port."""

from functools import partial

from governance.core.service import Service
from governance.core.store import StoreError
from governance.features.alerts.metrics import incident_readings
from sidecar.process.monitoring import MetricValue, Monitor, SpoolCheck, spool_readings


def service_monitor(service: Service) -> Monitor:
    return Monitor(
        checks={
            "store": lambda: _dead_letters(service) is not None,
            "spool": SpoolCheck(service.spool),
        },
        sources=[
            partial(spool_readings, service.spool),
            partial(_store_readings, service),
            partial(incident_readings, service),
        ],
    )


def _store_readings(service: Service) -> list[MetricValue]:
    count, is_writer = _dead_letters(service), service.writer.is_active
    readings = [
        MetricValue("store_up", "gauge", "Whether the store answers.", count is not None),
        MetricValue("active_writer", "gauge", "Whether this instance writes decisions.", is_writer),
    ]
    if count is not None:
        readings.append(
            MetricValue("dead_letters", "gauge", "Records that weren't accepted.", count)
        )
    return readings


def _dead_letters(service: Service) -> int | None:
    try:
        return int(service.store.value("SELECT count() FROM dead_letters FINAL"))
    except StoreError:
        return None
