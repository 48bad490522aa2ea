"""What `serve` adds to the audit chain by itself."""

from governance.audit.settings_changes import record_settings
from governance.audit.transcript_access import Views
from governance.features import Job

VIEWS = Job(
    "views",
    lambda service: 0.5,
    lambda service: service.part(Views).write(),
    decides=False,
    runs_on_stop=True,
)
# As a part, it runs once: the file may change afterwards, but this process won't follow it.
SETTINGS = Job("settings", lambda service: 60, lambda service: service.part(record_settings))
