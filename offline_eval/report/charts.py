"""Curves by context length and by turn, as inline SVG."""

import io
import warnings
from itertools import cycle, groupby

from offline_eval.analysis.schemas import Curve, Point, Simulation
from offline_eval.scoring.metrics import title_of
from sidecar.text import one_line

# Distinct with any colour vision, and the markers tell them apart in print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_MARKERS = "osD^v"
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "sidecar", "text.parse_math": False}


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
    import matplotlib
    from matplotlib.figure import Figure

    lengths = sorted({point.tokens for curve in curves for point in curve.points})
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser draws the text, so a glyph that our font lacks doesn't matter.
        warnings.simplefilter("ignore")
        figure = Figure(figsize=(5.2, 3.2))
        axes = figure.add_axes((0.11, 0.16, 0.86, 0.8))
        styles = zip(curves, cycle(_COLOURS), cycle(_MARKERS), strict=False)
        for index, (curve, colour, marker) in enumerate(styles):
            shift = (index - (len(curves) - 1) / 2) * min(0.025, 0.2 / len(curves))
            x = [lengths.index(point.tokens) + shift for point in curve.points]
            y = [100 * point.mean for point in curve.points]
            ends = [point.interval or (point.mean, point.mean) for point in curve.points]
            low, high = ([100 * end[side] for end in ends] for side in (0, 1))
            axes.vlines(x, low, high, colour, alpha=0.45)
            axes.plot(x, y, color=colour, marker=marker, ms=5, label=f" {one_line(curve.name, 40)}")
        ticks = range(0, len(lengths), 1 + len(lengths) // 13)
        axes.set_xticks(ticks, [f"{lengths[at]:,}" for at in ticks])
        axes.set_yticks(range(0, 101, 25), [f"{share}%" for share in range(0, 101, 25)])
        axes.set(ylim=(-3, 103), xlabel=axis)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e5e7eb")
        axes.legend(
            frameon=False,
            fontsize=9,
            ncols=4 if max(len(curve.name) for curve in curves) < 10 else 2,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.2),
        )
        image = io.StringIO()
        no_links = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(image, format="svg", bbox_inches="tight", metadata=no_links)
    text = image.getvalue()
    return text[text.index("<svg") :]
