"""Carries out a reviewer's request, on its cases and on those joined with them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from governance.core.operation import Caller
from governance.core.service import Service
from governance.features.cases import events, merging
from governance.features.cases.events import (
    draft,
)
from governance.features.cases.joining import consequences
from governance.features.cases.members import (
    sizes_of,
)
from governance.features.cases.queries import (
    CaseRecord,
    find_case,
    records_of,
)
from governance.features.cases.requests import MAX_NOTE_LENGTH, ActionRequest, Target
from governance.features.cases.schemas import Case, describe
from governance.features.cases.titles import quoted_titles
from governance.features.cases.transitions import CaseAction
from governance.features.cases.triage import Triage
from sidecar.errors import InputError
from sidecar.events import Content, stable_id
from sidecar.keys import hash_key
from sidecar.redaction import Redactor
from sidecar.times import to_milliseconds

__all__ = ["MAX_NOTE_LENGTH", "ActionRequest", "Target", "act"]

_MAX_WAIT = timedelta(days=366)


def act(service: Service, caller: Caller, request: ActionRequest) -> list[Case]:
    store, now = service.store, to_milliseconds(datetime.now(UTC))
    if request.until and not now < request.until <= now + _MAX_WAIT:
        raise InputError("until: must lie between now and a year from now")
    with service.part(Triage).lock:
        actions = _actions(service, caller, request, now)
        records, bodies = [each.record for each in actions], [each.body() for each in actions]
        if text := request.note.strip():
            note_id = _keep_note(service, caller, records, text, now)
            bodies = [body.model_copy(update={"note_id": note_id}) for body in bodies]
        pairs = list(zip(records, bodies, strict=True))
        drafts = {d.entity: d for d in (draft(b, r.id, r.revision) for r, b in pairs)}
        for record, body in pairs:
            for each in (
                *merging.regrouping(store, record, body.case, now),
                *consequences(service, record, body, now),
            ):
                drafts.setdefault(each.entity, each)
        service.decisions.append(list(drafts.values()), caller.name)
        after = [CaseRecord(r.id, r.revision + 1, now, body.case) for r, body in pairs]
        split_off = [i for b in bodies if isinstance(b, events.CaseSplit) for i in b.others]
        after += records_of(store, split_off).values()
    sizes = {each.record.id: each.size for each in actions}
    if request.cover or request.action in ("merge", "split", "undo", "uncover", "reopen"):
        sizes = sizes_of(store, after)
    quoted = quoted_titles(store, caller, [each.snapshot for each in after])
    return [describe(each, sizes[each.id], caller.name, request.blind, quoted) for each in after]


def _actions(
    service: Service, caller: Caller, request: ActionRequest, now: datetime
) -> list[CaseAction]:
    """One for each case that is acted on. A merge or a split is an action on the leading case."""
    store = service.store
    known = records_of(store, [target.case_id for target in request.cases])
    named = [(known.get(t.case_id) or find_case(store, t.case_id), t) for t in request.cases]
    sizes = sizes_of(store, [record for record, _ in named])
    actions = {
        record.id: CaseAction(service, caller.name, request, target, record, sizes[record.id], now)
        for record, target in named
    }
    for action in list(actions.values()):
        case, lead_id = action.case, None
        if request.action == "merge":
            lead_id = named[0][0].id
        elif request.action == "split" and not action.target.task_ids:
            lead_id = case.joined_to
        elif request.action == "undo" and action.record.revision == 1:
            lead_id = case.split_from if case.split_from in actions else None
        if not lead_id or lead_id == action.record.id:
            continue
        action.check()
        if lead_id not in actions:
            lead = find_case(store, lead_id)
            target, size = Target(case_id=lead_id), sizes_of(store, [lead])[lead_id]
            actions[lead_id] = replace(action, target=target, record=lead, size=size, others=[])
        actions[lead_id].others.append(actions.pop(action.record.id).record)
    return list(actions.values())


def _keep_note(
    service: Service, caller: Caller, records: list[CaseRecord], text: str, now: datetime
) -> str:
    note_id = stable_id("note", records[0].id, records[0].revision, caller.name, now)
    said = {"note_id": note_id, "text": Redactor(hash_key(service.settings)).text(text)}
    notes = (Content(id=note_id, kind="note", owner_id=r.id, time=now, body=said) for r in records)
    service.store.insert_raw("content", [note.model_dump_json().encode() for note in notes])
    return note_id
