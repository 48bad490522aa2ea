"""The queue's decisions: verdicts, notes, claims, merges, splits and the loop."""

from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from textual.binding import Binding

from governance.features.cases.actions import Target
from governance.features.cases.events import Verdict
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import Case, parse_until, words
from governance.interfaces.console.case_tasks import CaseTasksView
from governance.interfaces.console.choices import CLASSES, REMEDIES, STEPS, next_step
from governance.interfaces.console.deciding import DecidingView
from governance.interfaces.console.dialogs import Choice, Form
from governance.interfaces.console.investigation import investigate
from governance.interfaces.console.replay import replay
from governance.interfaces.console.view import FAULTS
from sidecar.errors import InputError
from sidecar.text import counted

_SHORT = ("limit", "refusal", "risk", "abnormal", "unsafe", "false flag", "false report")
_KEYS = {"←→": "tasks", "L": "list", "⏎": "read", "u": "undo", "i": "investigate", "/": "search"}
_MORE_KEYS = {"v": "cover", "space": "mark", "M": "merge", "x": "split", "a": "loop", "n": "note"}
_WIDE = 136


class ReviewView(DecidingView):
    TITLE, KEY = "Cases", "C"
    BINDINGS = [
        *(
            Binding(str(number), f"decide('{verdict}')", f"Close as {text[0].lower()}{text[1:]}")
            for number, (verdict, text) in enumerate(CLASSES.items(), 1)
        ),
        Binding(
            "v", "ask('cover_alike')", "Close as false flag, and cover tasks like these. Or uncover"
        ),
        Binding("m", "ask('mute')", "Close, and mute the pattern until a date"),
        Binding("t", "ask('label')", "Classify only the task on screen"),
        Binding("s", "ask('refer')", "Classify, and ask for a second opinion"),
        Binding("L", "tasks", "List its tasks, with duplicates folded"),
        Binding("M", "merge", "Merge the marked cases into the first one marked"),
        Binding("x", "ask('split')", "Split off the task on screen, or merged cases"),
        Binding("i", "ask('investigate')", "Investigate: find the cause, and gate a fix"),
        Binding("a", "ask('advance')", "The loop: reproduce, remediate, regress, monitor, reopen"),
        Binding("n", "ask('note')", "Add a note"),
        Binding("c", "claim", "Claim or release"),
        Binding("u", "undo", "Undo"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._typed: dict[str, str] = {}

    def hints(self, width: int) -> list[dict[str, str]]:
        names = map(words, CLASSES) if width >= _WIDE else _SHORT
        return [{str(n): name for n, name in enumerate(names, 1)}, _KEYS | _MORE_KEYS]

    async def action_tasks(self) -> None:
        if case := self.list.current:
            await self.console_app.drill(CaseTasksView(self, case))

    def action_merge(self) -> None:
        if len(self.marked) > 1:
            self.send(self._chosen(), "merge")
        else:
            self.console_app.tell("Mark two cases or more with Space. The first takes the others.")

    def action_decide(self, verdict: Verdict) -> None:
        self.send(self._chosen(), "decide", verdict=verdict)

    def action_claim(self) -> None:
        cases, me = self._chosen(), self.connection.identity.name
        if holders := sorted({case.assignee for case in cases if case.assignee} - {me}):

            def take_over(is_sure: bool | None) -> None:
                if is_sure:
                    self.send(cases, "claim", take_over=True)

            question = f"Claimed by {', '.join(holders)}"
            self.app.push_screen(
                Choice(question, {False: "Leave it", True: "Take it over"}), take_over
            )
        else:
            self.send(cases, "release" if all(case.assignee for case in cases) else "claim")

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
        return await self.app.push_screen_wait(Choice(question, CLASSES))

    async def _fill(self, question: str, fields: dict[str, str]) -> list[str] | None:
        return await self.app.push_screen_wait(Form(question, fields))

    async def _note(self, cases: list[Case]) -> None:
        if (answers := await self._fill("Note", {"": ""})) and answers[0]:
            self.send(cases, "note", note=answers[0])

    async def _mute(self, cases: list[Case]) -> None:
        if not (verdict := await self._class_for("Close and mute as")):
            return
        if answers := await self._fill("Mute the pattern", {"For, or until": "30d", "Why": ""}):
            until = parse_until(answers[0], datetime.now(UTC))
            self.send(cases, "decide", verdict=verdict, until=until, note=answers[1])

    async def _cover_alike(self, cases: list[Case]) -> None:
        action: str | None = "decide"
        if all(case.covers for case in cases):
            options = {"uncover": "Uncover: let them open it again", "decide": "Cover these too"}
            action = await self.app.push_screen_wait(Choice("It covers tasks already", options))
        if action == "decide":
            self.send(cases, action, verdict="false_flag", cover=True)
        elif action:
            self.send(cases, action)

    async def _split(self, cases: list[Case]) -> None:
        if not (detail := self.on_screen):
            return
        case, options = detail.case, {}
        if case.joined_to:
            options["cases"] = f"This case, from case {case.joined_to[:SHORT_ID]}"
        elif case.joined:
            options["cases"] = f"The {counted(len(case.joined), 'case')} merged into it"
        if detail.task and detail.examples > 1 and not case.joined_to:
            options |= {"alike": "This task and its duplicates", "task": "Only this task"}
        if not options:
            raise InputError("This case has nothing to split off.")
        if what := await self.app.push_screen_wait(Choice("Split off", options)):
            task_ids = [detail.task.task_id] if detail.task and what != "cases" else []
            self.send([case], "split", task_ids, with_duplicates=what == "alike")

    async def _label(self, cases: list[Case]) -> None:
        detail = self.on_screen
        if detail and detail.task and (verdict := await self._class_for("This task alone is")):
            self.send([detail.case], "label", [detail.task.task_id], verdict=verdict)
            self.action_turn(1)

    async def _refer(self, cases: list[Case]) -> None:
        if not all(case.opinions for case in cases):
            if not (verdict := await self._class_for("Your own opinion, before a second one")):
                return
            self.send(cases, "decide", verdict=verdict, keep_open=True)
        self.send(cases, "refer")
        self.list.action_move(1)

    async def _advance(self, cases: list[Case]) -> None:
        first = list(STEPS).index(next_step(cases[0]))
        match step := await self.app.push_screen_wait(Choice("The loop", STEPS, first)):
            case "classify":
                if verdict := await self._class_for("Classify, and keep it open"):
                    self.send(cases, "decide", verdict=verdict, keep_open=True)
            case "remediate":
                remedy = await self.app.push_screen_wait(Choice("What was changed?", REMEDIES))
                if remedy and (answers := await self._fill("Describe the fix", {"": ""})):
                    self.send(cases, "remediate", remedy=remedy, note=answers[0])
            case "reproduce" | "regress":
                await self._replay(with_fix=step == "regress")
            case "monitor" | "close" | "reopen":
                self.send(cases, str(step))

    async def _investigate(self, cases: list[Case]) -> None:
        if case := await investigate(self, cases[0].case_id):
            self._accept([case])
            self._done.append([Target(case_id=case.case_id)])

    async def _replay(self, *, with_fix: bool) -> None:
        detail = self.on_screen
        if detail and (case := await replay(self, detail, self._typed, with_fix=with_fix)):
            self._accept([case])
            self._done.append([Target(case_id=case.case_id)])
