"""What `serve` repeats: writing transcript views to the audit chain."""

from governance.core.jobs import Job
from governance.features.tasks.transcript_access import TranscriptViews

VIEWS = Job(
    "views",
    lambda service: 0.5,
    lambda service: service.part(TranscriptViews).write(),
    decides=False,
    runs_on_stop=True,
)
