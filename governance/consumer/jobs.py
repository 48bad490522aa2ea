"""What keeps the store current where there is no Kafka."""

from governance.features import Job

# Reads drain the spool first, so this only bounds the backlog. Each insert leaves a part to merge.
DRAIN = Job("drain", lambda service: 2, lambda service: service.drain(), decides=False)

SWEEP = Job(
    "abandonment",
    lambda service: min(max(service.settings.abandon_after_seconds / 4, 0.5), 15),
    lambda service: service.sweep(),
    decides=False,
)
