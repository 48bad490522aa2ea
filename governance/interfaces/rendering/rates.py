"""Rates as the terminal shows them."""

from collections.abc import Callable, Sequence

from rich.table import Table
from rich.text import Text

from governance.features.tasks.rates import RateRow
from governance.interfaces.rendering.output import new_table, percent, plain
from sidecar.text import one_line

DEFAULT_RATES = ("completion", "refusal", "stop", "premature_stop", "unsupported_blocker")


def rate_table(
    rows: Sequence[RateRow],
    names: Sequence[str],
    unit: str = "task",
    under: Callable[[RateRow, str], Text] = lambda row, name: Text(),
) -> Table:
    """One row for each group, whose names stack in the first column."""
    groups = "\n".join(_heading(name, " ") for name in rows[0].group)
    table = new_table(groups, f"{unit.capitalize()}s", *(_heading(name, "\n") for name in names))
    for column in table.columns[1:]:
        column.justify, column.no_wrap = "right", True
    for row in rows:
        labels = [plain(value and one_line(value, 60)) for value in row.group.values()]
        first = Text("\n").join(labels or [plain("all")])
        table.add_row(
            first,
            f"{row.count:,}",
            *(percent(row.rates[name]) + under(row, name) for name in names),
        )
    return table


def _heading(name: str, separator: str) -> str:
    return name.capitalize().replace("_", separator)
