"""What reviewers decided about one task: on the task itself, on its cases, and by a cover."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from governance.core.operation import Access, Answer, Caller, Page, Request, operation
from governance.core.service import Service
from governance.core.store import Store
from governance.features.cases.events import Verdict
from governance.features.cases.members import MEMBER_VIEWS, Member, Size, member_named
from governance.features.cases.queries import CaseRecord, records_of
from governance.features.cases.schemas import describe, is_hidden, status_of
from governance.features.tasks.operations import find_task
from sidecar.errors import InputError

_HOLDING = " UNION ALL ".join(
    [
        *(
            f"SELECT case_id FROM {view} WHERE task_id = {{id:String}}"
            for view in MEMBER_VIEWS.values()
        ),
        "SELECT case_id FROM cases WHERE position(standing, {id:String}) > 0",
    ]
)
_WORKERS = "SELECT DISTINCT task_id FROM flags WHERE parent_task_id = {id:String} LIMIT 10"
_LABELS = """
SELECT case_id, reviewer, verdict FROM task_labels WHERE task_id = {id:String} ORDER BY sequence
"""


class TaskVerdictsRequest(Request):
    task_id: str = Field(min_length=1, description="A task's id, or a unique prefix of it.")


class TaskVerdict(Answer):
    case_id: str
    status: str = Field(description="The case's, as listings show it.")
    verdict: Verdict | None = Field(None, description="Null for a case that isn't decided.")
    reviewer: str | None = None
    basis: Literal["task", "cover", "case", "worker"] = Field(
        "case", description="What the reviewer decided: it, its kind, its case, or its worker's."
    )


@operation("GET", "/tasks/{task_id}/verdicts", Access.VIEWER)
def list_task_verdicts(
    service: Service, caller: Caller, request: TaskVerdictsRequest
) -> Page[TaskVerdict]:
    """The cases that hold a task, and what reviewers decided of it."""
    task_id = find_task(service.store, request.task_id).task_id
    rows = _verdicts(service.store, caller.name, task_id)
    for worker in [] if rows else service.store.rows(_WORKERS, id=task_id):
        found = _verdicts(service.store, caller.name, worker["task_id"])
        rows += [each.model_copy(update={"basis": "worker"}) for each in found]
    return Page[TaskVerdict](rows=list({(r.case_id, r.reviewer): r for r in rows}.values()))


def _verdicts(store: Store, reviewer: str, task_id: str) -> list[TaskVerdict]:
    labels = store.rows(_LABELS, id=task_id)
    holding = records_of(store, {row["case_id"] for row in store.rows(_HOLDING, id=task_id)})
    # A case that has joined another is decided there.
    leads = {each.snapshot.joined_to or each.id for each in holding.values()}
    records = records_of(store, leads | {row["case_id"] for row in labels})
    found = []
    for record in sorted(records.values(), key=lambda each: each.snapshot.opened_at):
        status = status_of(describe(record, Size(), reviewer, False), datetime.now(UTC))
        undecided = TaskVerdict(case_id=record.id, status=status)
        own = [
            TaskVerdict(**row, status=status, basis="task")
            for row in labels
            if row["case_id"] == record.id
        ]
        member = _member(store, record, task_id) if record.id in leads else None
        if is_hidden(record.snapshot, reviewer, wants_blind=False):
            found.append(undecided)
        elif own or member:
            found += own or list(_of_case(record, member, status))[:1] or [undecided]
    return found


def _member(store: Store, record: CaseRecord, task_id: str) -> Member | None:
    try:
        return member_named(store, record, task_id)
    except InputError:  # It was split off.
        return None


def _of_case(record: CaseRecord, member: Member | None, status: str) -> Iterator[TaskVerdict]:
    case = record.snapshot
    about = {"case_id": record.id, "status": status}
    for cover in case.covers:
        if member and cover.likeness == member.likeness:
            yield TaskVerdict(**about, verdict="false_flag", reviewer=cover.reviewer, basis="cover")
    for opinion in reversed(case.opinions):
        if opinion.verdict == case.verdict:
            yield TaskVerdict(**about, verdict=case.verdict, reviewer=opinion.reviewer)
