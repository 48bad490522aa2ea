"""What keeps the store current where there is no Kafka."""

from governance.core.jobs import Job
from governance.ingestion.spool import drain, sweep

# Reads drain the spool first, so this only bounds the backlog. Each insert leaves a part to merge.
DRAIN = Job("drain", lambda service: 2, drain, decides=False)

SWEEP = Job(
    "abandonment",
    lambda service: min(max(service.settings.abandon_after_seconds / 4, 0.5), 15),
    sweep,
    decides=False,
)
