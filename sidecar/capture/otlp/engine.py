"""Stages OTLP requests, and records the tasks that are due. The clock is passed in."""

import logging
import sqlite3
import time
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from sidecar.capture.compression import TooLargeError, decompress
from sidecar.capture.otlp.counting import count_records
from sidecar.capture.otlp.finalize import REMEMBER_SECONDS, Finalizer, StagedRecorder
from sidecar.capture.otlp.pieces import read_pieces
from sidecar.capture.otlp.redaction import PieceRedactor, RedactedPiece
from sidecar.capture.otlp.responses import OtlpResponse, too_large, unavailable
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.staging import Staging, repair_staging
from sidecar.capture.otlp.wire import OtlpSignal, Record, decode_protobuf
from sidecar.capture.otlp.wire_json import decode_request
from sidecar.delivery.publisher import Publisher
from sidecar.delivery.sqlite_repair import is_damage
from sidecar.parsing import parse_json
from sidecar.process.worker import log_fault
from sidecar.recording import Item
from sidecar.settings import Settings

MAX_RECORDS = 100_000
"""Spans or log records in one request."""
FINALIZE_SECONDS = 0.5
"""How long a trace waits for the spans and logs that were sent with it."""

_GROUPS_PER_COMMIT = 500
_SLOW_SECONDS = 0.1
_REFUSALS = ("otlp_requests_shed", "otlp_requests_refused")

log = logging.getLogger("sidecar.otlp")


@dataclass(slots=True)
class Export:
    """One request, as it came."""

    signal: OtlpSignal
    body: bytes
    is_json: bool = False
    encoding: str = ""


class Engine:
    def __init__(self, settings: Settings, otlp: OtlpSettings) -> None:
        self.counters: Counter[str] = Counter()
        self._otlp = otlp
        self._recorder = StagedRecorder.load(settings)
        self._piece_redactor = PieceRedactor(self._recorder.redactor)
        self._publisher = Publisher(settings)
        self._staging = Staging(settings.spool_dir)
        self._finalizer = Finalizer(
            self._staging, self._recorder, otlp, self.counters, self._last_gap
        )
        self._text_seconds = settings.abandon_after_seconds + otlp.late_seconds
        self._postponed: dict[str, float] = {}
        self._needs_scrub = True
        self._repair_failure = ""
        self.counters["staging_repairs"] += self._staging.was_repaired
        self._started_at: float | None = None

    def stage(self, exports: list[Export], now: float, ahead: float = 0) -> list[OtlpResponse]:
        """One commit for all. A request is answered with 200 only after it.

        `ahead` is a jump of the system's clock that `now` leaves out. Waits are counted from after
        it, so that they don't all end when the jump proves true.
        """
        self._started_at = self._started_at or now
        answers, redacted = [], []
        for export in exports:
            answer, its_pieces = self._read(export)
            self.counters["otlp_requests_refused"] += answer.status != 200
            answers.append(answer)
            redacted += its_pieces
        for order, each in enumerate(redacted):
            each.piece.arrived = now + ahead + order * 1e-6
        redacted.sort(key=lambda each: each.piece.start)
        try:
            with self._staging.transaction():
                until = now + ahead + self._text_seconds
                new = self._staging.add(redacted, now + FINALIZE_SECONDS, until)
        except sqlite3.Error as error:
            log.warning("Spans can't be staged in %s: %s", self._staging.path, error)
            self.repair_after(error)
            self.counters["otlp_requests_shed"] += len(exports)
            return [unavailable("the sidecar can't write to its disk")] * len(exports)
        self.counters.update(otlp_records=new, otlp_duplicates=len(redacted) - new)
        return answers

    def repair_after(self, error: Exception) -> None:
        """Where the error was damage, so that the next attempt can succeed."""
        try:
            if is_damage(error):
                self.counters["staging_repairs"] += repair_staging(self._staging.path)
        except sqlite3.Error as failure:
            if str(failure) != self._repair_failure:
                log.error("%s", failure)
            self._repair_failure = str(failure)

    def _read(self, export: Export) -> tuple[OtlpResponse, list[RedactedPiece]]:
        try:
            records = self._decode(export)
        except TooLargeError as error:
            return too_large(f"the request is {error}"), []
        except ValueError as error:
            return OtlpResponse(400, f"the request can't be read: {str(error)[:200]}"), []
        try:
            readings = list(read_pieces(records, self._recorder.signals.finishing_tools))
            count_records(self.counters, records, readings)
            redacted = self._piece_redactor.redact([each for each in readings if each])
        except Exception as error:
            self._note_fault(error)
            return OtlpResponse(400, "the sidecar failed on this request: its log says where"), []
        rejected = len(readings) - len(redacted)
        self.counters["otlp_records_rejected"] += rejected
        return OtlpResponse(
            200, "a span needs a trace id and a span id" * bool(rejected), rejected
        ), redacted

    def _decode(self, export: Export) -> list[Record]:
        body = decompress(export.body, export.encoding, self._otlp.max_body_bytes)
        if export.is_json:
            decoded = decode_request(parse_json(body.removeprefix(b"\xef\xbb\xbf") or b"{}"))
        else:
            decoded = iter(decode_protobuf(body, export.signal))
        records = list(islice(decoded, MAX_RECORDS + 1))
        if len(records) > MAX_RECORDS:
            raise TooLargeError(f"over {MAX_RECORDS:,} records")
        return records

    def finalize(self, now: float, *, at_once: bool = False) -> None:
        """Record what is due. Raises sqlite3.Error or OSError, and then leaves it due.

        The spool commits first. After a crash between the two commits, the same pieces give the
        same events again, provided that this runs before any more are staged.
        """
        self._started_at = min(self._started_at or now, now)
        by = now + FINALIZE_SECONDS if at_once else now
        self._postponed = {} if at_once else {f: t for f, t in self._postponed.items() if t > now}
        while self._staging.next_due(by):
            try:
                with self._staging.transaction():
                    items: list[Item] = []
                    for _ in range(_GROUPS_PER_COMMIT):
                        if not (group := self._staging.next_due(by)):
                            break
                        items += self._finalize_group(group, by, may_postpone=not at_once)
                    self._publisher.emit(items + self._finalizer.finish())
            except Exception:
                self._finalizer.roll_back()
                raise

    def _finalize_group(self, group: str, now: float, *, may_postpone: bool) -> list[Item]:
        if group in self._postponed:
            self._staging.set_due(group, self._postponed[group])
            return []
        began = time.process_time()
        try:
            with self._staging.savepoint():
                items = self._finalizer.finalize(group, now)
        except sqlite3.Error:
            raise
        except Exception as error:
            self._note_fault(error)
            self._staging.drop(group)
            return []
        # A trace that never ends mustn't starve the others.
        if may_postpone and (spent := time.process_time() - began) > _SLOW_SECONDS:
            self._postponed[group] = now + min(5 * spent, REMEMBER_SECONDS)
        return items

    def _last_gap(self) -> float:
        """Exporters give up on a receiver that is down, or that refuses them."""
        refusals = (c for c in self._publisher.spool.recent_counts() if c.name in _REFUSALS)
        return max([self._started_at or 0, *(each.last_at.timestamp() for each in refusals)])

    def delete_old_text(self, now: float) -> None:
        self._needs_scrub |= self._staging.delete_text(now)
        if self._needs_scrub:
            self._needs_scrub = not self._staging.scrub()

    def close(self, now: float) -> None:
        """Delete the text of recorded tasks, since nothing expires it while we are stopped."""
        try:
            self.finalize(now, at_once=True)
            self.delete_old_text(now + FINALIZE_SECONDS + self._otlp.late_seconds)
        finally:
            self._finalizer.assessors.close()
            self._staging.close()
            self._publisher.close()

    def _note_fault(self, error: Exception) -> None:
        log_fault(error)
        self.counters["unassessed_fault"] += 1
