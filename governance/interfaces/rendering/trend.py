"""Rates over time, as one line of bars each."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from math import gcd

from rich.table import Table
from rich.text import Text

from governance.features.tasks.rates import RateRow
from governance.interfaces.rendering.output import moment, plain
from sidecar.rates import Estimate
from sidecar.text import one_line

TREND_RATES = ("refusal", "stop")
MAX_TREND_GROUPS = 12

_BARS = "▁▂▃▄▅▆▇█"
_MAX_BARS = 48
_FEW_TASKS = 10


def trend_table(rows: Sequence[RateRow], names: Sequence[str]) -> Table | None:
    """Takes rows that are grouped by time. None where there is too little time to draw."""
    series: dict[str, dict[datetime, RateRow]] = defaultdict(dict)
    for row in rows:
        label = ", ".join(value or "-" for name, value in row.group.items() if name != "time")
        series[label or "all"][datetime.fromisoformat(row.group["time"] or "")] = row
    seen = sorted({time for points in series.values() for time in points})
    if len(seen) < 3 or len(series) > MAX_TREND_GROUPS:
        return None
    offsets = [int((time - seen[0]).total_seconds()) for time in seen]
    step = reduce(gcd, offsets)
    width = (seen[-1] - seen[0]) / (offsets[-1] // step)
    count = min(offsets[-1] // step + 1, _MAX_BARS)
    times = [seen[-1] - width * back for back in reversed(range(count))]

    table = Table.grid(padding=(0, 1))
    table.add_column(overflow="ellipsis", no_wrap=True, max_width=30)
    table.add_column(no_wrap=True, min_width=count)
    for name in names:
        lines = {
            label: [points[time].rates[name] if time in points else None for time in times]
            for label, points in series.items()
        }
        drawn = [each for line in lines.values() for each in line if each and each.count]
        solid = [each for each in drawn if each.count >= _FEW_TASKS] or drawn
        top = max((each.rate or 0 for each in solid), default=0) or 1
        heading = name.capitalize().replace("_", " ")
        table.add_row(plain(heading, "bold"), plain(f"▁ 0% to █ {top:.0%}", "dim"))
        for label, line in lines.items():
            table.add_row(plain(one_line(label, 30)), Text().join(_bar(e, top) for e in line))
    table.add_row("", plain(f"{moment(times[0])} to {moment(times[-1] + width)}", "dim"))
    return table


def _bar(estimate: Estimate | None, top: float) -> Text:
    """Blank where nothing was counted, and dim where little was."""
    if estimate is None or estimate.rate is None:
        return Text(" ")
    height = round(min(estimate.rate / top, 1) * (len(_BARS) - 1))
    return Text(_BARS[height], "dim" if estimate.count < _FEW_TASKS else "cyan")
