"""What `serve` repeats: evaluating each closed bucket, and telling people."""

from datetime import UTC, datetime

from governance.alerts.monitor import Monitor
from governance.features import Job
from governance.service import Service


def _evaluation_interval(service: Service) -> float:
    service.part(Monitor)  # Bad settings should stop the server from starting.
    return 10


EVALUATE = Job(
    "drift", _evaluation_interval, lambda service: service.part(Monitor).tick(datetime.now(UTC))
)
