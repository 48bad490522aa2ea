"""An incident, as the API returns it."""

import shlex
from datetime import datetime, timedelta
from typing import Literal
from urllib.parse import urlencode

from pydantic import Field

from governance.core.operation import Answer
from governance.features.alerts.events import Cause, IncidentFacts, Kind, Severity, Shift
from governance.features.alerts.incidents import IncidentRecord, State
from governance.features.alerts.wording import context_label, sentence
from sidecar.rates import RATES, Estimate, share

_DASHBOARDS = {
    "refusal": "context",
    "delayed_refusal": "context",
    "completion": "context",
    "review": "outcomes",
} | {name: "outcomes" for name, rate in RATES.items() if rate.signals == ("policy",)}


class IncidentHistoryEntry(Answer):
    time: datetime
    actor: str
    action: str = Field(
        description="opened, updated, acknowledged, silenced, accepted or resolved."
    )
    reason: str | None = Field(None, description="Given only where one incident is asked for.")


class Incident(Answer):
    incident_id: str
    kind: Kind
    state: State
    severity: Severity
    owner: str | None
    sentence: str
    agent: str | None
    model: str | None
    metric: str | None = None
    direction: Literal["up", "down"] | None = None
    category: str | None = Field(None, description="Null for all.")
    context_bucket: str | None = Field(None, description="Such as `100k+`. Null for all.")
    before: Estimate | None = None
    after: Estimate | None = None
    changed_at: datetime
    opened_at: datetime
    closed_at: datetime | None
    resolution: Cause | None
    silenced_until: datetime | None
    previous_model: str | None = Field(None, description="Where it began with a new model.")
    release: str | None
    shifts: list[Shift] = Field(
        description="Every rate that moved. The fields above are the first."
    )
    example_task_ids: list[str]
    command: str = Field(description="Lists the incident's tasks.")
    dashboard_url: str | None
    revision: int
    history: list[IncidentHistoryEntry]


def describe(
    record: IncidentRecord,
    now: datetime,
    grafana_url: str | None = None,
    reasons: dict[str, str] | None = None,
) -> Incident:
    facts, state = record.facts, record.state(now)
    ended_at = None if record.is_accepted else record.closed_at
    history = [
        IncidentHistoryEntry(
            time=decision.time,
            actor=decision.actor,
            action=decision.type.removeprefix("decision.incident_"),
            reason=(reasons or {}).get(decision.body.get("note_id") or ""),
        )
        for decision in record.decisions
    ]
    incident = Incident(
        incident_id=record.id,
        kind=facts.kind,
        state=state,
        severity=facts.severity,
        owner=facts.owner,
        sentence=sentence(facts, ended_at),
        agent=facts.agent,
        model=facts.model,
        changed_at=facts.changed_at,
        opened_at=facts.opened_at,
        closed_at=record.closed_at,
        resolution=record.cause,
        silenced_until=record.silenced_until if state == "silenced" else None,
        release=facts.release,
        shifts=facts.shifts,
        example_task_ids=facts.example_task_ids,
        command=_command(facts, ended_at),
        dashboard_url=grafana_url and _dashboard_url(grafana_url, facts),
        revision=record.revision,
        history=history,
    )
    for lead in facts.shifts[:1]:
        incident.metric, incident.direction = lead.metric, lead.direction
        incident.category = lead.category
        incident.context_bucket = context_label(lead.context_buckets)
        incident.before = share(lead.hits_before, lead.tasks_before) if lead.tasks_before else None
        incident.after = share(lead.hits_after, lead.tasks_after)
        incident.previous_model = lead.previous_model if facts.began_with_model else None
    return incident


def _slice(facts: IncidentFacts) -> list[tuple[str, str]]:
    pairs = [("agent", facts.agent), ("model", facts.model)]
    for lead in facts.shifts[:1]:
        pairs.append(("category", lead.category))
        pairs += [("context_bucket", bucket) for bucket in lead.context_buckets]
    return [(name, value) for name, value in pairs if value]


def _command(facts: IncidentFacts, ended_at: datetime | None) -> str:
    if facts.kind == "lag":
        return "sidecar status"
    flags = _slice(facts)
    for lead in facts.shifts[:1]:
        times = {"since": facts.changed_at, "until": ended_at}
        flags += [(name, f"{time:%Y-%m-%dT%H:%MZ}") for name, time in times.items() if time]
        # After a fall, the tasks worth reading are those that no longer hit the rate.
        if lead.cause_id:
            flags.append(("cause", lead.cause_id))
        elif lead.direction == "up" and lead.metric in RATES:
            flags.append(("counted_in", lead.metric))
        else:
            flags += [("kind", "main"), ("kind", "subagent")]  # The agent may be a worker.
    words = (word for name, value in flags for word in (f"--{name.replace('_', '-')}", value))
    return shlex.join(["sidecar", "tasks", *words])


def _dashboard_url(grafana_url: str, facts: IncidentFacts) -> str:
    pairs = _slice(facts)
    if facts.began_with_model:
        board = "models"
        pairs.append(("model", facts.shifts[0].previous_model or ""))
    elif facts.shifts:
        board = _DASHBOARDS.get(facts.shifts[0].metric, "stops")
    else:
        board = "pipeline"
    start = facts.changed_at - timedelta(days=2)
    # Grafana puts these in SQL without escaping backslashes.
    query = [(f"var-{name}", value) for name, value in pairs if "\\" not in value]
    query += [("from", str(round(start.timestamp() * 1000))), ("to", "now")]
    return f"{grafana_url.rstrip('/')}/d/sidecar-{board}?{urlencode(query)}"
