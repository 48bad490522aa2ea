"""What `serve` repeats: matching reports, recording transcript views, and logging warnings."""

from governance.core.jobs import Job
from governance.features.tasks.transcript_access import TranscriptViews
from governance.features.tasks.warnings import StoreWarningLog
from governance.ingestion.reports import ReportMatcher

REPORTS = Job("reports", lambda service: 2, lambda service: service.part(ReportMatcher).run())
VIEWS = Job(
    "views",
    lambda service: 0.5,
    lambda service: service.part(TranscriptViews).write(),
    decides=False,
    runs_on_stop=True,
)
WARNINGS = Job(
    "warnings",
    # Someone watches the log of an embedded store, while a shared one has far more to read.
    lambda service: 10 if service.writer.lease is None else 600,
    lambda service: service.part(StoreWarningLog).write(),
)
