"""Runs one operation, for the HTTP server and the in-process client alike."""

from governance.core.operation import AnswerT, Caller, Operation, RequestT
from governance.core.service import Service
from governance.ingestion.spool import drain


def perform(
    service: Service, operation: Operation[RequestT, AnswerT], caller: Caller, request: RequestT
) -> AnswerT:
    if operation.writes:
        service.writer.confirm()
    drain(service)
    return operation.run(service, caller, request)
