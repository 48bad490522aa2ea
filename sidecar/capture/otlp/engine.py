"""The receiver's work, with the clock passed in: stage requests, and settle what is due."""

import logging
import sqlite3
import time
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from sidecar.capture.compression import TooLargeError, decompress
from sidecar.capture.otlp.answers import Answer, too_large, unavailable
from sidecar.capture.otlp.pieces import read_pieces
from sidecar.capture.otlp.sealing import Sealed, Sealer
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.settling import REMEMBER_SECONDS, SealedRecorder, Settler
from sidecar.capture.otlp.staging import Staging
from sidecar.capture.otlp.wire import Record, Signal, decode_protobuf
from sidecar.capture.otlp.wire_json import decode_request
from sidecar.capture.worker_side import log_fault
from sidecar.delivery.outlet import Outlet
from sidecar.parsing import parse_json
from sidecar.recording import Item
from sidecar.settings import Settings

MAX_RECORDS = 100_000
"""Spans or log records in one request."""
SETTLE_SECONDS = 0.5
"""How long a trace waits for the spans and logs that were sent with it."""

_FAMILIES_PER_COMMIT = 500
_SLOW_SECONDS = 0.1

log = logging.getLogger("sidecar.otlp")


@dataclass(slots=True)
class Export:
    """One request, as it came."""

    signal: Signal
    body: bytes
    is_json: bool = False
    encoding: str = ""


class Engine:
    def __init__(self, settings: Settings, otlp: OtlpSettings) -> None:
        self.counters: Counter[str] = Counter()
        self._otlp = otlp
        self._recorder = SealedRecorder.load(settings)
        self._sealer = Sealer(self._recorder.redactor)
        self._outlet = Outlet(settings)
        self._staging = Staging(settings.spool_dir)
        self._settler = Settler(self._staging, self._recorder, otlp, self.counters)
        self._text_seconds = settings.abandon_after_seconds + otlp.late_seconds
        self._resting: dict[str, float] = {}
        self._needs_scrub = True

    def stage(self, exports: list[Export], now: float) -> list[Answer]:
        """One commit for all. A request is answered with 200 only after it."""
        answers, sealed = [], []
        for export in exports:
            answer, its_pieces = self._read(export)
            self.counters["otlp_requests_refused"] += answer.status != 200
            answers.append(answer)
            sealed += its_pieces
        for order, each in enumerate(sealed):
            each.piece.arrived = now + order * 1e-6
        sealed.sort(key=lambda each: each.piece.start)
        try:
            with self._staging.transaction():
                new = self._staging.add(sealed, now + SETTLE_SECONDS, now + self._text_seconds)
        except sqlite3.Error as error:
            log.warning("Spans can't be staged in %s: %s", self._staging.path, error)
            self.counters["otlp_requests_shed"] += len(exports)
            return [unavailable("the sidecar can't write to its disk")] * len(exports)
        self.counters.update(otlp_records=new, otlp_duplicates=len(sealed) - new)
        return answers

    def _read(self, export: Export) -> tuple[Answer, list[Sealed]]:
        try:
            records = self._decode(export)
        except TooLargeError as error:
            return too_large(f"the request is {error}"), []
        except ValueError as error:
            return Answer(400, f"the request can't be read: {str(error)[:200]}"), []
        try:
            readings = list(read_pieces(records, self._recorder.signals.finishing_tools))
            sealed = self._sealer.seal([each for each in readings if each])
        except Exception as error:
            self._note_fault(error)
            return Answer(400, "the sidecar failed on this request: its log says where"), []
        rejected = len(readings) - len(sealed)
        self.counters["otlp_records_rejected"] += rejected
        return Answer(
            200, "a span needs a trace id and a span id" * bool(rejected), rejected
        ), sealed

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

    def settle(self, now: float, *, at_once: bool = False) -> None:
        """Record what is due. Raises sqlite3.Error or OSError, and then leaves it due.

        The spool commits first. After a crash between the two commits, the same pieces give the
        same events again, provided that this runs before any more are staged.
        """
        by = now + SETTLE_SECONDS if at_once else now
        self._resting = {} if at_once else {f: t for f, t in self._resting.items() if t > now}
        while self._staging.next_due(by):
            with self._staging.transaction():
                items: list[Item] = []
                for _ in range(_FAMILIES_PER_COMMIT):
                    if not (family := self._staging.next_due(by)):
                        break
                    items += self._settle_family(family, by, may_rest=not at_once)
                self._outlet.emit(items)

    def _settle_family(self, family: str, now: float, *, may_rest: bool) -> list[Item]:
        if family in self._resting:
            self._staging.set_due(family, self._resting[family])
            return []
        began = time.process_time()
        try:
            with self._staging.savepoint():
                items = self._settler.settle(family, now)
        except sqlite3.Error:
            raise
        except Exception as error:
            self._note_fault(error)
            self._staging.drop(family)
            return []
        # An endless trace must not take all the time there is.
        if may_rest and (spent := time.process_time() - began) > _SLOW_SECONDS:
            self._resting[family] = now + min(5 * spent, REMEMBER_SECONDS)
        return items

    def delete_old_text(self, now: float) -> None:
        self._needs_scrub |= self._staging.delete_text(now)
        if self._needs_scrub:
            self._needs_scrub = not self._staging.scrub()

    def close(self, now: float) -> None:
        """Nobody will delete text while nothing runs, so that of recorded tasks goes now."""
        try:
            self.settle(now, at_once=True)
            self.delete_old_text(now + SETTLE_SECONDS + self._otlp.late_seconds)
        finally:
            self._staging.close()
            self._outlet.close()

    def _note_fault(self, error: Exception) -> None:
        log_fault(error)
        self.counters["unassessed_fault"] += 1
