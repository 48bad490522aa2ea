"""Keeps the tables' lifetimes as the settings say."""

from governance.core.jobs import Job
from governance.features.lifecycle.retention import RetentionSettings, apply_retention

RETENTION = Job(
    "retention",
    lambda service: 3600,
    lambda service: apply_retention(
        service.store, RetentionSettings.load(), service.settings.hold_hours
    ),
)
