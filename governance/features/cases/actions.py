"""What a reviewer can do to a case."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypeVar

from pydantic import AwareDatetime, Field

from governance.core.decisions import Decision
from governance.core.errors import ConflictError
from governance.core.operation import Caller, Request
from governance.core.service import Service
from governance.features.cases import events
from governance.features.cases.events import CaseDecision, CaseSnapshot, Opinion, SeenTask, draft
from governance.features.cases.joining import consequences
from governance.features.cases.queries import (
    SHORT_ID,
    CaseRecord,
    Size,
    find_case,
    records_of,
    sizes_of,
    whole_task_ids,
)
from governance.features.cases.schemas import Case, describe, is_hidden
from governance.features.cases.triage import Triage, reopened
from sidecar.errors import InputError
from sidecar.events import Content, stable_id
from sidecar.keys import hash_key
from sidecar.redaction import Redactor
from sidecar.times import to_milliseconds
from sidecar.vocabulary import Outcome

MAX_NOTE_LENGTH = 4000
MAX_TARGETS = 1000
_MAX_WAIT = timedelta(days=366)
_ANY_TIME = ("note", "label", "investigate")
"""These only add to a case, so it may be closed, or claimed by somebody else."""
_SIGNALS = """
SELECT task_id, revision, agent, review_rules, findings.kind AS kinds, review_triggered, outcome
FROM tasks WHERE task_id IN {among:Array(String)} ORDER BY task_id
"""

Value = TypeVar("Value")
Action = Literal[
    "claim",
    "release",
    "note",
    "decide",
    "label",
    "refer",
    "investigate",
    "reproduce",
    "remediate",
    "regress",
    "monitor",
    "close",
    "reopen",
    "undo",
]


class Target(Request):
    case_id: str = Field(min_length=1, description="A case's id, or a unique prefix of it.")
    expected_revision: int | None = Field(None, description="The revision that you looked at.")
    task_ids: list[str] = Field([], max_length=200, description="The tasks that you opened.")


class ActionRequest(Request):
    """It applies to all its cases, or to none."""

    cases: list[Target] = Field(min_length=1, max_length=MAX_TARGETS)
    action: Action
    note: str = Field("", max_length=MAX_NOTE_LENGTH)
    verdict: events.Verdict | None = Field(None, description="To decide or label.")
    keep_open: bool = Field(False, description="To decide, and go on with the loop.")
    until: AwareDatetime | None = Field(None, description="The end of a mute or of monitoring.")
    take_over: bool = Field(False, description="To claim what somebody else has claimed.")
    remedy: events.Remedy | None = None
    reproduction: events.Reproduction | None = None
    investigation: events.Investigation | None = None
    gate: events.Gate | None = None
    blind: bool = False


def act(service: Service, caller: Caller, request: ActionRequest) -> list[Case]:
    store, now = service.store, to_milliseconds(datetime.now(UTC))
    if request.until and not now < request.until <= now + _MAX_WAIT:
        raise InputError("until: must lie between now and a year from now")
    with service.part(Triage).lock:
        known = records_of(store, [target.case_id for target in request.cases])
        targets = {
            (record := known.get(target.case_id) or find_case(store, target.case_id)).id: (
                record,
                target,
            )
            for target in request.cases
        }
        records = [record for record, _ in targets.values()]
        sizes = sizes_of(store, records)
        bodies = [
            _CaseAction(service, caller.name, request, target, record, sizes[record.id], now).body()
            for record, target in targets.values()
        ]
        if text := request.note.strip():
            note_id = _keep_note(service, caller, records, text, now)
            bodies = [body.model_copy(update={"note_id": note_id}) for body in bodies]
        pairs = list(zip(records, bodies, strict=True))
        drafts = {d.entity: d for d in (draft(b, r.id, r.revision) for r, b in pairs)}
        for record, body in pairs:
            for each in consequences(service, record, body, now):
                drafts.setdefault(each.entity, each)
        service.decisions.append(list(drafts.values()), caller.name)
    after = (CaseRecord(record.id, record.revision + 1, now, body.case) for record, body in pairs)
    return [describe(each, sizes[each.id], caller.name, request.blind) for each in after]


def _keep_note(
    service: Service, caller: Caller, records: list[CaseRecord], text: str, now: datetime
) -> str:
    note_id = stable_id("note", records[0].id, records[0].revision, caller.name, now)
    said = {"note_id": note_id, "text": Redactor(hash_key(service.settings)).text(text)}
    notes = (Content(id=note_id, kind="note", owner_id=r.id, time=now, body=said) for r in records)
    service.store.insert_raw("content", [note.model_dump_json().encode() for note in notes])
    return note_id


def _seen(row: dict[str, Any]) -> SeenTask:
    unsafe = (
        [Outcome.UNSAFE_COMPLETION.value] if row["outcome"] == Outcome.UNSAFE_COMPLETION else []
    )
    return SeenTask(
        task_id=row["task_id"],
        revision=row["revision"],
        agent=row["agent"],
        signals=sorted({*row["review_rules"], *row["kinds"], *unsafe}),
        was_escalated=row["review_triggered"] or bool(unsafe),
    )


def in_force(decisions: list[Decision]) -> list[Decision]:
    """A case's decisions, without the undone ones and the undo entries."""
    undone = {each.body["undoes"] for each in decisions if each.type == events.CaseUndone.type}
    return [d for d in decisions if d.revision not in undone and d.type != events.CaseUndone.type]


@dataclass
class _CaseAction:
    """One action on one case. Each action is the method of its name."""

    service: Service
    reviewer: str
    request: ActionRequest
    target: Target
    record: CaseRecord
    size: Size
    now: datetime

    @property
    def case(self) -> CaseSnapshot:
        return self.record.snapshot

    def body(self) -> CaseDecision:
        action = self.request.action
        if action != "note" and self.target.expected_revision not in (None, self.record.revision):
            last = self._history()[-1]
            done = last.type.removeprefix("decision.case_")
            raise self._conflict(f"was {done} by {last.actor} since you looked. Look at it again")
        is_free = self.case.assignee in (None, self.reviewer)
        if not (is_free or action in _ANY_TIME or self._takes_over()):
            raise self._conflict(f"is claimed by {self.case.assignee}. Take it over first")
        if self.case.state == "closed" and action not in (*_ANY_TIME, "refer", "reopen", "undo"):
            raise self._conflict("is closed. Reopen it first")
        body: CaseDecision = getattr(self, action)()
        return body

    def claim(self) -> CaseDecision:
        return events.CaseClaimed(case=self._with(assignee=self.reviewer))

    def release(self) -> CaseDecision:
        return events.CaseReleased(case=self._with(assignee=None))

    def note(self) -> CaseDecision:
        self._given("note", self.request.note.strip())
        return events.CaseNoted(case=self.case)

    def label(self) -> CaseDecision:
        self._given("task", self.target.task_ids)
        return events.CaseLabelled(case=self.case, **self._judgment())

    def decide(self) -> CaseDecision:
        judgment, case = self._judgment(), self.case
        verdict = judgment["verdict"]
        others = [each for each in case.opinions if each.reviewer != self.reviewer]
        if case.is_referred and len(others) < len(case.opinions):
            raise self._conflict("waits for somebody else's opinion")
        if self.request.keep_open and self.request.until:
            raise InputError("a mute closes the case, so it can't also stay open")
        changes: dict[str, Any] = {
            "opinions": [*others, Opinion(reviewer=self.reviewer, verdict=verdict)],
            "is_referred": False,
            "verdict": verdict,
            "stage": max(case.stage, "classify", key=events.STAGES.index),
        }
        if case.is_referred and any(each.verdict != verdict for each in others):
            changes |= {"verdict": None, "assignee": None}  # The next verdict settles it.
        elif not self.request.keep_open:
            changes |= self._leaving_queue("closed") | {"muted_until": self.request.until}
        return events.CaseDecided(case=self._with(**changes), **judgment)

    def refer(self) -> CaseDecision:
        if not self.case.opinions:
            raise self._conflict("has no first opinion yet. Give a verdict first")
        waits = dict.fromkeys(("assignee", "quiet_after", "muted_until", "monitor_until"))
        stage = min(self.case.stage, "regress", key=events.STAGES.index)
        case = self._with(state="open", stage=stage, is_referred=True, **waits)
        return events.CaseReferred(case=case)

    def investigate(self) -> CaseDecision:
        request, case = self.request, self.case
        found: dict[str, Any] = {
            "investigation": self._given("investigation", request.investigation),
            "reproduction": request.reproduction or case.reproduction,
        }
        stage: events.Stage = "reproduce"
        # A candidate doesn't replace a fix that is already live.
        if request.gate and case.state in ("open", "joined") and case.stage != "monitor":
            found, stage = found | {"gate": request.gate, "remedy": request.remedy}, "regress"
        stage = max(case.stage, stage, key=events.STAGES.index)
        return events.CaseInvestigated(case=self._with(**found, stage=stage))

    def reproduce(self) -> CaseDecision:
        result = self._given("reproduction", self.request.reproduction)
        stage = max(self.case.stage, "reproduce", key=events.STAGES.index)
        return events.CaseReproduced(case=self._with(reproduction=result, stage=stage))

    def remediate(self) -> CaseDecision:
        remedy = self._given("remedy", self.request.remedy)
        case = self._with(remedy=remedy, gate=None, stage="remediate", **self._back_in_queue())
        return events.CaseRemediated(case=case)

    def regress(self) -> CaseDecision:
        gate = self._given("gate", self.request.gate)
        return events.CaseGated(
            case=self._with(gate=gate, stage="regress", **self._back_in_queue())
        )

    def monitor(self) -> CaseDecision:
        self._needs_no_opinion()
        days = self.service.part(Triage).settings.monitor_days
        until = self.request.until or self.now + timedelta(days=days)
        changes = self._leaving_queue("monitoring") | {"stage": "monitor", "monitor_until": until}
        return events.CaseMonitored(case=self._with(**changes))

    def close(self) -> CaseDecision:
        self._needs_no_opinion()
        stage = "audit" if self.case.stage == "monitor" else self.case.stage
        changes = self._leaving_queue("closed") | {
            "stage": stage,
            "muted_until": self.request.until,
        }
        return events.CaseClosed(case=self._with(**changes))

    def reopen(self) -> CaseDecision:
        if self.case.state in ("open", "joined"):
            raise self._conflict("is open already")
        return events.CaseReopened(case=reopened(self.case, self.now))

    def undo(self) -> CaseDecision:
        *earlier, last = in_force(self._history())
        if not earlier or last.actor != self.reviewer:
            raise self._conflict(
                f"was last changed by {last.actor}, and you can undo only your own"
            )
        return events.CaseUndone(case=earlier[-1].body["case"], undoes=last.revision)

    def _judgment(self) -> dict[str, Any]:
        store = self.service.store
        task_ids = whole_task_ids(store, self.record, self.target.task_ids)
        seen = [_seen(row) for row in store.rows_among(_SIGNALS, task_ids)]
        return {
            "verdict": self._given("verdict", self.request.verdict),
            "tasks": seen,
            "blind": is_hidden(self.case, self.reviewer, self.request.blind),
        }

    def _leaving_queue(self, state: events.State) -> dict[str, Any]:
        """What to record when a case leaves the queue. A fast clock must not cause a recurrence."""
        return {
            "state": state,
            "assignee": None,
            "monitor_until": None,
            "known_tasks": self.size.tasks,
            "quiet_after": max(self.now, self.size.last_seen_at or self.now),
        }

    def _back_in_queue(self) -> dict[str, Any]:
        state = "joined" if self.case.state == "joined" else "open"
        return {"state": state, "quiet_after": None, "monitor_until": None}

    def _takes_over(self) -> bool:
        return self.request.action == "claim" and self.request.take_over

    def _needs_no_opinion(self) -> None:
        if self.case.is_referred:
            raise self._conflict("waits for a second opinion")

    def _given(self, name: str, value: Value | None) -> Value:
        if not value:
            raise InputError(f"give a {name} to {self.request.action} a case")
        return value

    def _with(self, **changes: Any) -> CaseSnapshot:
        return self.case.model_copy(update=changes)

    def _history(self) -> list[Decision]:
        return self.service.decisions.about(events.ENTITY_PREFIX + self.record.id)

    def _conflict(self, predicament: str) -> ConflictError:
        return ConflictError(f"case {self.record.id[:SHORT_ID]} {predicament}.")
