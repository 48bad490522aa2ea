"""The API's operations on incidents."""

from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Literal

from pydantic import Field

from governance.core.decisions import DecisionBody, Draft
from governance.core.errors import ConflictError
from governance.core.operation import Access, Answer, Caller, Page, PagedRequest, Request, operation
from governance.core.service import Service
from governance.features.alerts import events
from governance.features.alerts.evaluation import Evaluator, backtest, horizon, next_check
from governance.features.alerts.evidence import series
from governance.features.alerts.incidents import ACTIVE, IncidentRecord, Incidents, State
from governance.features.alerts.schemas import Incident, describe
from governance.features.alerts.settings import NotifySettings
from governance.features.drift.metrics import METRICS
from governance.features.drift.timestamps import BUCKET, DAY, HOUR, floor, moment, seconds
from governance.features.tasks.filters import check_names
from governance.features.tasks.operations import content_bodies
from sidecar.errors import InputError
from sidecar.events import Content, stable_id
from sidecar.keys import hash_key
from sidecar.rates import Estimate, share
from sidecar.redaction import Redactor
from sidecar.times import Moment

MAX_BACKTEST = timedelta(days=92)
MAX_REASON_LENGTH = 2000
_CHART_POINTS = 120
_CHART_WIDTHS = (BUCKET, 3 * BUCKET, HOUR, 3 * HOUR, 6 * HOUR, DAY)


def _notify_settings(service: Service) -> NotifySettings:
    return NotifySettings.load()


def _page(service: Service, records: list[IncidentRecord]) -> Page[Incident]:
    now, grafana_url = datetime.now(UTC), service.part(_notify_settings).grafana_url
    return Page[Incident](rows=[describe(record, now, grafana_url) for record in records])


class AlertsRequest(PagedRequest):
    state: list[State] = Field([], description="By default: open, acknowledged and silenced.")
    agent: list[str] = []
    since: Moment | None = Field(None, description="Opened at or after this time or age.")


@operation("GET", "/alerts", Access.VIEWER)
def list_alerts(service: Service, caller: Caller, request: AlertsRequest) -> Page[Incident]:
    """Incidents: active before closed, pages before the rest, and then newest first."""
    now = datetime.now(UTC)
    if not service.is_serving and service.writer.is_active:
        service.part(Evaluator).evaluate(now)
    records = [
        record
        for record in service.part(Incidents).all()
        if record.state(now) in (request.state or ACTIVE)
        and (not request.agent or record.facts.agent in request.agent)
        and (not request.since or record.facts.opened_at >= request.since)
    ]
    records.sort(key=lambda record: record.facts.opened_at, reverse=True)
    records.sort(key=lambda record: 2 if record.closed_at else record.facts.severity != "page")
    cursor = request.numbered_cursor()
    end = cursor + request.limit
    page = _page(service, records[cursor:end])
    page.next_cursor = str(end) if end < len(records) else None
    return page


@operation("POST", "/drift/evaluate", Access.REVIEWER)
def evaluate_alerts(service: Service, caller: Caller, request: Request) -> Page[Incident]:
    """Evaluate now, and return the incidents that opened or changed."""
    return _page(service, service.part(Evaluator).evaluate(datetime.now(UTC)))


class AlertRequest(Request):
    incident_id: str = Field(
        min_length=1, description="An incident's id, or a unique prefix of it."
    )


@operation("GET", "/alerts/{incident_id}", Access.VIEWER)
def show_alert(service: Service, caller: Caller, request: AlertRequest) -> Incident:
    """One incident, with the reasons that people gave."""
    return _in_full(service, request.incident_id)


def _in_full(service: Service, incident_id: str) -> Incident:
    record = service.part(Incidents).find(incident_id)
    notes = content_bodies(service.store, record.id, "note")
    reasons = {str(note.get("note_id")): str(note.get("text")) for note in notes}
    return describe(record, datetime.now(UTC), service.part(_notify_settings).grafana_url, reasons)


class AlertActionRequest(AlertRequest):
    action: Literal["acknowledge", "silence", "accept", "resolve"]
    reason: str = Field("", max_length=MAX_REASON_LENGTH, description="To silence or accept.")
    until: datetime | None = Field(None, description="When a silence ends.")
    expected_revision: int | None = None


@operation("POST", "/alerts/{incident_id}/actions", Access.REVIEWER)
def act_on_alert(service: Service, caller: Caller, request: AlertActionRequest) -> Incident:
    """Acknowledge an incident, silence it, accept it as the new normal, or resolve it."""
    record, now = service.part(Incidents).find(request.incident_id), datetime.now(UTC)
    reason = request.reason.strip()
    if request.action == "resolve" and record.cause == "fixed":  # Its case got there first.
        return _in_full(service, record.id)
    if record.closed_at:
        raise ConflictError(f"incident {record.id[:8]} is already {record.state(now)}")
    if request.action in ("silence", "accept") and not reason:
        raise InputError(f"give a reason to {request.action} an incident")
    note_id = stable_id("note", record.id, caller.name, now) if reason else None
    body = _decision(request, note_id, now)
    if note_id:
        text = Redactor(hash_key(service.settings)).text(reason)
        said = {"note_id": note_id, "text": text}
        note = Content(id=note_id, kind="note", owner_id=record.id, time=now, body=said)
        service.store.insert_raw("content", [note.model_dump_json().encode()])
    revision = record.revision if request.expected_revision is None else request.expected_revision
    service.decisions.append([Draft(body, events.ENTITY_PREFIX + record.id, revision)], caller.name)
    return _in_full(service, record.id)


def _decision(request: AlertActionRequest, note_id: str | None, now: datetime) -> DecisionBody:
    match request.action:
        case "acknowledge":
            return events.IncidentAcknowledged(note_id=note_id)
        case "accept":
            return events.IncidentAccepted(note_id=note_id)
        case "resolve":
            return events.IncidentResolved(note_id=note_id, cause="manual", resolved_at=now)
    if not request.until or not request.until.tzinfo:
        raise InputError("until: give the time at which the silence ends, with its zone")
    if not now - timedelta(minutes=1) <= request.until <= now + timedelta(days=366):
        raise InputError("until: a silence ends between now and a year from now")
    return events.IncidentSilenced(note_id=note_id, until=request.until.astimezone(UTC))


class ChartRequest(AlertRequest):
    metric: str | None = Field(
        None, description="One of the incident's rates. By default its lead."
    )


class Point(Estimate):
    time: datetime


class Chart(Answer):
    metric: str | None = Field(description="Null for silence and lag, where `count` is the series.")
    interval_seconds: int
    expected: float | None = Field(description="The baseline or the limit, to draw as a line.")
    changed_at: datetime
    points: list[Point] = Field(description="Evenly spaced. `rate` is null where no task counts.")


@operation("GET", "/alerts/{incident_id}/chart", Access.VIEWER)
def alert_chart(service: Service, caller: Caller, request: ChartRequest) -> Chart:
    """The rate in the incident's slice, before and after the change."""
    record = service.part(Incidents).find(request.incident_id)
    facts, now = record.facts, datetime.now(UTC)
    if request.metric:
        check_names("rate", [request.metric], [shift.metric for shift in facts.shifts])
    shift = next((s for s in facts.shifts if request.metric in (None, s.metric)), None)
    changed_at = shift.changed_at if shift else facts.changed_at
    lasted = (record.closed_at or now) - changed_at
    start = seconds(changed_at - min(max(2 * lasted, timedelta(hours=12)), timedelta(days=14)))
    end = seconds(min(now, changed_at + max(2 * lasted, timedelta(hours=3))))
    width = next((w for w in _CHART_WIDTHS if (end - start) / w <= _CHART_POINTS), DAY)
    start = floor(start, width)
    found = series(service, facts, shift, (moment(start), moment(end)), width)
    times = map(moment, range(start, end, width))
    return Chart(
        metric=shift.metric if shift else None,
        interval_seconds=width,
        expected=shift.expected if shift else None,
        changed_at=changed_at,
        points=[Point(time=time, **dict(found.get(time) or share(0, 0))) for time in times],
    )


class LearningStreams(Answer):
    agent: str
    model: str | None
    metrics: list[str]
    missing_seconds: int = Field(description="Of history, before these rates are watched.")
    missing_tasks: int = Field(description="In their busiest category and context bucket.")


class Coverage(Answer):
    watched: int = Field(description="Streams: one for each agent, model and rate.")
    false_alarms_per_week: float
    learning: list[LearningStreams]
    unchecked_tasks: int = Field(description="Tasks that stopped after the last check.")
    next_check_at: datetime


_UNCHECKED = """
SELECT count() FROM tasks WHERE kind = 'main' AND dated
    AND stopped_at >= {since:DateTime64(6, 'UTC')} AND stopped_at <= {now:DateTime64(6, 'UTC')}
"""


@operation("GET", "/drift/coverage", Access.VIEWER)
def drift_coverage(service: Service, caller: Caller, request: Request) -> Coverage:
    """How many streams are watched, and what those that are still learning lack."""
    evaluator, now = service.part(Evaluator), datetime.now(UTC)
    findings = evaluator.findings(service.part(Incidents).all(), horizon(now))
    waiting = sorted(
        ((key.agent, key.model or "", wait, tasks), key.metric)
        for key, wait, tasks in findings.learning
    )
    return Coverage(
        watched=sum(key.metric in METRICS for key in findings.shifts) - len(findings.learning),
        false_alarms_per_week=evaluator.settings.false_alarms_per_week,
        unchecked_tasks=service.store.value(_UNCHECKED, since=moment(horizon(now)), now=now),
        next_check_at=next_check(now),
        learning=[
            LearningStreams(
                agent=agent,
                model=model or None,
                metrics=[metric for _, metric in alike],
                missing_seconds=wait,
                missing_tasks=tasks,
            )
            for (agent, model, wait, tasks), alike in groupby(waiting, lambda pair: pair[0])
        ],
    )


class BacktestRequest(Request):
    since: Moment
    until: Moment | None = None
    false_alarms_per_week: float | None = Field(None, gt=0, le=100)
    tolerance: float | None = Field(None, ge=1, le=10)


@operation("GET", "/drift/backtest", Access.VIEWER)
def backtest_alerts(service: Service, caller: Caller, request: BacktestRequest) -> Page[Incident]:
    """What would have fired over stored history, oldest first. Nothing is stored or sent."""
    now = datetime.now(UTC)
    until = min(request.until or now, now)
    if not timedelta(0) < until - request.since <= MAX_BACKTEST:
        raise InputError(f"since: must lie before until, by at most {MAX_BACKTEST.days} days")
    tried = request.model_dump(include={"false_alarms_per_week", "tolerance"}, exclude_none=True)
    settings = service.part(Evaluator).settings.model_copy(update=tried)
    records = backtest(service, settings, seconds(request.since), floor(seconds(until), BUCKET))
    return _page(service, sorted(records, key=lambda record: record.facts.opened_at))
