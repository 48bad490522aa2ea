"""The embedded store, in this process. The engine allows one directory at a time."""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime

from governance.core.store.embedded import open_embedded
from governance.interfaces.client import connect
from sidecar.events import TaskRecord, new_event
from sidecar.settings import Settings

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)

open_stores = []
"""The data directories of the stores that this process has open."""


@contextmanager
def open_migrated_copy(template, settings):
    """Like `open_embedded`, but a new store starts as a copy of one that was migrated once."""
    store = settings.private_dir / "store"
    if not store.exists():
        if not template.private_dir.exists():
            with open_embedded(template):
                pass
        shutil.copytree(template.private_dir / "store", store, symlinks=True)
    with open_embedded(settings) as opened:
        open_stores.append(settings.data_dir)
        try:
            yield opened
        finally:
            open_stores.pop()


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
