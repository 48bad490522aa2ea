"""Runs one operation, for the HTTP server and the in-process client alike."""

from contextlib import suppress

from governance.core.operation import AnswerT, Caller, Operation, RequestT
from governance.core.service import Service
from governance.core.store import DamagedStoreError
from governance.ingestion.reports import ReportMatcher


def perform(
    service: Service, operation: Operation[RequestT, AnswerT], caller: Caller, request: RequestT
) -> AnswerT:
    if operation.writes:
        service.writer.confirm()
    with suppress(DamagedStoreError):  # Records wait in the spool, and `rebuild` must still run.
        service.part(ReportMatcher).drain()
    return operation.run(service, caller, request)
