"""Saves the queue's decisions while the reviewer goes on, and undoes them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from governance.core.store import StoreError
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.operations import act_on_cases
from governance.features.cases.schemas import Case, status_of, words
from governance.interfaces.console.queue import QueueView
from governance.interfaces.console.view import FAULTS

_SIDE_ACTIONS = {
    "note": "noted",
    "claim": "claimed",
    "release": "released",
    "label": "has a task labelled",
    "merge": "holds the merged cases",
    "split": "was split",
    "uncover": "covers no tasks now",
}
_REGROUPING = ("merge", "split")
_MOST_SEEN = 200
_HEAD_START_SECONDS = 0.3


class DecidingView(QueueView):
    def __init__(self) -> None:
        super().__init__()
        self._done: list[list[Target]] = []
        self._labelled: set[str] = set()
        """Tasks with a verdict of their own, which their case's verdict leaves alone."""
        self._own: set[tuple[str, int]] = set()
        """The revisions that this console wrote, so that its next action isn't a conflict."""

    def _chosen(self) -> list[Case]:
        """The marked cases, or the one whose evidence is on screen. None is decided unseen."""
        if self.marked:
            return list(self.marked.values())
        if self.list.current and not self.on_screen:
            self.console_app.tell("Nothing was done: this case's evidence isn't on screen yet.")
        return [self.on_screen.case] if self.on_screen else []

    def send(
        self,
        cases: list[Case],
        action: str,
        task_ids: list[str] | None = None,
        then: Callable[[str], None] | None = None,
        **fields: Any,
    ) -> None:
        """Cases that leave the list go at once, and come back if the write fails.

        `then` is given the outcome in words, once it is saved.
        """
        if not cases:
            return
        closes = action == "close" or (action == "decide" and not fields.get("keep_open"))
        leaves = closes and not self.belongs("closed")
        targets = [self._target(case, action, task_ids) for case in cases]
        rows, self.marked = self.list.rows, {} if closes or action == "merge" else self.marked
        gone = {case.case_id for case in cases} if leaves else set()
        if action == "merge" and not self.belongs("joined"):
            gone = {case.case_id for case in cases[1:]}
        places = [(n, case) for n, case in enumerate(rows) if case.case_id in gone]
        if not closes:
            self._expect(cases, action, fields)
        self.changes += 1
        self.total -= len(places)
        lead = cases[0].case_id if action == "merge" else None
        self.set_rows([case for case in rows if case.case_id not in gone], lead)

        async def write() -> None:
            if places:
                await self._let_the_next_case_load()
            for target in targets:
                while (target.case_id, (target.expected_revision or 0) + 1) in self._own:
                    target.expected_revision = (target.expected_revision or 0) + 1
            blind = self.console_app.is_blind
            request = ActionRequest(cases=targets, action=action, blind=blind, **fields)
            try:
                changed = (await self.connection.ask(act_on_cases, request)).rows
            except FAULTS:
                self._put_back(places, select=self._still_shown(gone))
                raise
            # A merge or a split is one decision, on the case that leads.
            is_regrouped = action in _REGROUPING
            self._done.append([Target(case_id=changed[0].case_id)] if is_regrouped else targets)
            self._accept(changed)
            self._confirm(cases, changed[:1] if is_regrouped else changed, action, fields)
            if is_regrouped:
                self.action_reload()
            if then:
                then(str(self.list.border_subtitle))

        self.write(write)

    def _expect(self, cases: list[Case], action: str, fields: dict[str, Any]) -> None:
        """Update the cases optimistically, so that the next step is offered during the save."""
        if (detail := self.on_screen) and detail.case in cases:
            done: dict[str, dict[str, Any]] = {
                "decide": {"verdict": fields.get("verdict")},
                "remediate": {"remedy": fields.get("remedy"), "gate": None},
                "monitor": {"stage": "monitor"},
            }
            detail.case = detail.case.model_copy(update=done.get(action))

    async def _let_the_next_case_load(self) -> None:
        """The reviewer waits for the evidence, and not for the write, so that goes first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEAD_START_SECONDS):
                while self.list.current and not self.on_screen:
                    await asyncio.sleep(0.04)
                await asyncio.sleep(0.04)

    def _still_shown(self, case_ids: set[str]) -> str | None:
        """With no connection, the evidence of the case that wasn't saved is still on screen."""
        shown = self.detail and self.detail.case.case_id
        return shown if shown in case_ids else None

    def _target(self, case: Case, action: str, task_ids: list[str] | None) -> Target:
        if action == "decide":
            seen = self.seen.get(case.case_id, {})
            task_ids = [each for each in seen if each not in self._labelled][-_MOST_SEEN:]
        elif action == "label":
            self._labelled.update(task_ids or [])
        return Target(
            case_id=case.case_id, expected_revision=case.revision, task_ids=task_ids or []
        )

    def _accept(self, changed: list[Case]) -> None:
        by_id = {case.case_id: case for case in changed}
        self._own |= {(case.case_id, case.revision) for case in changed}
        for case in self.list.rows:
            if case.case_id in by_id and by_id[case.case_id].tasks < case.tasks:
                self.seen.pop(case.case_id, None)  # Some of them are another case's now.
        self.changes += 1
        self.set_rows([by_id.get(case.case_id, case) for case in self.list.rows])
        if (detail := self.on_screen) and detail.case.case_id in by_id:
            detail.case = by_id[detail.case.case_id]
        if self.list.current and self.list.current.case_id in by_id:
            self.read("detail", self.load_detail)

    def _put_back(self, places: list[tuple[int, Case]], select: str | None = None) -> None:
        rows, held = list(self.list.rows), {case.case_id for case in self.list.rows}
        for place, case in places:
            if case.case_id not in held:
                rows.insert(place, case)
                self.total += 1
        self.set_rows(rows, select)
        self.read("detail", self.load_detail)

    def _confirm(
        self, before: list[Case], after: list[Case], action: str, fields: dict[str, Any]
    ) -> None:
        """A line under the list. What a blind verdict reveals gets more room."""
        case = after[0]
        name = f"{len(after):,} cases" if len(after) > 1 else case.case_id[:8]
        said = f" as {words(verdict)}" if (verdict := fields.get("verdict")) else ""
        status = _SIDE_ACTIONS.get(action) or status_of(case, datetime.now(UTC))
        self.list.border_subtitle = f"{name} {status}{said}"
        if action == "decide" and before[0].is_blind and len(after) == 1:
            opinions = "; ".join(f"{o.reviewer}: {words(o.verdict)}" for o in case.opinions)
            self.console_app.tell(f"The signals said {case.title}. {opinions}.")

    def action_undo(self) -> None:
        async def undo() -> None:
            if not self._done:
                self.console_app.tell("Nothing to undo.")
                return
            done = self._done.pop()
            targets = [Target(case_id=target.case_id) for target in done]
            request = ActionRequest(cases=targets, action="undo", blind=self.console_app.is_blind)
            try:
                restored = (await self.connection.ask(act_on_cases, request)).rows
            except StoreError:
                self._done.append(done)  # So that the next try doesn't undo the one before.
                raise
            self._labelled -= {task_id for target in done for task_id in target.task_ids}
            self._accept(restored)
            places = list(enumerate(restored, self.list.cursor))
            self._put_back(places, select=restored[0].case_id)
            self.list.border_subtitle = "undone"
            self.action_reload()  # A merge or a split changed other cases too.

        self.write(undo)
