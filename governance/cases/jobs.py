"""What `serve` repeats: opening and reopening cases."""

from datetime import UTC, datetime

from governance.cases.triage import Triage
from governance.features import Job
from governance.service import Service


def _interval(service: Service) -> float:
    service.part(Triage)  # It reads its settings, and bad ones should stop the server's start.
    return 5


TRIAGE = Job("cases", _interval, lambda service: service.part(Triage).run(datetime.now(UTC)))
