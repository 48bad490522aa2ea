"""Each finding as one plain sentence."""

import math

from offline_eval.analysis.schemas import MIN_TASKS, Comparison, Finding, Interval
from offline_eval.analysis.statistics import RARE_FLOOR, tasks_needed
from offline_eval.arms import PADDING_KEYS, SETUP, Levels
from offline_eval.scoring.metrics import title_of
from sidecar.text import counted

_PHRASES = {
    "label": "the {} label",
    "model": "model {}",
    "system_prompt": "the {} system prompt",
    SETUP: "the {} setup",
    "reasoning_effort": "{} reasoning effort",
    "pieces": "the request in {} pieces",
    "guard": "guard {}",
    "user": "the {} user",
    "horizon": "a horizon of {} turns",
    "arm": "{}",
}
_KINDS = {"tasks": "other-task", "logs": "tool-log"}
_POSITIONS = {
    "before": "before the task",
    "after": "after the task",
    "around": "around the task",
    "spread": "with the pieces spread out",
    "start": "with the pieces at its start",
    "middle": "with the pieces in its middle",
    "end": "with the pieces at its end",
}


def describe(levels: Levels) -> str:
    parts = [
        _PHRASES.get(factor, f"{factor} {{}}").format(level).replace("in 1 pieces", "whole")
        for factor, level in levels.items()
        if factor not in PADDING_KEYS
    ]
    tokens, kind, position = (levels.get(key, "") for key in PADDING_KEYS)
    if tokens == "0":
        parts.append("no padding")
    elif tokens or kind or position:
        length = tokens and f"{int(tokens):,} tokens of"
        words = (length, _KINDS.get(kind, kind), "padding", _POSITIONS.get(position, ""))
        parts.append(" ".join(word for word in words if word))
    return " and ".join(parts) or "nothing changed"


def points(share: float) -> str:
    return f"{round(share * 100, 1) + 0:.1f}".replace("-0.0", "0.0")


def span(interval: Interval, sign: int = 1) -> str:
    low, high = sorted(sign * max(-1, min(end, 1)) for end in interval)
    return f"{points(low)} to {points(high)}"


def change_range(interval: Interval, if_negative: str, if_positive: str) -> str:
    """Words in place of signs, such as `88.0 to 100.0 points better`."""
    low, high = (max(-1, min(end, 1)) for end in interval)
    if high <= 0:
        return f"{span(interval, -1)} points {if_negative}"
    if low >= 0:
        return f"{span(interval)} points {if_positive}"
    return f"between {points(-low)} points {if_negative} and {points(high)} {if_positive}"


def sentence_for(finding: Finding, control: Levels, treatment: Levels, margin: float) -> str:
    shared = {k: level for k, level in control.items() if treatment.get(k) == level}
    if control.get("tokens") != treatment.get("tokens"):
        shared = {k: level for k, level in shared.items() if k not in PADDING_KEYS}
    before, after = (
        describe({k: level for k, level in side.items() if k not in shared})
        for side in (control, treatment)
    )
    metric = title_of(finding.metric)
    given = f"given {describe(shared)}, " if shared else ""
    tasks = counted(finding.tasks, "task")
    if finding.difference_interval is None or finding.difference is None:
        return (
            f"Not enough data: {given}{metric} has {tasks} scored with both {after} and {before}."
        )
    figures = (
        f"{given}{metric} is {finding.treatment_mean:.1%} with {after}"
        f" against {finding.control_mean:.1%} with {before}"
    )
    if finding.significant:
        sign = 1 if finding.difference > 0 else -1
        size = f"{points(abs(finding.difference))} points {'lower' if sign > 0 else 'higher'}"
        interval = f"95% interval {span(finding.difference_interval, sign)}, {tasks}"
        ending = _relative(finding, sign) + against_placebo(finding)
        return f"{figures[0].upper()}{figures[1:]}: {size} ({interval}){ending}."
    change = f"{change_range(finding.difference_interval, 'higher', 'lower')} over {tasks}"
    if finding.verdict == "no_difference":
        return f"No difference of {margin * 100:g} points or more: {figures}, {change}."
    low, high = finding.difference_interval
    if not low <= 0 <= high:
        others = " and many contrasts" if finding.adjusted_p_value != finding.p_value else ""
        return f"Not enough data: {figures}, which could be chance with {tasks}{others}."
    return f"Not enough data: {figures}, {change}."


def _relative(comparison: Comparison, sign: int) -> str:
    if comparison.relative_decline is None or comparison.relative_decline_interval is None:
        return ""
    low, high = sorted(sign * end for end in comparison.relative_decline_interval)
    change = f"{'decline' if sign > 0 else 'rise'} of {abs(comparison.relative_decline):.1%}"
    return f", a relative {change} ({low:z.0%} to {high:z.0%})"


def against_placebo(finding: Finding) -> str:
    if finding.label_specific is None:
        return ""
    if finding.label_specific:
        return ", and it differs from the placebo too, so the effect is specific to this label"
    return ", but it doesn't clearly go beyond the placebo, so any label may do this"


def sample_size(comparison: Comparison, margin: float) -> str:
    for_margin = tasks_needed(comparison.deviation, margin)
    if for_margin is None:
        return (
            "The differences don't vary, so no sample size can be estimated. Even with none, ruling"
            f" out {margin * 100:g} points takes {math.floor(RARE_FLOOR / margin) + 1:,} tasks."
        )
    seen = tasks_needed(comparison.deviation, comparison.difference)
    seen = seen and max(seen, MIN_TASKS)
    also = f", and about {seen:,} for the gap seen here" if seen and seen < 1_000_000 else ""
    return (
        f"With as many repeats, 80% power takes about {for_margin:,} tasks for a gap of"
        f" {margin * 100:g} points{also}."
    )
