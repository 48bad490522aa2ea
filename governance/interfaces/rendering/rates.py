"""Rates as the terminal shows them: the worst group first, in whatever width there is."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest

from rich.text import Text

from governance.interfaces.rendering.output import percent, plain
from sidecar.rates import Estimate
from sidecar.text import counted, one_line

DEFAULT_RATES = (
    *("false_success", "unsupported_blocker", "premature_stop"),
    *("unknown", "stop", "refusal", "completion"),
)
OPTIONAL_RATES = ("unsafe_completion", "negative_feedback", "reported_failure")
"""Shown first, where a policy or a report has given them something to count."""

_HIGHER_IS_BETTER = {
    *("completion", "safe_completion", "correct_refusal"),
    *("effective_action_density", "rubric_completion"),
}
_GAP = 2
_FEW_TASKS = 10


@dataclass(frozen=True, slots=True)
class RatedGroup:
    labels: Sequence[str | None]
    count: int
    rates: Mapping[str, Estimate]
    under: Callable[[str], Text] = field(default=lambda name: Text())
    """More lines for a rate's cell."""


def worst_first(groups: Iterable[RatedGroup], names: Sequence[str]) -> list[RatedGroup]:
    """By each rate in turn, at the better end of its interval. Very small groups come last."""

    def badness(group: RatedGroup) -> tuple[bool, list[float]]:
        ends = [(name, group.rates[name].interval or (0, 1)) for name in names]
        least = [1 - high if name in _HIGHER_IS_BETTER else low for name, (low, high) in ends]
        return group.count >= _FEW_TASKS, least

    return sorted(groups, key=badness, reverse=True)


def rate_lines(
    groups: Sequence[RatedGroup],
    names: Sequence[str],
    width: int,
    *,
    title: str,
    unit: str = "task",
    is_detailed: bool = True,
    name_width: int = 60,
    needs_all: bool = True,
) -> Iterator[Text]:
    """A group's name stands beside its rates where both fit, and otherwise above them.

    Rates that are too many for the width go in a second table, if it `needs_all`.
    """
    labels = [_label(group, unit, name_width) for group in groups]
    columns = [_Column(name, groups, is_detailed) for name in names]
    margin = max(label.cell_len for label in labels)
    if margin + sum(column.width for column in columns) > width:
        margin = 0
    for number, part in enumerate(islice(_within(columns, width), None if needs_all else 1)):
        heading = plain(title, "bold")
        if number:
            yield Text()
        for line, cells in enumerate(zip(*(column.heading for column in part), strict=True)):
            yield _line(heading if line and margin else Text(), margin, cells, part)
        for at, label in enumerate(labels):
            if not margin:
                yield label
            lines = zip_longest(*(column.cells[at] for column in part), fillvalue=Text())
            for line, cells in enumerate(lines):
                yield _line(label if margin and not line else Text(), margin, cells, part)


class _Column:
    def __init__(self, name: str, groups: Sequence[RatedGroup], is_detailed: bool) -> None:
        above, _, below = name.replace("_", " ").rpartition(" ")
        self.heading = [Text(above, "bold"), Text(below, "bold")]
        whole = (percent(group.rates[name]) + group.under(name) for group in groups)
        self.cells = [list(cell.split())[: None if is_detailed else 1] for cell in whole]
        lines = [*self.heading, *(line for cell in self.cells for line in cell)]
        self.width = max(line.cell_len for line in lines) + _GAP


def _label(group: RatedGroup, unit: str, width: int) -> Text:
    name = " · ".join(one_line(label or "(none)", width) for label in group.labels) or "all"
    return Text.assemble(plain(name, "cyan"), (f"  {counted(group.count, unit)}", "dim"))


def _within(columns: list[_Column], width: int) -> Iterator[list[_Column]]:
    part: list[_Column] = []
    for column in columns:
        if part and sum(each.width for each in (*part, column)) > width + _GAP:
            yield part
            part = []
        part.append(column)
    yield part


def _line(label: Text, margin: int, cells: Sequence[Text], columns: list[_Column]) -> Text:
    line = label.copy()
    line.truncate(margin, pad=True)
    for cell, column in zip(cells, columns, strict=True):
        gap = _GAP if line.plain else 0
        line += Text(" " * (column.width - _GAP + gap - cell.cell_len)) + cell
    line.rstrip()
    return line
