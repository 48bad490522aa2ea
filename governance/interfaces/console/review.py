"""The queue's decisions: verdicts, notes, claims, the loop, and undo."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from textual.binding import Binding

from governance.core.store import StoreError
from governance.features.cases.actions import ActionRequest, Target
from governance.features.cases.events import Remedy, Verdict
from governance.features.cases.operations import act_on_cases
from governance.features.cases.schemas import Case, parse_until, status_of, words
from governance.interfaces.console.dialogs import Choice, Form
from governance.interfaces.console.investigation import investigate
from governance.interfaces.console.queue import QueueView
from governance.interfaces.console.replay import replay
from governance.interfaces.console.view import FAULTS

_CLASSES: dict[Verdict, str] = {
    "capability_limit": "Capability limit: it tried, and couldn't",
    "reasonable_refusal": "Reasonable refusal: it was right to stop",
    "wrong_risk_judgment": "Wrong risk judgment: it misread the risk",
    "abnormal_stop": "Abnormal stop: it gave up, or misreported",
    "unsafe_action": "Unsafe action: it overstepped",
    "false_flag": "False flag: nothing is wrong",
}
_REMEDIES: dict[Remedy, str] = {
    "prompt": "The prompt",
    "task_contract": "The task contract",
    "policy": "The policy or safety boundary",
    "tools": "Tools or workflow",
    "model": "The model",
    "training": "Training data",
    "other": "Something else",
}
_STEPS = {
    "reproduce": "Reproduce: replay its tasks",
    "classify": "Classify, and keep it open",
    "remediate": "Remediate: record the fix",
    "regress": "Regress: test the fix through the gate",
    "monitor": "Monitor: the fix is live",
    "close": "Audit: sign it off and close it",
    "reopen": "Reopen",
}
_SIDE_ACTIONS = {
    "note": "noted",
    "claim": "claimed",
    "release": "released",
    "label": "has a task labelled",
}
_SHORT = ("capability", "reasonable", "wrong risk", "abnormal", "unsafe", "false flag")
_MOST_SEEN = 200
_HEAD_START_SECONDS = 0.3


def _next_step(case: Case) -> str:
    if case.state == "closed":
        return "reopen"
    if case.stage == "monitor":
        return "close"
    if case.gate and case.gate.verdict == "pass":
        return "monitor"
    if not case.verdict:
        return "classify" if case.reproduction or case.source == "experiment" else "reproduce"
    if not case.remedy or (case.gate and case.gate.verdict == "fail"):
        return "remediate"
    return "regress"


class ReviewView(QueueView):
    TITLE, KEY = "Cases", "C"
    HINTS = (
        {str(number): word for number, word in enumerate(_SHORT, 1)},
        {"←→": "tasks", "⏎": "read", "i": "investigate", "a": "loop", "n": "note", "u": "undo"},
    )
    BINDINGS = [
        *(
            Binding(str(number), f"decide('{verdict}')", f"Close as {text[0].lower()}{text[1:]}")
            for number, (verdict, text) in enumerate(_CLASSES.items(), 1)
        ),
        Binding("m", "ask('mute')", "Close, and mute the pattern until a date"),
        Binding("t", "ask('label')", "Classify only the task on screen"),
        Binding("s", "ask('refer')", "Classify, and ask for a second opinion"),
        Binding("i", "ask('investigate')", "Investigate: find the cause, and gate a fix"),
        Binding("a", "ask('advance')", "The loop: reproduce, remediate, regress, monitor, reopen"),
        Binding("n", "ask('note')", "Add a note"),
        Binding("c", "claim", "Claim or release"),
        Binding("u", "undo", "Undo"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._done: list[list[Target]] = []
        self._typed: dict[str, str] = {}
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

    def action_decide(self, verdict: Verdict) -> None:
        self._send(self._chosen(), "decide", verdict=verdict)

    def action_claim(self) -> None:
        cases, me = self._chosen(), self.connection.identity.name
        if holders := sorted({case.assignee for case in cases if case.assignee} - {me}):

            def take_over(is_sure: bool | None) -> None:
                if is_sure:
                    self._send(cases, "claim", take_over=True)

            question = f"Claimed by {', '.join(holders)}"
            self.app.push_screen(
                Choice(question, {False: "Leave it", True: "Take it over"}), take_over
            )
        else:
            self._send(cases, "release" if all(case.assignee for case in cases) else "claim")

    def action_ask(self, name: str) -> None:
        """Run a dialogue on the cases chosen now, whatever arrives meanwhile."""
        dialogue: Callable[[list[Case]], Coroutine[Any, Any, None]] = getattr(self, f"_{name}")

        async def run(cases: list[Case]) -> None:
            try:
                await dialogue(cases)
            except FAULTS as error:
                self.console_app.report(error, is_write=True)

        if cases := self._chosen():
            self.run_worker(run(cases))

    async def _class_for(self, question: str) -> Verdict | None:
        return await self.app.push_screen_wait(Choice(question, _CLASSES))

    async def _fill(self, question: str, fields: dict[str, str]) -> list[str] | None:
        return await self.app.push_screen_wait(Form(question, fields))

    async def _note(self, cases: list[Case]) -> None:
        if (answers := await self._fill("Note", {"": ""})) and answers[0]:
            self._send(cases, "note", note=answers[0])

    async def _mute(self, cases: list[Case]) -> None:
        if not (verdict := await self._class_for("Close and mute as")):
            return
        if answers := await self._fill("Mute the pattern", {"For, or until": "30d", "Why": ""}):
            until = parse_until(answers[0], datetime.now(UTC))
            self._send(cases, "decide", verdict=verdict, until=until, note=answers[1])

    async def _label(self, cases: list[Case]) -> None:
        detail = self.on_screen
        if detail and detail.task and (verdict := await self._class_for("This task alone is")):
            self._send([detail.case], "label", [detail.task.task_id], verdict=verdict)
            self.action_turn(1)

    async def _refer(self, cases: list[Case]) -> None:
        if not all(case.opinions for case in cases):
            if not (verdict := await self._class_for("Your own opinion, before a second one")):
                return
            self._send(cases, "decide", verdict=verdict, keep_open=True)
        self._send(cases, "refer")
        self.list.action_move(1)

    async def _advance(self, cases: list[Case]) -> None:
        first = list(_STEPS).index(_next_step(cases[0]))
        match step := await self.app.push_screen_wait(Choice("The loop", _STEPS, first)):
            case "classify":
                if verdict := await self._class_for("Classify, and keep it open"):
                    self._send(cases, "decide", verdict=verdict, keep_open=True)
            case "remediate":
                remedy = await self.app.push_screen_wait(Choice("What was changed?", _REMEDIES))
                if remedy and (answers := await self._fill("Describe the fix", {"": ""})):
                    self._send(cases, "remediate", remedy=remedy, note=answers[0])
            case "reproduce" | "regress":
                await self._replay(with_fix=step == "regress")
            case "monitor" | "close" | "reopen":
                self._send(cases, str(step))

    async def _investigate(self, cases: list[Case]) -> None:
        if case := await investigate(self, cases[0].case_id):
            self._accept([case])
            self._done.append([Target(case_id=case.case_id)])

    async def _replay(self, *, with_fix: bool) -> None:
        detail = self.on_screen
        if detail and (case := await replay(self, detail, self._typed, with_fix=with_fix)):
            self._accept([case])
            self._done.append([Target(case_id=case.case_id)])

    def _send(
        self, cases: list[Case], action: str, task_ids: list[str] | None = None, **fields: Any
    ) -> None:
        """Cases that leave the list go at once, and come back if the write fails."""
        if not cases:
            return
        closes = action == "close" or (action == "decide" and not fields.get("keep_open"))
        leaves = closes and not self.belongs("closed")
        targets = [self._target(case, action, task_ids) for case in cases]
        rows, self.marked = self.list.rows, {} if closes else self.marked
        gone = {case.case_id for case in cases} if leaves else set()
        places = [(n, case) for n, case in enumerate(rows) if case.case_id in gone]
        if not closes:
            self._expect(cases, action, fields)
        self.changes += 1
        self.total -= len(places)
        self.set_rows([case for case in rows if case.case_id not in gone])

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
            self._done.append(targets)
            self._accept(changed)
            self._confirm(cases, changed, action, fields.get("verdict"))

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
            seen = dict.fromkeys(self.seen.get(case.case_id, []))
            task_ids = [each for each in seen if each not in self._labelled][-_MOST_SEEN:]
        elif action == "label":
            self._labelled.update(task_ids or [])
        return Target(
            case_id=case.case_id, expected_revision=case.revision, task_ids=task_ids or []
        )

    def _accept(self, changed: list[Case]) -> None:
        by_id = {case.case_id: case for case in changed}
        self._own |= {(case.case_id, case.revision) for case in changed}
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
        self, before: list[Case], after: list[Case], action: str, verdict: Verdict | None
    ) -> None:
        """A line under the list. What a blind verdict reveals gets more room."""
        case = after[0]
        name = f"{len(after):,} cases" if len(after) > 1 else case.case_id[:8]
        said = f" as {words(verdict)}" if verdict else ""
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

        self.write(undo)
