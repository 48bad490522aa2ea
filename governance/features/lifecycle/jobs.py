"""Keeps the tables' lifetimes as the settings say."""

from governance.core.jobs import Job
from governance.core.service import Service
from governance.features.lifecycle.retention import RetentionSettings, apply_retention
from governance.features.lifecycle.unused_parts import delete_unused_parts
from governance.ingestion.spool import drain


def _retain(service: Service) -> None:
    apply_retention(service.store, RetentionSettings.load(), service.settings.hold_hours)
    drain(service)  # A transcript that waits in the spool may name an old part.
    delete_unused_parts(service.store)


RETENTION = Job("retention", lambda service: 3600, _retain)
