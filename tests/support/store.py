"""The embedded store, in this process. The engine allows one directory at a time."""

from contextlib import contextmanager
from datetime import UTC, datetime

from governance.interfaces.client import connect
from sidecar.events import TaskRecord, new_event
from sidecar.settings import Settings

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


@contextmanager
def local_client(data_dir, **settings):
    """Its `service` has the `store`, the `spool` and the `decisions`."""
    with connect(Settings(data_dir=data_dir, **settings)) as client:
        yield client


def stop_event(task_id, **fields):
    defaults = {"conversation_id": task_id, "agent": "support", "via": "proxy"}
    defaults |= {"ending": "completed", "stopped_at": NOON}
    record = TaskRecord(task_id=task_id, **(defaults | fields))
    return new_event(record, record.stopped_at, task_id, record.revision)
