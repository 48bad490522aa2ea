"""What `serve` repeats: evaluating each closed bucket, and telling people."""

from collections.abc import Callable
from datetime import UTC, datetime

from governance.core.jobs import Job
from governance.core.service import Service
from governance.features.alerts.evaluation import Evaluator
from governance.features.alerts.notify import Notifier


def _job(name: str, make: Callable[[Service], Evaluator | Notifier]) -> Job:
    return Job(name, lambda service: 5, lambda service: service.part(make).run(datetime.now(UTC)))


EVALUATE = _job("drift", Evaluator)
NOTIFY = _job("notification", Notifier)
