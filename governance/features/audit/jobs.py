"""What `serve` adds to the audit chain by itself."""

from governance.core.jobs import Job
from governance.features.audit.settings_changes import record_settings

# As a part, it runs once: the file may change afterwards, but this process won't follow it.
SETTINGS = Job("settings", lambda service: 60, lambda service: service.part(record_settings))
