"""Joins reports to their tasks, whichever came first, and keeps what a complaint names."""

import logging
import threading
from datetime import UTC, datetime, timedelta
from typing import Any

from governance.core.erasure import erase_comments
from governance.core.service import Service
from governance.core.store import StoreError
from governance.core.task_lookup import Match, Sought, find_tasks
from governance.core.transcripts import read_transcripts
from governance.ingestion.ingest import Delivery, ingest, insert_events
from governance.ingestion.spool import drain
from sidecar.delivery.spool import Topic
from sidecar.events import Content, Event, TaskReport, new_event
from sidecar.ids import MIN_SHORT_ID, TaskKeys
from sidecar.transcript_json import dump_transcript

WAIT_DAYS = 30
"""How long a report waits for its task."""

_MAX_REPORTS = 100_000
_TRANSCRIPTS_AT_ONCE = 50
# `ingested_at` is when an insert began, and another consumer's may end after a later one.
_SLOWEST_INSERT = timedelta(minutes=1)

_PULSE = """
SELECT (SELECT count() FROM report_rows) AS reports, (SELECT count() FROM task_rows) AS tasks,
    (SELECT count() FROM call_rows) AS calls, (SELECT count() FROM held_content) AS held,
    (SELECT count() FROM content) AS content, now64(3, 'UTC') AS now
"""
_WAITING = f"ingested_at > now() - INTERVAL {WAIT_DAYS} DAY"
_NEW = "ingested_at >= {since:DateTime64(6, 'UTC')}"
_NEW_OR_NAMED = f"""{_NEW}
    OR response_key != '' AND response_key IN (SELECT response_key FROM call_rows WHERE {_NEW})
    OR conversation_key != '' AND conversation_key IN (
        SELECT conversation_key FROM call_rows WHERE {_NEW})
    OR arrayExists(key -> key != '' AND left(key, {MIN_SHORT_ID}) IN (
        SELECT left(arrayJoin([task_id, conversation_id, ifNull(trace_id, '')]), {MIN_SHORT_ID})
        FROM task_rows WHERE {_NEW}), [if(given_id = '', task_id, given_id), conversation_key])
"""
# A conversation or a trace has several tasks, and some servers repeat a response id. The right task
# may still be on its way, so such a match is checked again.
_UNSETTLED = f"""
SELECT * FROM current_reports WHERE {_WAITING} AND (DUE) AND if(replaces != '',
    conversation_key != '' AND ingested_at > now() - INTERVAL 1 HOUR,
    task_id NOT IN (SELECT task_id FROM task_rows WHERE task_id IN (
        SELECT task_id FROM report_rows WHERE {_WAITING} AND replaces = '' AND (DUE))))
ORDER BY time DESC LIMIT {_MAX_REPORTS}
"""
_COMPLAINED_OF = f"""owner_id IN (SELECT task_id FROM current_reports
    WHERE {_WAITING} AND (feedback = 'negative' OR outcome = 'failure'))"""
_TO_KEEP = f"""
SELECT * FROM (
    SELECT id, owner_id, nullIf(subject, '') AS subject, time FROM held_content
    WHERE kind = 'transcript' AND {_COMPLAINED_OF}
    ORDER BY time DESC, ingested_at DESC LIMIT 1 BY owner_id
) WHERE id NOT IN (SELECT id FROM content WHERE {_COMPLAINED_OF})
"""

log = logging.getLogger(__name__)


class ReportMatcher:
    """Get it with `service.part(ReportMatcher)`. With no report, a run is one trivial query."""

    def __init__(self, service: Service) -> None:
        self._service, self._store = service, service.store
        self._lock = threading.RLock()
        self._pulse: dict[str, Any] = {}
        self._ran_at: datetime | None = None
        self._accepted: int | None = None

    def drain(self) -> None:
        """Store and match what the spool holds now, so that a read sees it."""
        accepted = self._service.spool.accepted()
        drain(self._service)
        if accepted != self._accepted and not self._service.writer.read_only:
            try:
                self.run()
                self._accepted = accepted
            except StoreError as error:  # Such as a user who may only read.
                log.warning("Reports can't be matched to their tasks: %s", error)

    def run(self) -> None:
        with self._lock:
            pulse = self._store.rows(_PULSE)[0]
            now = datetime.fromisoformat(pulse.pop("now"))
            # A merge can take away as many rows as arrived, so look again now and then.
            is_fresh = self._ran_at and now - self._ran_at < _SLOWEST_INSERT
            if not pulse["reports"] or (pulse == self._pulse and is_fresh):
                return
            self._match()
            if pulse["held"]:
                self._keep_transcripts()
            erase_comments(self._store)
            self._pulse, self._ran_at = pulse, now

    def _match(self) -> None:
        sql = _UNSETTLED.replace("DUE", _NEW_OR_NAMED if self._ran_at else "1")
        rows = self._store.rows(sql, since=(self._ran_at or datetime.now(UTC)) - _SLOWEST_INSERT)
        sought = [_sought(row) for row in rows]
        found = find_tasks(self._store, self._service.settings, sought)
        matched = [
            _matched(row, each, match)
            for row, each in zip(rows, sought, strict=True)
            if (match := found.get(each)) and match.task_id != row["task_id"]
        ]
        insert_events(self._store, matched)

    def _keep_transcripts(self) -> None:
        """`content_kept` stays false, so a complaint never joins the random sample."""
        rows = self._store.rows(_TO_KEEP)
        for start in range(0, len(rows), _TRANSCRIPTS_AT_ONCE):
            batch = rows[start : start + _TRANSCRIPTS_AT_ONCE]
            whole = read_transcripts(self._store, [row["owner_id"] for row in batch]).whole
            copies = (
                Content(**row, kind="transcript", body=dump_transcript(whole[row["owner_id"]]))
                for row in batch
                if row["owner_id"] in whole
            )
            deliveries = (
                Delivery(Topic.CONTENT, each.model_dump_json().encode(), "held") for each in copies
            )
            ingest(self._store, deliveries, keep_content=self._service.settings.keep_content)


def _sought(row: dict[str, Any]) -> Sought:
    given = row["given_id"] or row["task_id"]
    plain = "" if given == row["conversation_key"] else given
    keys = TaskKeys(plain, row["response_key"], row["conversation_key"])
    return Sought(keys, datetime.fromisoformat(row["time"]))


def _matched(row: dict[str, Any], sought: Sought, match: Match) -> Event[Any]:
    """The report again, under its task's id. Only a match that may change keeps the keys."""
    fields = {name: None if value == "" else value for name, value in row.items()}
    fields |= {"task_id": match.task_id, "given_id": row["given_id"] or row["task_id"]}
    if match.kind == "task":
        fields |= {"response_key": None, "conversation_key": None}
    body = TaskReport.model_validate(fields | {"replaces": row["id"]})
    return new_event(body, sought.time, row["id"], match.task_id)
