"""Records each view of a transcript in the audit chain."""

import logging
import threading
from typing import ClassVar

from cachetools import TTLCache

from governance.core.decisions import DecisionBody, Draft
from governance.core.errors import ReadOnlyError
from governance.core.operation import Caller
from governance.core.service import Service
from sidecar.events.observations import Id

_SAME_VIEW_SECONDS = 600
_RECENT_VIEWS = 100_000

log = logging.getLogger(__name__)


class TranscriptViewed(DecisionBody):
    type: ClassVar[str] = "decision.transcript_viewed"

    task_id: Id


class TranscriptViews:
    """Collects views, so that reading a case doesn't wait for a synced write."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._lock = threading.Lock()
        self._unwritten: dict[str, list[str]] = {}
        self._recent: TTLCache[tuple[str, str], bool] = TTLCache(_RECENT_VIEWS, _SAME_VIEW_SECONDS)

    def add(self, viewer: str, task_id: str) -> None:
        with self._lock:
            if (viewer, task_id) not in self._recent:
                self._recent[viewer, task_id] = True
                self._unwritten.setdefault(viewer, []).append(task_id)

    def write(self) -> None:
        """Where the store fails, the views wait for the next try."""
        while self._unwritten:
            with self._lock:
                if not self._unwritten:
                    return
                viewer, task_ids = self._unwritten.popitem()
            drafts = [Draft(TranscriptViewed(task_id=each), f"view:{each}") for each in task_ids]
            try:
                self._service.decisions.append(drafts, viewer)
            except ReadOnlyError:
                log.warning("%s viewed %s on a read-only instance", viewer, ", ".join(task_ids))
            except Exception:
                with self._lock:
                    self._unwritten.setdefault(viewer, []).extend(task_ids)
                raise


def record_view(service: Service, caller: Caller, task_id: str) -> None:
    views = service.part(TranscriptViews)
    views.add(caller.name, task_id)
    if not service.is_serving:
        views.write()
