"""The commonest cause among the tasks that an incident's change added."""

from dataclasses import dataclass
from datetime import datetime

from governance.core.service import Service
from governance.features.alerts.events import IncidentFacts
from governance.features.alerts.evidence import excess_tasks
from governance.features.causes.titles import cause_titles


@dataclass(frozen=True)
class TopCause:
    title: str
    """It may quote an agent or its tools, redacted."""
    tasks: int
    among: int


def top_cause(service: Service, facts: IncidentFacts, now: datetime) -> TopCause | None:
    if not facts.shifts:
        return None
    excess, parameters = excess_tasks(service, facts, now)
    rows = service.store.rows(
        "SELECT cause_id, count() AS tasks, sum(count()) OVER () AS among"
        f" FROM {excess} GROUP BY cause_id ORDER BY cause_id IS NULL, tasks DESC, cause_id LIMIT 1",
        **parameters,
    )
    if not (rows and (cause_id := rows[0]["cause_id"])):
        return None
    title = cause_titles(service.store, [cause_id])[cause_id]
    return TopCause(title, rows[0]["tasks"], rows[0]["among"])
