"""Causes as a table, and the top ones of a run of `analyze` or `import`."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from governance.features.causes.schemas import CauseRow, Causes
from governance.interfaces.rendering.layout import grid
from governance.interfaces.rendering.output import new_table, plain
from sidecar.causes import label_title
from sidecar.events import TaskRecord
from sidecar.text import counted, one_line

SHORT_ID = 8

_BARS = "▁▂▃▄▅▆▇█"
_TREND_STYLES = {"new": "bold red", "rising": "red", "falling": "green", "steady": "dim"}
_TITLE_LENGTH = 160
_COUNTED = 10_000


def headline(causes: Causes) -> Text:
    share = causes.failing_tasks / max(causes.tasks, 1)
    return Text(
        f"{causes.failing_tasks:,} of {counted(causes.tasks, 'task')} ({share:.1%}) didn't end"
        f" well, for {counted(causes.causes, 'cause')}.",
        "bold",
    )


def cause_table(causes: Causes) -> Table:
    """Two lines for each cause: what it is, and where it was seen."""
    is_dated = any(row.trend for row in causes.rows)
    table = new_table("id", "tasks", "share", "cause", *["trend"] * is_dated)
    for column in table.columns:
        column.no_wrap = column.header != "cause"
        column.justify = "right" if column.header in ("tasks", "share") else "left"
    for row in causes.rows:
        title = plain(one_line(row.title, _TITLE_LENGTH), "bold")
        trend = Text("\n").join([trend_bars(row, causes.period_tasks), trend_word(row)])
        table.add_row(
            plain(row.cause_id[:SHORT_ID], "cyan"),
            f"{row.tasks:,}",
            f"{row.share:.0%}" if row.share >= 0.01 else "<1%",
            Text("\n").join([title, plain(_where_seen(row, causes.rows), "dim")]),
            *[trend] * is_dated,
        )
    return table


def cause_facts(row: CauseRow) -> RenderableType:
    times = {"First seen": row.first_seen, "Last seen": row.last_seen}
    lists = {"Agents": row.agents, "Releases": row.releases, "Models": row.models}
    facts = {
        "Tasks": f"{row.tasks:,}, which is {row.rate:.1%} of all",
        **{name: f"{time:%Y-%m-%d %H:%M} UTC" for name, time in times.items() if time},
        **{name: one_line(", ".join(values), 200) for name, values in lists.items() if values},
        "Cause": row.cause_id,
    }
    return grid((name, plain(text)) for name, text in facts.items())


def trend_bars(row: CauseRow, period_tasks: list[int] | None = None) -> Text:
    """The cause's rate in each period, or without `period_tasks` its count. Blank for no tasks."""
    totals = period_tasks if period_tasks and row.counts else [1] * len(row.counts)
    rates = [n / total if total else None for n, total in zip(row.counts, totals, strict=True)]
    top = max(filter(None, rates), default=1)
    steps = len(_BARS) - 1
    bars = (
        " " if rate is None else _BARS[max(round(rate / top * steps), bool(rate))] for rate in rates
    )
    return Text("".join(bars), "cyan")


def trend_word(row: CauseRow) -> Text:
    return plain(row.trend or "undated", _TREND_STYLES.get(row.trend or "", "dim"))


def _where_seen(row: CauseRow, rows: list[CauseRow]) -> str:
    """Names that every row has tell nothing apart, and are left out."""
    facts = [f"since {_day(row.first_seen)}"] if row.first_seen else []
    if len(row.tools) > 1:
        facts.append(f"from {len(row.tools)} tools")
    for noun, field in (("", "agents"), ("", "models"), ("release ", "releases")):
        names = getattr(row, field)
        is_shared = len(rows) > 1 and all(getattr(each, field) == names[:1] for each in rows)
        if names and not is_shared:
            more = f" +{len(names) - 1}" * (len(names) > 1)
            facts.append(f"{noun}{one_line(names[0], 30)}{more}")
    return " · ".join([*facts, f"task {row.example_task_id[:SHORT_ID]}"])


def _day(time: datetime) -> str:
    if time.year != datetime.now(UTC).year:
        return f"{time:%Y-%m-%d}"
    return f"{time:%b} {time.day} {time:%H:%M}"


class CauseTally:
    """Counts causes in memory. When too many differ, the rarer half is dropped."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._titles: dict[str, str] = {}
        self._tasks = self._failing = 0

    def add(self, record: TaskRecord, title: str | None = None) -> None:
        self._tasks += 1
        if not record.cause_id:
            return
        self._failing += 1
        self._counts[record.cause_id] += 1
        title = title or label_title(record.cause_kind, record.cause_detail, record.cause_tool)
        self._titles.setdefault(record.cause_id, title)
        if len(self._counts) > _COUNTED:
            self._counts = Counter(dict(self._counts.most_common(_COUNTED // 2)))
            self._titles = {each: self._titles[each] for each in self._counts}

    def parts(self, shown: int) -> Iterator[RenderableType]:
        if not self._failing:
            return
        failing = f"{self._failing:,} of {counted(self._tasks, 'task')} didn't end well."
        yield from ("", Text.assemble(("Top causes", "bold"), f"  {failing}"))
        table = Table.grid(padding=(0, 2, 0, 0))
        for justify in ("right", "right"):
            table.add_column(justify=justify, no_wrap=True)
        table.add_column(overflow="fold")
        top = self._counts.most_common(shown)
        rows = [(count, plain(one_line(self._titles[each], _TITLE_LENGTH))) for each, count in top]
        if rest := self._failing - sum(count for count, _ in rows):
            rows.append((rest, Text("other causes", "dim")))
        for count, title in rows:
            table.add_row(f"{count:,}", Text(f"{count / self._failing:.0%}", "dim"), title)
        yield table
