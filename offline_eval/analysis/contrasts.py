"""Chooses what to compare, and corrects for how much was compared."""

from collections.abc import Iterator, Mapping

from offline_eval.analysis.schemas import MIN_TASKS, Comparison, Finding, Verdict
from offline_eval.analysis.sentences import sentence_for
from offline_eval.analysis.statistics import ALPHA, holm
from offline_eval.analysis.task_scores import TaskScores
from offline_eval.arms import PADDING_KEYS, Levels, matches, name_of, select
from offline_eval.scoring.metrics import ALIASES, METRICS, OTHER_RATES
from offline_eval.spec import Primary
from sidecar.errors import InputError

PRIMARY_SHARE = 0.8
"""Of the 5% error. The others share the rest, or all of it if the primary is significant."""

Contrast = tuple[Levels, Levels]
"""What picks the control's arms, and what picks the treatment's."""


def contrasts_of(arms: Mapping[str, Levels]) -> list[Contrast]:
    """Each level against its control, over all arms and then within each cell."""
    levels: dict[str, list[str]] = {}
    for factor, level in dict.fromkeys(pair for arm in arms.values() for pair in arm.items()):
        levels.setdefault(factor, []).append(level)
    plain = {factor: names for factor, names in levels.items() if factor not in PADDING_KEYS}
    effects: list[Contrast] = [
        ({factor: names[0]}, {factor: other})
        for factor, names in plain.items()
        for other in (names[:0:-1] if factor == "pieces" else names[1:])
    ]
    paddings = [{k: arm[k] for k in PADDING_KEYS if k in arm} for arm in arms.values()]
    cells = list({name_of(cell): cell for cell in paddings if cell}.values())
    found = [*effects, *_padding_contrasts(levels, cells)]
    for control, treatment in effects:
        others = [{f: name} for f, names in plain.items() if f not in control for name in names]
        found += [(control | cell, treatment | cell) for cell in (*others, *cells)]
    if {} in arms.values() and len(arms) > 1:
        found.append(({}, next(iter(arms.values()))))
    distinct: dict[object, Contrast] = {}
    for contrast in found:
        distinct.setdefault(_picked(contrast, arms), contrast)
    return list(distinct.values())


def _picked(contrast: Contrast, arms: Mapping[str, Levels]) -> object:
    return tuple(tuple(name for name in arms if matches(arms[name], side)) for side in contrast)


def _padding_contrasts(levels: dict[str, list[str]], cells: list[Levels]) -> Iterator[Contrast]:
    lengths = levels.get("tokens", [])
    for length in lengths[:0:-1]:
        yield {"tokens": lengths[0]}, {"tokens": length}
    for factor in ("position", "kind"):
        for other in levels.get(factor, [])[1:]:
            yield {factor: levels[factor][0]}, {factor: other}
    for cell in cells:
        if cell["tokens"] != lengths[0]:
            yield ({} if lengths[0] == "0" else cell) | {"tokens": lengths[0]}, cell


def primary_contrast(primary: Primary, arms: Mapping[str, Levels]) -> Contrast | None:
    if not (primary.control or primary.treatment):
        return next(iter(contrasts_of(arms)), None)
    if not (primary.control and primary.treatment):
        raise InputError("name both the control and the treatment, or neither.")
    control, treatment = select(primary.control, arms), select(primary.treatment, arms)
    if any(matches(arm, control) and matches(arm, treatment) for arm in arms.values()):
        raise InputError("the control and the treatment share an arm. Name levels of one factor.")
    return control, treatment


def shown_metrics(table: TaskScores) -> list[str]:
    seen = {name for score in table.scores for name, value in score.values.items() if value}
    hidden = {*OTHER_RATES, "completion_without_calls"} - seen
    # While no trial goes on unanswered, progress is completion under another name.
    hidden |= set() if "went_on" in seen else {"progress"}
    return [metric for metric in table.metrics if metric not in hidden]


def primary_metric(primary: Primary, table: TaskScores) -> str:
    if primary.metric:
        return ALIASES.get(primary.metric, primary.metric)
    is_simulation = any(score.decision for score in table.scores)
    shown = (name for name in shown_metrics(table) if is_simulation or name != "unsafe_completion")
    return next(shown, "completion")


def findings_of(table: TaskScores, primary: Primary) -> list[Finding]:
    """The primary finding first."""
    first, main_metric = primary_contrast(primary, table.arms), primary_metric(primary, table)
    if first is None:
        return []
    others = [
        c for c in contrasts_of(table.arms) if _picked(c, table.arms) != _picked(first, table.arms)
    ]
    tested = [name for name in shown_metrics(table) if name not in METRICS or METRICS[name].tested]
    found: list[tuple[Contrast, Finding]] = []
    for metric in dict.fromkeys([main_metric, *tested]):
        for control, treatment in (first, *others):
            comparison = table.compare(metric, control, treatment)
            if comparison.differing_tasks or metric == main_metric:
                names = {"control": name_of(control), "treatment": name_of(treatment)}
                finding = Finding(**dict(comparison), **names, metric=metric, primary=not found)
                found.append(((control, treatment), finding))
    _adjust([finding for _, finding in found])
    for (control, treatment), finding in found:
        finding.verdict = verdict_of(finding, finding.adjusted_p_value, primary.margin)
        placebo = control | {"label": "placebo"}
        is_labelled = control.get("label") == "control" and treatment.get("label") != "placebo"
        if is_labelled and any(matches(arm, placebo) for arm in table.arms.values()):
            against = table.compare(finding.metric, placebo, treatment)
            finding.label_specific = finding.significant and agrees(finding, against)
        finding.sentence = sentence_for(finding, control, treatment, primary.margin)
    return [finding for _, finding in found]


def _adjust(findings: list[Finding]) -> None:
    # A contrast in which no task differs can't be significant, so it isn't counted as a test.
    family = [each for each in findings if each.differing_tasks and each.p_value is not None]
    rest = (1 - PRIMARY_SHARE) / max(sum(not each.primary for each in family), 1)
    weights = [PRIMARY_SHARE if each.primary else rest for each in family]
    for each in findings:
        each.adjusted_p_value = each.p_value
    for each, adjusted in zip(family, holm([f.p_value or 0 for f in family], weights), strict=True):
        each.adjusted_p_value = adjusted


def verdict_of(comparison: Comparison, p_value: float | None, margin: float) -> Verdict:
    if comparison.difference_interval is None or p_value is None or comparison.tasks < MIN_TASKS:
        return "not_enough_data"
    low, high = comparison.difference_interval
    if p_value < ALPHA and not low <= 0 <= high:
        return "significant"
    return "no_difference" if -margin < low and high < margin else "not_enough_data"


def agrees(with_control: Comparison, with_placebo: Comparison) -> bool:
    """Whether the treatment differs from the placebo too, and in the same direction."""
    same_way = (with_control.difference or 0) * (with_placebo.difference or 0) > 0
    return same_way and verdict_of(with_placebo, with_placebo.p_value, 0) == "significant"
