"""One case in full."""

from contextlib import suppress
from datetime import UTC, datetime

from pydantic import Field

from governance.alerts.incidents import Incidents
from governance.alerts.model import describe as describe_incident
from governance.api.operation import Answer, Caller, Request
from governance.cases import events
from governance.cases.actions import in_force
from governance.cases.evidence import TaskEvidence, task_evidence, unnamed
from governance.cases.model import Case, describe, gate_outcome, recurrence, words
from governance.cases.stored import Record, find_case, member_named, members_of
from governance.decisions import Decision
from governance.experiments.stored import read_experiment
from governance.service import Service
from governance.tasks.filters import TaskFilter
from governance.tasks.operations import content_bodies
from offline_eval.analysis.model import PairedRuns, Run
from sidecar.errors import InputError
from sidecar.events import stable_id
from sidecar.rates import RATES
from sidecar.vocabulary import TaskKind


class CaseRequest(Request):
    case_id: str = Field(min_length=1, description="A case's id, or enough of its start.")
    blind: bool = False


class DetailRequest(CaseRequest):
    position: int = Field(0, ge=0, lt=2**31, description="Which of its tasks or pairs, from 0.")
    task_id: str | None = Field(None, description="Show this task, wherever it stands now.")


class Entry(Answer):
    time: datetime
    actor: str
    action: str
    outcome: str = ""
    note: str | None = None
    task_ids: list[str] = Field([], description="The tasks that the reviewer had open.")
    is_undone: bool = False


class CaseDetail(Answer):
    case: Case
    summary: str | None = Field(None, description="The incident or the finding, in a sentence.")
    position: int
    examples: int = Field(description="How many tasks or pairs there are to look at.")
    task: TaskEvidence | None = None
    pair: PairedRuns | None = Field(None, description="Blind, its sides are in a secret order.")
    history: list[Entry] = Field(description="Empty in a blind review.")

    @property
    def model(self) -> str | None:
        record = self.task and self.task.record
        return (record.model or record.requested_model) if record else None


def case_detail(service: Service, caller: Caller, request: DetailRequest) -> CaseDetail:
    store = service.store
    record = find_case(store, request.case_id)
    members, size = members_of(store, record, 1, request.position)
    if request.task_id:
        with suppress(InputError):  # A correction withdrew it.
            members = [member_named(store, record, request.task_id)]
    case = describe(record, size, caller.name, request.blind)
    detail = CaseDetail(
        case=case,
        position=request.position,
        examples=size.tasks,
        task=task_evidence(store, members[0], is_blind=case.is_blind) if members else None,
        history=[] if case.is_blind else _history(service, record),
    )
    if case.incident_id:
        incident = service.part(Incidents).find(case.incident_id)
        detail.summary = describe_incident(incident, datetime.now(UTC)).sentence
    experiment_id = record.standing.experiment_id
    if experiment_id and (stored := read_experiment(store, experiment_id)):
        detail.examples = len(stored.pairs)
        for pair in stored.pairs[request.position : request.position + 1]:
            detail.pair = _masked(pair, service.decisions.key) if case.is_blind else pair
        clear = (each.sentence for each in stored.results.findings if each.significant)
        detail.summary = None if case.is_blind else next(clear, None)
    return detail


def _masked(pair: PairedRuns, key: bytes) -> PairedRuns:
    runs = sorted((pair.control, pair.treatment), key=lambda r: stable_id(key, pair.task_id, r.arm))
    first, second = (
        Run(arm=name, outcome="", score=0, steps=unnamed(run.steps))
        for name, run in zip("AB", runs, strict=True)
    )
    return pair.model_copy(update={"control": first, "treatment": second})


def _history(service: Service, record: Record) -> list[Entry]:
    if record.revision == 1 and record.standing.source != "audit":
        return [Entry(time=record.updated_at, actor=events.TRIAGE, action="opened")]
    decisions = service.decisions.about(events.ENTITY_PREFIX + record.id)
    notes = {}
    if any(each.body.get("note_id") for each in decisions):
        bodies = content_bodies(service.store, record.id, "note")
        notes = {body.get("note_id"): str(body.get("text")) for body in bodies}
    counting = {each.revision for each in in_force(decisions)}
    return [
        Entry(
            time=each.time,
            actor=each.actor,
            action=each.type.removeprefix("decision.case_"),
            outcome=_outcome(each),
            note=each.body["note_id"] and notes.get(each.body["note_id"], "(erased or expired)"),
            task_ids=[task["task_id"] for task in each.body.get("tasks", [])],
            is_undone=each.revision not in counting and each.type != events.CaseUndone.type,
        )
        for each in decisions
    ]


def _outcome(decision: Decision) -> str:
    case = decision.read(events.CaseDecision).case
    match decision.type:
        case events.CaseDecided.type | events.CaseLabelled.type:
            muted = f"muted until {case.muted_until:%Y-%m-%d}" if case.muted_until else None
            blind = "blind" if decision.body["blind"] else None
            return ", ".join(filter(None, (words(decision.body["verdict"]), blind, muted)))
        case events.CaseReproduced.type if case.reproduction:
            return recurrence(case.reproduction)
        case events.CaseRemediated.type:
            return words(case.remedy or "")
        case events.CaseGated.type if case.gate:
            return gate_outcome(case.gate)
        case events.CaseMonitored.type if case.monitor_until:
            return f"until {case.monitor_until:%Y-%m-%d}"
    return ""


def replayable_tasks(service: Service, record: Record, limit: int) -> list[str]:
    """An incident names only a few examples, so its whole slice is drawn on."""
    members, _ = members_of(service.store, record, limit)
    task_ids = [member.task_id for member in members]
    if record.standing.incident_id:
        facts = service.part(Incidents).find(record.standing.incident_id).facts
        for lead in facts.shifts[:1]:
            where, parameters = TaskFilter(
                since=lead.changed_at,
                agent=[facts.agent] if facts.agent else [],
                model=[facts.model] if facts.model else [],
                category=[lead.category] if lead.category else [],
                context_bucket=lead.context_buckets,
                kind=[TaskKind.MAIN],
                counted_in=lead.metric if lead.direction == "up" and lead.metric in RATES else None,
                content_kept=True,
            ).where(service.settings)
            sql = f"SELECT task_id FROM tasks WHERE {where} ORDER BY stopped_at LIMIT {limit}"
            task_ids += [row["task_id"] for row in service.store.rows(sql, **parameters)]
    return list(dict.fromkeys(task_ids))[:limit]
