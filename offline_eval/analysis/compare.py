"""The paired statistics on anyone's scores."""

from statistics import fmean

from offline_eval.analysis.contrasts import agrees, verdict_of
from offline_eval.analysis.schemas import Comparison, Finding
from offline_eval.analysis.score_files import ScoreFile, arm_key
from offline_eval.analysis.sentences import against_placebo, sentence_for
from offline_eval.analysis.statistics import compare, tasks_needed
from sidecar.errors import InputError
from sidecar.inputs.words import suggest


class ScoreComparison(Finding):
    unpaired_tasks: int
    """Tasks that only one of the two arms has. They are left out."""
    rows_without_score: int
    tasks_needed: int | None
    """For 80% power at the difference seen."""
    placebo: Comparison | None = None
    """The placebo minus the treatment."""


def compare_scores(
    scores: ScoreFile,
    control: str,
    treatment: str,
    placebo: str | None = None,
    margin: float = 0.05,
) -> ScoreComparison:
    names = [arm_key(name) for name in (control, treatment, placebo) if name]
    if len(set(names)) < len(names):
        raise InputError("the control, the treatment and the placebo must be different arms")
    controls, treatments = _means(scores, control), _means(scores, treatment)
    main = _paired(controls, treatments)
    if not main.tasks:
        raise InputError(f"no task has a score under both {control} and {treatment}", scores.path)
    result = ScoreComparison(
        **dict(main),
        metric="score",
        control=control,
        treatment=treatment,
        primary=True,
        adjusted_p_value=main.p_value,
        verdict=verdict_of(main, main.p_value, margin),
        unpaired_tasks=len(controls.keys() ^ treatments.keys()),
        rows_without_score=scores.missing,
        tasks_needed=tasks_needed(main.deviation, main.difference),
    )
    if placebo:
        result.placebo = _paired(_means(scores, placebo), treatments)
        result.label_specific = result.significant and agrees(main, result.placebo)
    if are_shares(scores):
        result.sentence = sentence_for(result, {"arm": control}, {"arm": treatment}, margin)
    else:
        result.verdict = verdict_of(main, main.p_value, 0)
        result.sentence = _in_own_units(result)
    return result


def are_shares(scores: ScoreFile) -> bool:
    repeats = (values for arm in scores.arms.values() for values in arm.values())
    return all(min(values) >= 0 and max(values) <= 1 for values in repeats)


def _means(scores: ScoreFile, arm: str) -> dict[str, float]:
    name = arm_key(arm)
    if name not in scores.arms:
        raise InputError(f"has no arm {arm}. {suggest(name, list(scores.arms)[:20])}", scores.path)
    return {task: fmean(values) for task, values in scores.arms[name].items()}


def _paired(control: dict[str, float], treatment: dict[str, float]) -> Comparison:
    tasks = sorted(control.keys() & treatment.keys())
    return compare([control[task] for task in tasks], [treatment[task] for task in tasks])


def _in_own_units(result: ScoreComparison) -> str:
    figures = (
        f"score is {result.treatment_mean:.4g} with {result.treatment} against"
        f" {result.control_mean:.4g} with {result.control}"
    )
    if result.difference_interval:
        low, high = result.difference_interval
        figures += (
            f", a difference of {result.difference:.4g} (95% interval {low:.4g} to {high:.4g})"
        )
    if result.significant:
        return f"The {figures}{against_placebo(result)}."
    return f"Not enough data: the {figures}."
