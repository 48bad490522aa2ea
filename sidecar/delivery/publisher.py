"""Publishes a producer's events and content."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sidecar.delivery.otel import OtelExport
from sidecar.delivery.spool import Spool
from sidecar.events import Content, TaskRecord
from sidecar.judge import Judge, JudgeSettings
from sidecar.recording import Item
from sidecar.settings import Settings
from sidecar.transcript_json import load_transcript

_JUDGE_GRACE_SECONDS = 5

log = logging.getLogger(__name__)


class Publisher:
    """Appends to the spool, and then tells the judge and OpenTelemetry of each stopped task."""

    def __init__(self, settings: Settings, *, is_live: bool = True) -> None:
        """Old logs aren't live: they aren't exported, and closing waits for their judge."""
        self.spool = Spool(settings.spool_dir)
        self._is_live = is_live
        self._judge = Judge(JudgeSettings.load(), self.spool.append, is_live=is_live)
        self._saved_counts: Counter[str] = Counter()
        self._otel = OtelExport.from_environment() if is_live else None

    def emit(self, items: Sequence[Item]) -> None:
        """Raises sqlite3.Error or OSError where the spool took nothing."""
        self.spool.append(items)
        kept = {
            item.owner_id: item for item in items if isinstance(item, Content) and not item.held
        }
        for item in items:
            if isinstance(record := item.body, TaskRecord):
                try:
                    self._forward(record, kept.get(record.task_id))
                except Exception as error:  # The record is safe, so its producer must see no error.
                    log.warning("A verdict wasn't passed on: %s", type(error).__name__)

    def close(self) -> None:
        self._judge.close(_JUDGE_GRACE_SECONDS if self._is_live else None)
        if self._otel:
            self._otel.close()
        with suppress(sqlite3.Error):
            self._save_judge_counts()
        self.spool.close()

    def _forward(self, record: TaskRecord, content: Content | None) -> None:
        if self._otel:
            self._otel.export(record)
        self._judge.consider(record, partial(load_transcript, content.body) if content else None)
        self._save_judge_counts()

    def _save_judge_counts(self) -> None:
        if growth := self._judge.counts.copy() - self._saved_counts:
            self.spool.count({f"judge_{status}": count for status, count in growth.items()})
            self._saved_counts += growth
