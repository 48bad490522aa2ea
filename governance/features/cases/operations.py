"""The API's operations on cases."""

from datetime import UTC, datetime

from pydantic import Field

from governance.core.operation import Access, Answer, Caller, Page, Request, operation
from governance.core.service import Service
from governance.features.alerts.evaluation import Evaluator
from governance.features.cases.actions import ActionRequest, act
from governance.features.cases.comparison import Comparison, compare_tasks
from governance.features.cases.corrections import list_corrected_rates
from governance.features.cases.detail import (
    CaseDetail,
    CaseRequest,
    DetailRequest,
    case_detail,
    replayable_tasks,
)
from governance.features.cases.duplicates import Duplicates, GroupsRequest, TaskGroups
from governance.features.cases.evidence import (
    TaskEvidence,
    TaskTranscript,
    task_evidence,
    task_transcript,
)
from governance.features.cases.feedback import (
    Feedback,
    FeedbackRequest,
    TaskLabel,
    feedback,
    labels,
)
from governance.features.cases.members import Member, member_named
from governance.features.cases.queries import find_case
from governance.features.cases.queue import CasePage, CasesRequest, page_of_cases
from governance.features.cases.report import CaseReport, CaseReportRequest, case_report
from governance.features.cases.schemas import Case, is_hidden
from governance.features.cases.task_verdicts import list_task_verdicts
from governance.features.cases.triage import Triage
from governance.features.tasks.operations import TaskRequest, find_task
from governance.features.tasks.reports import task_comments
from governance.features.tasks.search import MAX_SEARCH_LENGTH, Search
from governance.features.tasks.transcript_access import record_view
from sidecar.times import to_milliseconds

# Declared apart, so that the `rates` and `tasks` commands needn't load the rest of this feature.
__all__ = ["list_corrected_rates", "list_task_verdicts"]


def _catch_up(service: Service) -> None:
    if service.writer.is_active:
        now = datetime.now(UTC)
        if not service.is_serving:
            service.part(Evaluator).evaluate(now)
        service.part(Triage).run(now)


@operation("GET", "/cases", Access.VIEWER)
def list_cases(service: Service, caller: Caller, request: CasesRequest) -> CasePage:
    """Cases, by priority and then oldest first."""
    if not request.cursor:
        _catch_up(service)
    return page_of_cases(service.store, caller, request)


@operation("GET", "/cases/{case_id}", Access.REVIEWER)
def show_case(service: Service, caller: Caller, request: DetailRequest) -> CaseDetail:
    """One case, with its history and the evidence of one of its tasks."""
    detail = case_detail(service, caller, request)
    if detail.task and (detail.task.content == "kept" or detail.comments):
        record_view(service, caller, detail.task.task_id)
    elif detail.pair:
        record_view(service, caller, detail.pair.task_id)
    return detail


class TranscriptRequest(CaseRequest):
    task_id: str = Field(min_length=1)


@operation("GET", "/cases/{case_id}/tasks/{task_id}", Access.REVIEWER)
def show_case_transcript(
    service: Service, caller: Caller, request: TranscriptRequest
) -> TaskTranscript:
    """The whole transcript of one of a case's tasks, or why there is none."""
    record = find_case(service.store, request.case_id)
    member = member_named(service.store, record, request.task_id)
    is_blind = is_hidden(record.snapshot, caller.name, request.blind)
    found = task_transcript(service.store, member, is_blind=is_blind)
    if found.transcript:
        record_view(service, caller, member.task_id)
    return found


class EvidenceRequest(TaskRequest):
    search: str = Field("", max_length=MAX_SEARCH_LENGTH, description="Quote where this matches.")


class EvidenceDetail(Answer):
    task: TaskEvidence
    comments: list[str] = Field(description="The user's.")


@operation("GET", "/tasks/{task_id}/evidence", Access.REVIEWER)
def show_task_evidence(
    service: Service, caller: Caller, request: EvidenceRequest
) -> EvidenceDetail:
    """What a case shows of a task, for any task."""
    record = find_task(service.store, request.task_id)
    search = Search.parse(request.search)
    found = task_evidence(service.store, Member(record.task_id), record, search=search)
    comments = task_comments(service.store, record.task_id)
    if found.content == "kept" or comments:
        record_view(service, caller, record.task_id)
    return EvidenceDetail(task=found, comments=comments)


@operation("GET", "/tasks/{task_id}/transcript", Access.REVIEWER)
def show_task_transcript(service: Service, caller: Caller, request: TaskRequest) -> TaskTranscript:
    """A task's whole transcript with its flagged steps, or why there is none."""
    record = find_task(service.store, request.task_id)
    member = Member(record.task_id, record.stopped_at)
    found = task_transcript(service.store, member, is_blind=False)
    if found.transcript:
        record_view(service, caller, record.task_id)
    return found


class CaseTasksRequest(Request):
    case_id: str = Field(min_length=1)
    limit: int = Field(100, ge=1, le=10_000)


@operation("GET", "/cases/{case_id}/tasks", Access.VIEWER)
def list_case_tasks(service: Service, caller: Caller, request: CaseTasksRequest) -> Page[str]:
    """The ids of a case's tasks, those with a transcript first."""
    record = find_case(service.store, request.case_id)
    return Page[str](rows=replayable_tasks(service, record, request.limit))


@operation("GET", "/cases/{case_id}/groups", Access.REVIEWER)
def list_case_groups(service: Service, caller: Caller, request: GroupsRequest) -> TaskGroups:
    """A case's tasks, with duplicates folded and counted."""
    record = find_case(service.store, request.case_id)
    is_blind = is_hidden(record.snapshot, caller.name, request.blind)
    found = service.part(Duplicates).groups(record, request.limit, is_blind=is_blind)
    for row in found.rows:
        record_view(service, caller, row.task_id)
    return found


@operation("GET", "/cases/{case_id}/report", Access.REVIEWER)
def report_case(service: Service, caller: Caller, request: CaseReportRequest) -> CaseReport:
    """What broke, in how many tasks, the cause, the fix, and before and after."""
    report = case_report(service, caller, request)
    shown = [each.task for each in (report.detail, *report.examples) if each.task]
    task_ids = [each.task_id for each in shown if each.content == "kept"]
    for task_id in task_ids + [row.task_id for row in report.groups.rows]:
        record_view(service, caller, task_id)
    if report.detail.pair:
        record_view(service, caller, report.detail.pair.task_id)
    return report


class ComparisonRequest(Request):
    case_id: str = Field(min_length=1, description="A case's or an alert's id, or a prefix.")


@operation("GET", "/cases/{case_id}/comparison", Access.VIEWER)
def compare_case_tasks(service: Service, caller: Caller, request: ComparisonRequest) -> Comparison:
    """The ids of a case's bad tasks, and of good ones before and beside them."""
    _catch_up(service)
    return compare_tasks(service, caller.name, request.case_id)


@operation("POST", "/reviews", Access.REVIEWER)
def act_on_cases(service: Service, caller: Caller, request: ActionRequest) -> Page[Case]:
    """Claim, note, decide, merge, split, take a step of the loop, or undo. It returns the cases."""
    return Page[Case](rows=act(service, caller, request))


class AuditSampleRequest(Request):
    size: int = Field(3, ge=1, le=1000, description="Tasks of each kind.")


class Sampled(Answer):
    case_ids: list[str]


@operation("POST", "/reviews/sample", Access.REVIEWER)
def draw_audit_sample(service: Service, caller: Caller, request: AuditSampleRequest) -> Sampled:
    """Draw an audit sample now, from the tasks that arrived since the last one."""
    triage, now = service.part(Triage), to_milliseconds(datetime.now(UTC))
    with triage.lock:
        return Sampled(case_ids=triage.sampler.draw(now, now, request.size, caller.name))


@operation("GET", "/reviews/feedback", Access.VIEWER)
def show_feedback(service: Service, caller: Caller, request: FeedbackRequest) -> Feedback:
    """Each signal's precision, the misses, rates by class, and agreement between reviewers."""
    return feedback(labels(service.store, request))


@operation("GET", "/reviews/labels", Access.VIEWER)
def list_labels(service: Service, caller: Caller, request: FeedbackRequest) -> Page[TaskLabel]:
    """Each reviewer's latest verdict on each task that they opened, oldest first."""
    return Page[TaskLabel](rows=labels(service.store, request))
