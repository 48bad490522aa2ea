"""What `serve` repeats: evaluating each closed bucket, and telling people."""

from collections.abc import Callable
from datetime import UTC, datetime

from governance.alerts.monitor import Monitor
from governance.alerts.notify import Notifier
from governance.features import Job
from governance.service import Service


def _job(name: str, make: Callable[[Service], Monitor | Notifier]) -> Job:
    return Job(name, lambda service: 5, lambda service: service.part(make).run(datetime.now(UTC)))


EVALUATE = _job("drift", Monitor)
NOTIFY = _job("notification", Notifier)
