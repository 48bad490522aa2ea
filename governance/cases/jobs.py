"""What `serve` repeats: opening and reopening cases."""

from datetime import UTC, datetime

from governance.cases.triage import Triage
from governance.features import Job

TRIAGE = Job(
    "cases", lambda service: 5, lambda service: service.part(Triage).run(datetime.now(UTC))
)
