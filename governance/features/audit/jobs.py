"""What `serve` adds to the audit chain by itself."""

from governance.core.jobs import Job
from governance.features.audit.settings_changes import record_settings

# `service.part` runs it once, since this process reads the settings only at its start.
SETTINGS = Job("settings", lambda service: 60, lambda service: service.part(record_settings))
