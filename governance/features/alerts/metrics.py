"""Incidents as Prometheus gauges. `/metrics` needs no token, so they name no agent."""

from collections import Counter
from datetime import UTC, datetime

from governance.core.service import Service
from governance.core.store import StoreError
from governance.features.alerts.evaluation import Evaluator
from governance.features.alerts.incidents import Incidents
from governance.features.alerts.notify import Notifier
from sidecar.process.monitoring import MetricValue


def incident_readings(service: Service) -> list[MetricValue]:
    try:
        records = service.part(Incidents).all()
    except StoreError:
        return []
    now, evaluator = datetime.now(UTC), service.part(Evaluator)
    firing = [r.facts for r in records if r.state(now) in ("open", "acknowledged")]
    paging = Counter(dict.fromkeys(evaluator.settings.page, 0))
    for facts in firing:
        moved = {shift.metric.partition(":")[0] for shift in facts.shifts if not shift.recovered_at}
        if facts.severity == "page":
            paging.update((moved or {facts.kind}) & paging.keys() or {"other"})
    by_severity = {name: sum(f.severity == name for f in firing) for name in ("page", "info")}
    readings = [
        MetricValue(
            "incidents", "gauge", "Open or acknowledged incidents.", by_severity, "severity"
        ),
        MetricValue(
            "paging_incidents", "gauge", "Those that page, by what moved.", paging, "metric"
        ),
    ]
    if service.writer.is_active:
        judged, failing = evaluator.evaluated_until, service.part(Notifier).failing()
        readings += [
            MetricValue(
                "drift_evaluated_until_seconds", "gauge", "The last bucket judged.", judged
            ),
            MetricValue(
                "undelivered_alerts", "gauge", "Alerts that await a retry.", failing, "channel"
            ),
        ]
    return readings
