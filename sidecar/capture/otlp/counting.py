"""Counts each service's records, and those of model calls, to warn of a service that has none."""

from collections import Counter
from collections.abc import Iterable

from sidecar.capture.otlp.pieces import PieceKind, Reading
from sidecar.capture.otlp.wire import Record
from sidecar.delivery.otel import SCOPE as OWN_SCOPE
from sidecar.delivery.recent_counts import count_for
from sidecar.parsing import as_name
from sidecar.recording import DEFAULT_AGENT


def count_records(
    counters: Counter[str], records: Iterable[Record], readings: Iterable[Reading | None]
) -> None:
    received = Counter(
        _agent(each.resource.get("sidecar.agent"), each.resource.get("service.name"))
        for each in records
        if each.scope != OWN_SCOPE
    )
    of_models = Counter(
        _agent(piece.labels.get("resource.agent"), piece.labels.get("resource.service"))
        for piece, _ in filter(None, readings)
        if piece.kind is PieceKind.CALL or piece.reply
    )
    for name, by_agent in (("otlp_model_records", of_models), ("otlp_received", received)):
        for agent, amount in by_agent.items():
            count_for(counters, name, agent, amount)


def _agent(agent: object, service: object) -> str:
    name = as_name(agent) or as_name(service)
    return DEFAULT_AGENT if name is None or name.startswith("unknown_service") else name
