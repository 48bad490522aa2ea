"""Everything that one page about a case says."""

from datetime import UTC, datetime

from pydantic import Field

from governance.core.operation import Answer, Caller, Request
from governance.core.service import Service
from governance.features.alerts.incidents import Incidents
from governance.features.alerts.schemas import describe
from governance.features.alerts.wording import in_prose
from governance.features.cases.detail import (
    ERASED_NOTE,
    CaseDetail,
    CaseHistoryEntry,
    DetailRequest,
    case_detail,
)
from governance.features.cases.duplicates import Duplicates, TaskGroups
from governance.features.cases.impact import Impact, impact_of
from governance.features.cases.queries import find_case
from sidecar.errors import InputError
from sidecar.rates import Estimate

FIX_LINE = "Fix: "
"""In an investigation's note, it names the diff's file. The diff follows."""
_GROUPS = 6
_EXAMPLES = 2


class CaseReportRequest(Request):
    case_id: str = Field(min_length=1, description="A case's id, or a unique prefix of it.")


class Diagnosis(Answer):
    """What an investigation found."""

    sentence: str
    culprits: str = Field(description="One to a line, each after its kind.")
    diff: str = ""


class CaseReport(Answer):
    detail: CaseDetail
    summary: str | None = Field(description="Its alert or its experiment's finding.")
    examples: list[CaseDetail] = Field(description="A task of each of the largest groups.")
    groups: TaskGroups
    impact: Impact
    before_alert: Estimate | None = None
    after_alert: Estimate | None = None
    diagnosis: Diagnosis | None = None
    fix_note: str | None = None
    fixed_at: datetime | None = Field(None, description="When its fix went live.")


def case_report(service: Service, caller: Caller, request: CaseReportRequest) -> CaseReport:
    record = find_case(service.store, request.case_id)
    if record.snapshot.joined_to:
        record = find_case(service.store, record.snapshot.joined_to)

    def detail_of(task_id: str | None) -> CaseDetail:
        return case_detail(service, caller, DetailRequest(case_id=record.id, task_id=task_id))

    detail = detail_of(None)
    if detail.case.is_blind:
        raise InputError("the case waits for your second opinion, which is blind. Give it first.")
    groups = service.part(Duplicates).groups(record, _GROUPS, is_blind=False)
    # Only this round's: an earlier fix is not the answer to a recurrence.
    latest: dict[str, CaseHistoryEntry] = {}
    for entry in (each for each in detail.history if not each.is_undone):
        latest = {} if entry.action in ("recurred", "reopened") else latest | {entry.action: entry}
    notes = {name: each.note for name, each in latest.items() if each.note != ERASED_NOTE}
    fixed_at = latest["monitored"].time if "monitored" in latest else None
    report = CaseReport(
        detail=detail,
        summary=detail.summary,
        examples=[detail_of(row.task_id) for row in groups.rows[:_EXAMPLES]] or [detail],
        groups=groups,
        impact=impact_of(service, record, fixed_at),
        diagnosis=_diagnosis(note) if (note := notes.get("investigated")) else None,
        fix_note=notes.get("remediated"),
        fixed_at=fixed_at,
    )
    if detail.case.incident_id:
        incident = service.part(Incidents).find(detail.case.incident_id)
        alert = describe(incident, datetime.now(UTC))
        report.summary = in_prose(
            incident.facts, None if incident.is_accepted else incident.closed_at
        )
        report.before_alert, report.after_alert = alert.before, alert.after
    return report


def _diagnosis(note: str) -> Diagnosis:
    """Less the file's path, which means nothing on the reader's machine."""
    found, _, fix = note.partition("\n" + FIX_LINE)
    sentence, _, culprits = found.partition("\n")
    return Diagnosis(sentence=sentence, culprits=culprits, diff=fix.partition("\n")[2])
