"""A reviewer's merges and splits. Every case keeps its id and its history."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from governance.core.decisions import Draft
from governance.core.errors import ConflictError
from governance.core.store import Store
from governance.features.cases import events
from governance.features.cases.events import WAITS, CaseSnapshot, CauseLabels, Split, draft
from governance.features.cases.queries import (
    SHORT_ID,
    CaseRecord,
    cause_labels,
    followers_of,
    records_of,
)
from sidecar.errors import InputError
from sidecar.events import stable_id

MAX_SPLIT_TASKS = 1000
"""For one case in all, since each of its decisions lists them."""


def merged(store: Store, lead: CaseRecord, others: Sequence[CaseRecord]) -> CaseSnapshot:
    """The lead, once it holds the others and whatever had joined them."""
    if not others:
        raise InputError("name two cases or more to merge")
    for record in (lead, *others):
        if obstacle := _obstacle(record.snapshot):
            raise ConflictError(f"case {record.id[:SHORT_ID]} {obstacle}.")
    case = lead.snapshot
    taken = [*others, *(each for record in others for each in followers_of(store, record))]
    return case.model_copy(
        update={
            "joined": sorted({*case.joined, *(each.id for each in taken)}),
            "priority": min(each.snapshot.priority for each in (lead, *taken)),
            "covers": [cover for each in (lead, *taken) for cover in each.snapshot.covers],
        }
    )


def _obstacle(case: CaseSnapshot) -> str | None:
    if case.source == "experiment":
        return "is an experiment's, and has no tasks to merge"
    if case.sampling_probability:
        return "is of the random sample, and needs a verdict of its own"
    if case.is_referred:
        return "waits for a second opinion"
    if case.joined_to:
        return f"is part of case {case.joined_to[:SHORT_ID]}. Name that one, or split it off first"
    return None


def without(case: CaseSnapshot, case_ids: Sequence[str]) -> CaseSnapshot:
    """A lead that has released these cases, each with its covers."""
    return case.model_copy(
        update={
            "joined": [each for each in case.joined if each not in case_ids],
            "covers": [each for each in case.covers if each.pattern not in case_ids],
        }
    )


def with_split(record: CaseRecord, task_ids: set[str], tasks: int) -> CaseSnapshot:
    case = record.snapshot
    if len(task_ids) >= tasks:
        raise InputError(f"that would leave case {record.id[:SHORT_ID]} with no task")
    if len(task_ids) + sum(len(each.task_ids) for each in case.splits) > MAX_SPLIT_TASKS:
        raise InputError(f"at most {MAX_SPLIT_TASKS:,} tasks can be split from one case")
    split = Split(case_id=stable_id("split", record.id, record.revision), task_ids=sorted(task_ids))
    return case.model_copy(update={"splits": [*case.splits, split]})


def regrouping(
    store: Store, record: CaseRecord, after: CaseSnapshot, now: datetime
) -> Iterator[Draft]:
    """The decisions on the other cases that a merge, a split or the undoing of one needs."""
    before = record.snapshot
    for split in (each for each in after.splits if each not in before.splits):
        shared = after.model_dump(include={"source", "agent", "category", "rule", "detail"})
        case = CaseSnapshot(
            **shared,
            cause=after.cause and _commonest_cause(store, split.task_ids),
            priority=after.priority,
            opened_at=now,
            task_ids=split.task_ids,
            split_from=record.id,
        )
        yield draft(events.CaseOpened(case=case), split.case_id, 0)
    undone = [each.case_id for each in before.splits if each not in after.splits]
    for other in records_of(store, undone).values():
        if other.snapshot.joined or other.snapshot.joined_to:
            raise ConflictError(f"case {other.id[:SHORT_ID]} was merged since. Split it first.")
        case = other.snapshot.model_copy(update={"state": "closed", "task_ids": []})
        yield draft(events.CaseWithdrawn(case=case), other.id, other.revision)
    for other in records_of(store, set(after.joined) ^ set(before.joined)).values():
        own = other.snapshot
        if other.id in after.joined:
            changes: dict[str, Any] = {"joined_to": record.id, "is_merged": True, "joined": []}
            changes |= {"covers": [], "assignee": None} | back_in_queue(own, "joined")
            body = events.CaseMerged(case=own.model_copy(update=changes), others=[record.id])
            yield draft(body, other.id, other.revision)
        elif own.joined_to == record.id:
            yield draft(released(other, record), other.id, other.revision)


def _commonest_cause(store: Store, task_ids: list[str]) -> CauseLabels | None:
    rows = store.rows(
        "SELECT cause_id, cause_kind, cause_detail, cause_tool FROM tasks"
        " WHERE task_id IN {ids:Array(String)}"
        " GROUP BY ALL ORDER BY count() DESC, cause_id LIMIT 1",
        ids=task_ids,
    )
    return cause_labels(rows[0]) if rows else None


def released(record: CaseRecord, lead: CaseRecord) -> events.CaseSplit:
    covers = [each for each in lead.snapshot.covers if each.pattern == record.id]
    changes = {"joined_to": None, "is_merged": False, "stays_apart": True, "covers": covers}
    case = record.snapshot.model_copy(update=changes | back_in_queue(record.snapshot, "open"))
    return events.CaseSplit(case=case, others=[lead.id])


def back_in_queue(case: CaseSnapshot, state: events.State) -> dict[str, Any]:
    stage = min(case.stage, "regress", key=events.STAGES.index)
    return {"state": state, "stage": stage} | dict.fromkeys(WAITS)
