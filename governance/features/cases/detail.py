"""One case in full."""

import threading
from contextlib import suppress
from datetime import UTC, datetime

from cachetools import TTLCache
from pydantic import Field

from governance.core.operation import Answer, Caller, Request
from governance.core.service import Service
from governance.features.alerts.evidence import excess_tasks
from governance.features.alerts.incidents import Incidents
from governance.features.alerts.schemas import describe as describe_incident
from governance.features.cases import events
from governance.features.cases.evidence import TaskEvidence, anonymized, record_of, task_evidence
from governance.features.cases.members import Member, Size, member_named, members_of
from governance.features.cases.queries import CaseRecord, find_case
from governance.features.cases.schemas import Case, describe, outcome_of
from governance.features.cases.titles import quoted_titles
from governance.features.cases.transitions import in_force
from governance.features.experiments.records import read_experiment
from governance.features.tasks.operations import content_bodies
from governance.features.tasks.reports import task_comments
from offline_eval.analysis.schemas import PairedRuns, Run
from sidecar.errors import InputError
from sidecar.events import TaskRecord, stable_id

ERASED_NOTE = "(erased or expired)"
_READY_SECONDS = 120
_MOST_READY = 500


class CaseRequest(Request):
    case_id: str = Field(min_length=1, description="A case's id, or a unique prefix of it.")
    blind: bool = False


class DetailRequest(CaseRequest):
    position: int = Field(0, ge=0, lt=2**31, description="Which of its tasks or pairs, from 0.")
    task_id: str | None = Field(None, description="Show this task, whatever its position is.")
    ahead: bool = Field(
        False, description="Return no evidence, but prefetch it for the next request."
    )


class CaseHistoryEntry(Answer):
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
    comments: list[str] = Field([], description="The user's, on that task. Empty if blind.")
    pair: PairedRuns | None = Field(
        None, description="In a blind review, its sides are in a hidden order."
    )
    history: list[CaseHistoryEntry] = Field(description="Empty in a blind review.")

    @property
    def model(self) -> str | None:
        record = self.task and self.task.record
        return (record.model or record.requested_model) if record else None


_Found = tuple[Member | None, TaskRecord | None, Size]


class _Lookups:
    """Prefetches the record of a case's task. It holds no content, so erasure can ignore it."""

    def __init__(self, service: Service) -> None:
        self._store = service.store
        self._lock = threading.Lock()
        self._ready: TTLCache[tuple[str, int, int], _Found] = TTLCache(_MOST_READY, _READY_SECONDS)

    def find(self, record: CaseRecord, request: DetailRequest) -> _Found:
        key = (record.id, record.revision, request.position)
        with self._lock:
            found = self._ready.get(key) if request.ahead else self._ready.pop(key, None)
        if not found or request.task_id:
            found = self._look_up(record, request)
            if request.ahead:
                with self._lock:
                    self._ready[key] = found
        return found

    def _look_up(self, record: CaseRecord, request: DetailRequest) -> _Found:
        members, size = members_of(self._store, record, 1, request.position)
        if request.task_id:
            with suppress(InputError):  # A correction withdrew it.
                members = [member_named(self._store, record, request.task_id)]
        if not members:
            return None, None, size
        return members[0], record_of(self._store, members[0]), size


def case_detail(service: Service, caller: Caller, request: DetailRequest) -> CaseDetail:
    store = service.store
    record = find_case(store, request.case_id)
    member, task, size = service.part(_Lookups).find(record, request)
    quoted = quoted_titles(store, caller, [record.snapshot])
    case = describe(record, size, caller.name, request.blind, quoted)
    detail = CaseDetail(case=case, position=request.position, examples=size.tasks, history=[])
    if request.ahead:
        return detail
    if member:
        detail.task = task_evidence(store, member, task, is_blind=case.is_blind)
    if not case.is_blind:
        detail.history = _history(service, record)
        detail.comments = task_comments(store, member.task_id) if member else []
    if case.incident_id:
        incident = service.part(Incidents).find(case.incident_id)
        detail.summary = describe_incident(incident, datetime.now(UTC)).sentence
    experiment_id = record.snapshot.experiment_id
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
        Run(arm=name, outcome="", score=0, steps=anonymized(run.steps))
        for name, run in zip("AB", runs, strict=True)
    )
    return pair.model_copy(update={"control": first, "treatment": second})


def _history(service: Service, record: CaseRecord) -> list[CaseHistoryEntry]:
    if record.revision == 1 and not (
        record.snapshot.source == "audit" or record.snapshot.split_from
    ):
        return [CaseHistoryEntry(time=record.updated_at, actor=events.TRIAGE, action="opened")]
    decisions = service.decisions.about(events.ENTITY_PREFIX + record.id)
    notes = {}
    if any(each.body.get("note_id") for each in decisions):
        bodies = content_bodies(service.store, record.id, "note")
        notes = {body.get("note_id"): str(body.get("text")) for body in bodies}
    counting = {each.revision for each in in_force(decisions)}
    return [
        CaseHistoryEntry(
            time=each.time,
            actor=each.actor,
            action=each.type.removeprefix("decision.case_"),
            outcome=outcome_of(each),
            note=each.body["note_id"] and notes.get(each.body["note_id"], ERASED_NOTE),
            task_ids=[task["task_id"] for task in each.body.get("tasks", [])],
            is_undone=each.revision not in counting and each.type != events.CaseUndone.type,
        )
        for each in decisions
    ]


def replayable_tasks(service: Service, record: CaseRecord, limit: int) -> list[str]:
    """For an incident, its whole excess, since it names only a few examples."""
    members, _ = members_of(service.store, record, limit)
    task_ids = [member.task_id for member in members]
    if record.snapshot.incident_id:
        facts = service.part(Incidents).find(record.snapshot.incident_id).facts
        if facts.shifts:
            excess, parameters = excess_tasks(service, facts, datetime.now(UTC))
            sql = f"SELECT task_id FROM {excess} AND content_kept ORDER BY stopped_at LIMIT {limit}"
            rows = service.store.rows(sql, **parameters)
            task_ids = [row["task_id"] for row in rows] or task_ids
    return list(dict.fromkeys(task_ids))[:limit]
