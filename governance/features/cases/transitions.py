"""What each of a reviewer's actions makes of one case."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar

from governance.core.decisions import Decision
from governance.core.errors import ConflictError
from governance.core.service import Service
from governance.features.cases import events, merging
from governance.features.cases.duplicates import Duplicates
from governance.features.cases.events import (
    CaseDecision,
    CaseSnapshot,
    Cover,
    Opinion,
    SeenTask,
)
from governance.features.cases.members import (
    Size,
    kinds_of,
    watched_tasks,
    whole_task_ids,
)
from governance.features.cases.patterns import reopened
from governance.features.cases.queries import (
    SHORT_ID,
    CaseRecord,
    followers_of,
)
from governance.features.cases.requests import ActionRequest, Target
from governance.features.cases.schemas import is_hidden, short_ids
from governance.features.cases.triage import Triage
from sidecar.errors import InputError
from sidecar.vocabulary import Outcome

_ANY_TIME = ("note", "label", "investigate")
"""These only add to a case, so it may be closed, or claimed by somebody else."""
_WHEN_CLOSED = (*_ANY_TIME, "refer", "reopen", "undo", "uncover")
_SIGNALS = """
SELECT task_id, revision, agent, review_rules, findings.kind AS kinds, review_triggered, outcome
FROM tasks WHERE task_id IN {among:Array(String)} ORDER BY task_id
"""

Value = TypeVar("Value")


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
class CaseAction:
    """One action on one case. Each action is the method of its name."""

    service: Service
    reviewer: str
    request: ActionRequest
    target: Target
    record: CaseRecord
    size: Size
    now: datetime
    others: list[CaseRecord] = field(default_factory=list)
    """The cases to merge into it, or to split from it."""

    @property
    def case(self) -> CaseSnapshot:
        return self.record.snapshot

    def check(self) -> None:
        """That the case is as the reviewer saw it, and not somebody else's."""
        action = self.request.action
        if action != "note" and self.target.expected_revision not in (None, self.record.revision):
            last = self._history()[-1]
            done = last.type.removeprefix("decision.case_")
            raise self._conflict(f"was {done} by {last.actor} since you looked. Look at it again")
        is_free = self.case.assignee in (None, self.reviewer)
        if not (is_free or action in _ANY_TIME or self._takes_over()):
            raise self._conflict(f"is claimed by {self.case.assignee}. Take it over first")

    def body(self) -> CaseDecision:
        action = self.request.action
        self.check()
        if self.case.is_merged and action not in ("note", "label", "split"):
            lead = short_ids([self.case.joined_to or ""])
            raise self._conflict(
                f"is merged into case {lead}. Name that one, or split it off first"
            )
        if self.case.state == "closed" and action not in _WHEN_CLOSED:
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
        if self.request.cover and self.case.state not in ("open", "closed"):
            raise self._conflict("isn't in the queue, so a verdict can't cover its tasks")
        covers = self._covers()
        known = {"known_tasks": self._watched(covers)} if covers != self.case.covers else {}
        return events.CaseLabelled(case=self._with(covers=covers, **known), **self._judgment())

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
            judgment["covers"] = False
        else:
            changes["covers"] = covers = self._covers()
            if not self.request.keep_open:
                changes |= self._leaving_queue("closed", covers)
                changes["muted_until"] = self.request.until
        return events.CaseDecided(case=self._with(**changes), **judgment)

    def refer(self) -> CaseDecision:
        if not self.case.opinions:
            raise self._conflict("has no first opinion yet. Give a verdict first")
        waits = merging.back_in_queue(self.case, "open")
        return events.CaseReferred(case=self._with(is_referred=True, assignee=None, **waits))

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
        return events.CaseReopened(case=reopened(self.case, self.now, covers=[]))

    def uncover(self) -> CaseDecision:
        if not self.case.covers:
            raise self._conflict("covers no tasks")
        is_open = self.case.state == "open" and not self.case.quiet_after
        case = self._with(covers=[]) if is_open else reopened(self.case, self.now, covers=[])
        return events.CaseUncovered(case=case)

    def merge(self) -> CaseDecision:
        case = merging.merged(self.service.store, self.record, self.others)
        return events.CaseMerged(case=case, others=[each.id for each in self.others])

    def split(self) -> CaseDecision:
        store, record = self.service.store, self.record
        if self.target.task_ids:
            if self.case.joined_to:
                lead = short_ids([self.case.joined_to])
                raise self._conflict(f"is part of case {lead}. Split the tasks from that one")
            task_ids = whole_task_ids(store, record, self.target.task_ids)
            if self.request.with_duplicates:
                task_ids = self.service.part(Duplicates).with_duplicates(record, task_ids)
            case = merging.with_split(record, task_ids, self.size.tasks)
            return events.CaseSplit(case=case, others=[case.splits[-1].case_id])
        leaving = [each.id for each in self.others or followers_of(store, record)]
        if not leaving:
            raise InputError(
                f"case {short_ids([record.id])} holds no other. Name tasks to split off"
            )
        return events.CaseSplit(case=merging.without(self.case, leaving), others=leaving)

    def undo(self) -> CaseDecision:
        *earlier, last = in_force(self._history())
        if not earlier or last.actor != self.reviewer:
            raise self._conflict(
                f"was last changed by {last.actor}, and you can undo only your own"
            )
        restored = earlier[-1].read(CaseDecision).case
        named = {each.case_id for each in self.request.cases}
        if restored.joined_to not in (self.case.joined_to, *named):
            raise self._conflict("was last merged or split. Undo that on the other case")
        return events.CaseUndone(case=restored, undoes=last.revision)

    def _judgment(self) -> dict[str, Any]:
        store = self.service.store
        task_ids = whole_task_ids(store, self.record, self.target.task_ids)
        seen = [_seen(row) for row in store.rows_among(_SIGNALS, task_ids)]
        return {
            "verdict": self._given("verdict", self.request.verdict),
            "tasks": seen,
            "blind": is_hidden(self.case, self.reviewer, self.request.blind),
            "covers": self.request.cover,
        }

    def _covers(self) -> list[Cover]:
        """The case's, with those that this verdict adds."""
        if not self.request.cover:
            return self.case.covers
        if self.request.verdict != "false_flag":
            raise InputError("only a false flag can cover other tasks. To hide a fault, mute it")
        store = self.service.store
        task_ids = whole_task_ids(store, self.record, self.target.task_ids)
        if not (kinds := kinds_of(store, self.record, sorted(task_ids))):
            raise self._conflict("has no pattern that later tasks join, so there is none to cover")
        covered = {each.likeness for each in self.case.covers}
        return self.case.covers + [
            Cover(**kind.likeness._asdict(), task_id=kind.newest_task_id, reviewer=self.reviewer)
            for kind in kinds
            if kind.likeness not in covered
        ]

    def _watched(self, covers: list[Cover]) -> int:
        likenesses = {each.likeness for each in covers}
        return watched_tasks(self.service.store, self.record, self.size, likenesses)

    def _leaving_queue(
        self, state: events.State, covers: list[Cover] | None = None
    ) -> dict[str, Any]:
        """What to record when a case leaves the queue. A fast clock must not cause a recurrence."""
        return {
            "state": state,
            "assignee": None,
            "monitor_until": None,
            "known_tasks": self._watched(covers or self.case.covers),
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
