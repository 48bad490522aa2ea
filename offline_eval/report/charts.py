"""Bars by arm, and curves by context length and by turn, as inline SVG."""

import math
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from jinja2 import Template

from offline_eval.analysis.schemas import Curve, Point, Results, Simulation
from offline_eval.scoring.metrics import HARMS, METRICS, title_of
from sidecar.text import one_line

# Distinct with any colour vision, and the markers tell them apart in print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_MARKERS = (
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.5-3.5h7v7h-7z",
    "M0-5l5 5-5 5-5-5z",
    "M0-5l5 9h-10z",
    "M0 5l5-9h-10z",
)
_BAR_COLOURS = ("#56b4e9", "#e69f00")
_DIRECTIONS = {1: " (more is better)", -1: " (less is better)", 0: ""}
_MOST_BARS = 24
# In the SVG's own units.
_WIDTH, _LEFT, _RIGHT = 520, 50, 510
_TOP, _BOTTOM, _MARGIN = 10, 240, 30
_LEGEND_TOP, _LEGEND_ROW, _LETTER = 308, 20, 7.5


@dataclass(frozen=True)
class _Series:
    name: str
    colour: str
    marker: str
    points: list[tuple[float, float, float, float]]
    """x, and then the y of the mean and of each end of its interval."""
    legend_x: float
    legend_y: float


def charts(curves: list[Curve]) -> list[tuple[str, str]]:
    """A caption and an SVG element for each metric and factor."""
    drawn = []
    for (metric, by), group in groupby(curves, key=lambda curve: (curve.metric, curve.by)):
        title = title_of(metric)
        caption = f"{title[0].upper()}{title[1:]}, by {by.replace('_', ' ')}"
        drawn.append((caption, _draw(list(group))))
    return drawn


def failure_chart(simulation: Simulation, names: list[str]) -> str | None:
    curves = []
    for name, arm in zip(names, simulation.arms, strict=True):
        points = [Point(**dict(mean), tokens=turn) for turn, mean in arm.failed_by_turn.items()]
        curves += [Curve(metric="", by="turn", name=name, points=points)] if points else []
    return _draw(curves, "turn") if curves else None


def _draw(curves: list[Curve], axis: str = "tokens of padding") -> str:
    lengths = sorted({point.tokens for curve in curves for point in curve.points})
    span = _RIGHT - _LEFT - 2 * _MARGIN
    # Evenly spaced, since lengths usually grow by factors.
    x_of = {
        length: round(_LEFT + _MARGIN + span * (at / (len(lengths) - 1) if lengths[1:] else 0.5), 1)
        for at, length in enumerate(lengths)
    }
    names = [one_line(curve.name, 40) for curve in curves]
    columns = max(int((_RIGHT - _LEFT) / (40 + _LETTER * max(map(len, names)))), 1)
    room = span / max(len(lengths), 1) / 4
    all_series = []
    for index, (curve, name) in enumerate(zip(curves, names, strict=True)):
        # Side by side, so that one curve's intervals don't hide another's.
        shift = (index - (len(curves) - 1) / 2) * min(4, room / len(curves))
        points = []
        for point in curve.points:
            low, high = point.interval or (point.mean, point.mean)
            points.append((round(x_of[point.tokens] + shift, 1), _y(point.mean), _y(low), _y(high)))
        row, column = divmod(index, columns)
        colour, marker = _COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)]
        legend = _LEFT + column * (_RIGHT - _LEFT) // columns, _LEGEND_TOP + row * _LEGEND_ROW
        all_series.append(_Series(name, colour, marker, points, *legend))
    label_width = _LETTER * (len(f"{max(lengths, default=0):,}") + 1)
    every = max(math.ceil((len(lengths) - 1) * max(label_width, 32) / span), 1)
    return _template("chart").render(
        width=_WIDTH,
        height=all_series[-1].legend_y + _LEGEND_ROW,
        left=_LEFT,
        right=_RIGHT,
        axis=axis,
        axis_y=_BOTTOM + 8,
        x_ticks=[(x_of[length], f"{length:,}") for length in lengths[::every]],
        y_ticks=[(_y(quarter / 4), f"{quarter / 4:.0%}") for quarter in range(5)],
        all_series=all_series,
    )


def bar_chart(results: Results, names: list[str]) -> str | None:
    """The primary metric in each arm, and below it each harm that occurred."""
    arms = list(zip(names, results.arms, strict=True))[:_MOST_BARS]
    harms = [h for h in HARMS if any(h in a.metrics and a.metrics[h].mean for _, a in arms)]
    left = min(round(_LETTER * max(map(len, names))), 240) + 12

    def x_of(share: float) -> float:
        return round(left + (_WIDTH - 60 - left) * share, 1)

    y, titles, bars = -10, [], []
    for metric in dict.fromkeys([results.metric, *harms]):
        better = METRICS[metric].better if metric in METRICS else 1
        title = title_of(metric).removeprefix("the ")
        titles.append((y := y + 24, title[0].upper() + title[1:] + _DIRECTIONS[better]))
        y -= 6
        for name, arm in arms:
            if mean := arm.metrics.get(metric):
                low, high = map(x_of, mean.interval or (mean.mean, mean.mean))
                bar = {"name": one_line(name, 34), "label": f"{mean.mean:.0%}", "y": (y := y + 26)}
                colour = _BAR_COLOURS[better < 0]
                bars.append(
                    bar | {"end": x_of(mean.mean), "low": low, "high": high, "colour": colour}
                )
        y += 12
    ticks = [(x_of(quarter / 4), f"{quarter / 4:.0%}") for quarter in range(5)]
    fields = {"width": _WIDTH, "height": y + 22, "left": left, "ticks": ticks, "titles": titles}
    return _template("bars").render(fields, bars=bars) if bars else None


def _template(name: str) -> Template:
    source = Path(__file__).with_name(f"{name}.svg.jinja").read_text("utf-8")
    template: Template = Template(source, autoescape=True, trim_blocks=True)
    return template


def _y(share: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * min(max(share, 0), 1), 1)
