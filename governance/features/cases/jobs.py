"""What `serve` repeats: opening and reopening cases."""

from datetime import UTC, datetime

from governance.core.jobs import Job
from governance.features.cases.triage import Triage

TRIAGE = Job(
    "cases", lambda service: 5, lambda service: service.part(Triage).run(datetime.now(UTC))
)
