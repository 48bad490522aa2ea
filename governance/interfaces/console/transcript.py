"""A whole transcript. Only the steps on screen are ever laid out, so its length costs nothing."""

import json
from collections.abc import Awaitable, Callable, Iterator

from rich.cells import chop_cells
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

from governance.features.cases.evidence import ABSENCES, TaskTranscript, context_lengths
from governance.features.cases.schemas import words
from governance.interfaces.console.dialogs import Form, Help, bindings_of, breadcrumb, hints
from governance.interfaces.console.view import FAULTS, message_of
from governance.interfaces.console.widgets import strip_of
from governance.interfaces.rendering.evidence import role_name, tokens
from governance.interfaces.rendering.output import plain
from sidecar.text import one_line, printable
from sidecar.transcript import Role, Step

_FOLDED_LINES = {Role.SYSTEM: 3, Role.TOOL: 6, Role.USER: 16, Role.ASSISTANT: 30}
_COLOURS = {Role.SYSTEM: "", Role.TOOL: "", Role.USER: "blue", Role.ASSISTANT: "green"}

Place = tuple[int, int]
"""A step, and a line of it."""
Line = tuple[str, str]
"""Text, and its style."""


def wrapped(text: str, width: int) -> Iterator[str]:
    """Much quicker than Rich's wrapping, which matters for a result of megabytes."""
    for paragraph in printable(text).expandtabs(4).split("\n"):
        start = 0
        while start < len(paragraph) or not start:
            end = start + width
            if end < len(paragraph):
                end = paragraph.rfind(" ", start + width // 2, end) + 1 or end
            piece, start = paragraph[start:end], end
            yield from (piece,) if piece.isascii() else chop_cells(piece, width)


def _parts(step: Step) -> Iterator[Line]:
    if step.text:
        yield step.text, ""
    for call in step.tool_calls:
        yield f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}", "cyan"


class Reader(Widget, can_focus=True):
    COMPONENT_CLASSES = {"rows--cursor"}
    BINDINGS = [
        Binding("down,j", "move(1)", "Down"),
        Binding("up,k", "move(-1)", "Up"),
        Binding("pagedown,ctrl+d", "page(1)", "A page down"),
        Binding("pageup,ctrl+u", "page(-1)", "A page up"),
        Binding("right,J", "step(1)", "Next step"),
        Binding("left,K", "step(-1)", "Previous step"),
        Binding("home,g", "step(-100000000)", "First step"),
        Binding("end,G", "step(100000000)", "Last step"),
        Binding("enter,space", "fold", "Unfold or fold the step"),
        Binding("right_square_bracket", "flagged(1)", "Next flagged or failed step"),
        Binding("left_square_bracket", "flagged(-1)", "Previous flagged or failed step"),
        Binding("slash", "search", "Search"),
        Binding("n", "find", "Next match"),
    ]

    def __init__(self, found: TaskTranscript, sought: str = "") -> None:
        super().__init__()
        assert found.transcript
        self._steps, self._start = found.transcript.steps, found.transcript.start
        self._marks, self._failed = found.marks, set(found.failed_steps)
        self._lengths = context_lengths(self._steps)
        self._unfolded: set[int] = set()
        self._laid_out: dict[int, list[Line]] = {}
        self._sought, self._is_new = sought.lower(), True
        self.cursor: Place = (min(self._start, len(self._steps) - 1), 0)
        self._top = self.cursor

    def _lines(self, index: int) -> list[Line]:
        """The first is the step's heading, which is drawn apart."""
        if index not in self._laid_out:
            step, width = self._steps[index], max(self.size.width - 2, 20)
            most = None if index in self._unfolded else _FOLDED_LINES[step.role]
            lines: list[Line] = [("", "")]
            for text, style in _parts(step):
                shown = list(wrapped(text[: most and (most + 2) * width], width))
                style = "red" if index in self._failed else style
                is_cut = most is not None and len(shown) > most + 1
                lines += [(line, style) for line in (shown[:most] if is_cut else shown)]
                if is_cut:
                    lines.append(
                        (f"… {len(text):,} characters in all. Enter unfolds.", "dim italic")
                    )
            self._laid_out[index] = lines
        return self._laid_out[index]

    def _heading(self, index: int) -> Text:
        step = self._steps[index]
        name = " ".join(filter(None, (role_name(step.role), one_line(step.tool_name or "", 40))))
        facts = [
            f"{tokens(self._lengths[index])} tokens before",
            one_line(step.model or "", 40),
            "an earlier task" if index < self._start and step.role is not Role.SYSTEM else "",
            "compaction" if step.compaction else "",
            f"withheld by {one_line(step.withheld_by, 40)}" if step.withheld_by else "",
        ]
        marks = one_line(words(", ".join(self._marks.get(index, []))), 80)
        return Text.assemble(
            (f"{index} {name}", f"bold {_COLOURS[step.role]}"),
            (f" ◀ {marks}" if marks else "", "bold yellow"),
            (f"  {' · '.join(filter(None, facts))}", "dim"),
        )

    def _shifted(self, place: Place, by: int) -> Place:
        index, line = place[0], place[1] + by
        while line < 0 and index:
            index -= 1
            line += len(self._lines(index))
        while line >= len(self._lines(index)) and index + 1 < len(self._steps):
            line -= len(self._lines(index))
            index += 1
        return index, max(min(line, len(self._lines(index)) - 1), 0)

    def _go(self, place: Place, *, to_top: bool = False) -> None:
        self.cursor, rest = place, self.size.height - 1
        last = len(self._steps) - 1
        end = (last, len(self._lines(last)) - 1)
        top = self._shifted(place, -2) if to_top else self._top
        top = max(min(top, place), self._shifted(place, -rest))
        self._top = min(top, self._shifted(end, -rest))
        self.border_subtitle = f"step {place[0]:,} of {last:,}"
        self.refresh()

    def on_resize(self) -> None:
        self._laid_out.clear()
        self._top = (self._top[0], 0)
        self._go((self.cursor[0], 0))
        if self._is_new:
            self._is_new = False
            self._find()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._scroll(3)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._scroll(-3)

    def _scroll(self, by: int) -> None:
        self._top = self._shifted(self._top, by)
        self.action_move(by)

    def action_move(self, by: int) -> None:
        self._go(self._shifted(self.cursor, by))

    def action_page(self, by: int) -> None:
        self._scroll(by * (self.size.height - 1))

    def action_step(self, by: int) -> None:
        self._go((max(min(self.cursor[0] + by, len(self._steps) - 1), 0), 0), to_top=True)

    def action_fold(self) -> None:
        index = self.cursor[0]
        self._unfolded ^= {index}
        self._laid_out.pop(index, None)
        self._go(self.cursor if index in self._unfolded else (index, 0))

    def action_flagged(self, by: int) -> None:
        here = self.cursor[0]
        ahead = (n - here for n in {*self._marks, *self._failed} if (n - here) * by > 0)
        self.action_step(min(ahead, key=abs, default=0))

    def action_search(self) -> None:
        def search(answers: list[str] | None) -> None:
            if answers:
                self._sought = answers[0].lower()
                self.action_find()

        self.app.push_screen(Form("Search the transcript", {"": self._sought}), search)

    def action_find(self) -> None:
        if not self._find():
            self.notify("No match.", timeout=2)

    def _find(self) -> bool:
        count, (here, line) = len(self._steps), self.cursor
        for turn in range(count + 1 if self._sought else 0):
            index = (here + turn) % count
            if not any(self._sought in text.lower() for text, _ in _parts(self._steps[index])):
                continue
            if index not in self._unfolded:
                self._unfolded.add(index)
                self._laid_out.pop(index, None)
            lines = self._lines(index)
            for number in range(1 if turn else line + 1, len(lines)):
                # A match may run on into the next line.
                both = "".join(text for text, _ in lines[number : number + 2]).lower()
                if 0 <= both.find(self._sought) < len(lines[number][0]):
                    self._go((index, number), to_top=True)
                    return True
        return False

    def render_line(self, y: int) -> Strip:
        place = self._shifted(self._top, y)
        if y and place == self._shifted(self._top, y - 1):
            return Strip.blank(self.size.width, self.rich_style)
        line, style = self._lines(place[0])[place[1]]
        text = Text(f"  {line}", style) if place[1] else self._heading(place[0])
        if self._sought and place[1]:
            text.highlight_words([self._sought], "reverse", case_sensitive=False)
        base = self.get_component_rich_style("rows--cursor") if place == self.cursor else None
        return strip_of(self, text, self.size.width).apply_style(base or self.rich_style)


class TranscriptScreen(Screen[None]):
    BINDINGS = [
        Binding("escape,q", "dismiss", "Go back"),
        Binding("question_mark", "help", "Help"),
    ]

    def __init__(
        self, fetch: Callable[[], Awaitable[TaskTranscript]], crumbs: list[str], sought: str = ""
    ) -> None:
        super().__init__()
        self._fetch, self._crumbs, self._sought = fetch, crumbs, sought
        self.top_line = Static(id="tabs")
        self.notice = Static("Loading…", classes="notice")

    def on_resize(self, event: events.Resize) -> None:
        self.top_line.update(breadcrumb(self._crumbs, event.size.width))

    def compose(self) -> ComposeResult:
        yield self.top_line
        yield self.notice
        keys = {"←→": "steps", "⏎": "fold", "[ ]": "flagged", "/": "search", "esc": "back"}
        yield Static(hints(keys | {"?": "help"}), id="hints")

    def on_mount(self) -> None:
        self.run_worker(self._load())

    async def _load(self) -> None:
        try:
            found = await self._fetch()
        except FAULTS as error:
            self.notice.update(plain(message_of(error), "red"))
            return
        if not (found.transcript and found.transcript.steps):
            self.notice.update(plain(ABSENCES.get(found.content, "It has no steps."), "yellow"))
            return
        reader = Reader(found, self._sought)
        self.notice.display = False
        await self.mount(reader)
        reader.focus()

    def action_help(self) -> None:
        keys = bindings_of(Reader, Reader) + bindings_of(TranscriptScreen, TranscriptScreen)
        self.app.push_screen(Help({"Transcript": keys}))
