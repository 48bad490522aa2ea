"""Small questions, and the help."""

from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from rich.cells import cell_len
from rich.console import Group
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.dom import DOMNode
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from governance.interfaces.rendering.layout import grid
from governance.interfaces.rendering.output import plain
from sidecar.text import one_line

Value = TypeVar("Value")

_KEY_NAMES = {
    "question_mark": "?",
    "colon": ":",
    "slash": "/",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "escape": "esc",
    "left": "←",
    "right": "→",
    "up": "↑",
    "down": "↓",
}


def key_names(binding: Binding) -> str:
    return " ".join(_KEY_NAMES.get(key, key) for key in binding.key.split(","))


def bindings_of(kind: type[DOMNode], base: type[DOMNode]) -> list[Binding]:
    """Those that a class declares, and its bases down to `base`."""
    classes = (each for each in kind.__mro__ if issubclass(each, base))
    return [binding for each in classes for binding in vars(each).get("BINDINGS", [])]


def hints(keys: Mapping[str, str]) -> Text:
    parts = (Text.assemble((key, "bold cyan"), f" {word}") for key, word in keys.items())
    return Text("  ", no_wrap=True, overflow="ellipsis").join(parts)


def breadcrumb(crumbs: Sequence[str], width: int) -> Text:
    """The longest names give way, so that the last one always shows."""
    longest = 200
    while longest > 8 and sum(min(cell_len(each), longest) + 3 for each in crumbs) > width:
        longest -= 1
    names = [Text(one_line(each, 200)) for each in crumbs]
    for name in names:
        name.truncate(longest, overflow="ellipsis")
    names[-1].stylize("bold")
    return Text(" ", no_wrap=True) + Text(" › ", no_wrap=True).join(names)


class Dialog(ModalScreen[Value | None]):
    BINDINGS = [Binding("escape", "dismiss", "Cancel")]


class Choice(Dialog[Value], Generic[Value]):
    """A digit or Enter chooses."""

    BINDINGS = [Binding("j", "step(1)"), Binding("k", "step(-1)")]

    def __init__(self, question: str, options: Mapping[Value, str], first: int = 0) -> None:
        super().__init__()
        self._question, self._values = question, list(options)
        numbered = enumerate(options.values(), 1)
        labels = (Text.assemble((f"{n} ", "bold"), plain(label)) for n, label in numbered)
        self._list = OptionList(*labels, compact=True)
        self._list.highlighted = first

    def compose(self) -> ComposeResult:
        yield Vertical(Static(plain(self._question, "bold")), self._list, classes="dialog")

    def action_step(self, by: int) -> None:
        self._list.highlighted = ((self._list.highlighted or 0) + by) % len(self._values)

    def on_key(self, event: events.Key) -> None:
        if event.key.isdecimal() and 0 < int(event.key) <= len(self._values):
            event.stop()
            self.dismiss(self._values[int(event.key) - 1])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._values[event.option_index])


class Form(Dialog[list[str]]):
    """Enter submits from any field."""

    BINDINGS = [Binding("down", "app.focus_next"), Binding("up", "app.focus_previous")]

    def __init__(self, question: str, fields: Mapping[str, str]) -> None:
        super().__init__()
        self._question, self._fields = question, fields

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(plain(self._question, "bold"))
            for label, value in self._fields.items():
                with Horizontal(classes="field"):
                    if label:
                        yield Static(plain(label), classes="label")
                    yield Input(value, compact=True, max_length=2000)
            more = {"tab": "next field"} if len(self._fields) > 1 else {}
            yield Static(hints({"enter": "go on"} | more | {"esc": "cancel"}), classes="keys")

    def on_input_submitted(self) -> None:
        self.dismiss([field.value.strip() for field in self.query(Input)])


class Help(Dialog[None]):
    BINDINGS = [Binding("question_mark,q", "dismiss")]

    def __init__(self, sections: Mapping[str, Sequence[Binding]]) -> None:
        super().__init__()
        self._sections = sections

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog help") as box:
            box.border_subtitle = "↑↓ scroll, esc closes"
            for title, bindings in self._sections.items():
                keys = grid((f"{key_names(b):<12}", plain(b.description)) for b in bindings)
                keys.columns[0].style = "bold cyan"
                yield Static(Group(plain(title, "bold"), keys))
