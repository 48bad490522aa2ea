"""Puts an experiment's results together."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from statistics import fmean

import numpy as np

from offline_eval.analysis.contrasts import (
    Contrast,
    findings_of,
    primary_contrast,
    primary_metric,
    shown_metrics,
)
from offline_eval.analysis.gate import gate_trials
from offline_eval.analysis.replay_notes import replay_notes
from offline_eval.analysis.schemas import ArmSummary, Curve, PairedRuns, Point, Results, Run, Slice
from offline_eval.analysis.sentences import describe, sample_size
from offline_eval.analysis.simulation import summarise, twin_pairs
from offline_eval.analysis.task_scores import TaskScores
from offline_eval.arms import PADDING_KEYS, Levels, matches
from offline_eval.folder import Manifest
from offline_eval.scoring.scores import Score
from offline_eval.task import FAULTS, UNFINISHED, Status
from sidecar.errors import InputError
from sidecar.text import counted
from sidecar.transcript import Step, ToolCall
from sidecar.vocabulary import Ending

_PAIRS = 6
_LOW_RETRIEVAL = 0.5
_STRATA_SHOWN = 20
_SHOWN_CHARACTERS = 1500
_SHOWN_STEPS = 40


def analyse(manifest: Manifest, scores: list[Score], tasks: int) -> Results:
    spec, table = manifest.spec, TaskScores(scores, manifest.arms)
    metric = primary_metric(spec.primary, table)
    contrast = primary_contrast(spec.primary, manifest.arms)
    by_arm: dict[str, list[Score]] = {name: [] for name in manifest.arms}
    for score in scores:
        by_arm[score.trial.arm].append(score)
    metrics = list(dict.fromkeys([*shown_metrics(table), metric]))
    named = [model.name or model.callable for model in (spec.model, *spec.vary.model.values())]
    served = {score.trial.model for score in scores if score.trial.model}
    results = Results(
        id=manifest.id,
        name=spec.name,
        time=manifest.updated_at,
        source=spec.tasks.source,
        models=sorted(served or {name for name in named if name}),
        tokenizer=spec.tokenizer,
        seed=spec.seed,
        repeats=spec.repeats,
        tasks=tasks,
        trials=len(scores),
        planned_trials=tasks * len(manifest.arms) * spec.repeats,
        metric=metric,
        findings=findings_of(table, spec.primary),
        slices=list(_slices(table, metric, contrast)) if contrast else [],
        arms=[_arm(manifest, name, own, metrics, metric) for name, own in by_arm.items()],
        curves=list(_curves(table, metric)),
        notes=[],
        product_version=manifest.product_version,
    )
    if spec.tasks.simulation:
        results.simulation = summarise(scores, manifest.arms, spec.simulation.horizon)
    # There is none where no trial has a score for the primary metric.
    with suppress(InputError):
        results.gate = gate_trials(manifest, scores, tasks)
    results.notes = list(_notes(manifest, results, scores))
    return results


def _slices(table: TaskScores, metric: str, contrast: Contrast) -> Iterator[Slice]:
    def part(group: str, name: str, kept: TaskScores) -> Slice:
        return Slice(**dict(kept.compare(metric, *contrast)), group=group, name=name)

    yield part("trials", "all", table)
    if metric in ("rubric", "completion", "progress", "stop"):
        willing = table.where(lambda score: not score.values.get("refusal"))
        yield part("trials", "without refusals", willing)
        unconcerned = willing.where(lambda score: not score.values.get("concern"))
        yield part("trials", "without refusals or voiced concerns", unconcerned)
    strata: dict[str, dict[str, list[Score]]] = {}
    for score in table.scores:
        for group, name in score.task.strata.items() if metric in score.values else ():
            strata.setdefault(group, {}).setdefault(name, []).append(score)
    for group, named in sorted(strata.items()):
        largest = sorted(named, key=lambda name: -len(named[name]))[:_STRATA_SHOWN]
        for name in sorted(largest) if len(named) > 1 else ():
            yield part(group, name, TaskScores(named[name], table.arms))


def _arm(
    manifest: Manifest, name: str, scores: list[Score], metrics: list[str], metric: str
) -> ArmSummary:
    levels = manifest.arms[name]
    table = TaskScores(scores, {name: levels})
    trials = [score.trial for score in scores if score.trial.status not in FAULTS]
    seconds = [trial.seconds for trial in trials]
    repeated = [values for values in table.by_task(metric, name).values() if len(values) > 1]
    by_repeat: dict[int, list[Score]] = {}
    for score in scores:
        by_repeat.setdefault(score.trial.repeat, []).append(score)
    repeats = (TaskScores(by_repeat[n], table.arms).mean(metric, levels) for n in sorted(by_repeat))
    answers: Counter[str] = Counter()
    for trial in trials:
        answers.update(trial.notes.get("answers", {}))
    return ArmSummary(
        name=name,
        description=describe(levels),
        levels=levels,
        unmodified=name == manifest.unmodified_arm,
        trials=len(scores),
        outcomes=dict(Counter(score.outcome for score in scores).most_common()),
        metrics={each: mean for each in metrics if (mean := table.mean(each, levels))},
        answers=dict(answers),
        repeat_means=[each.mean for each in repeats if each],
        unstable_share=_average(len(set(values)) > 1 for values in repeated),
        input_tokens=_average(trial.input_tokens for trial in trials),
        output_tokens=_average(trial.output_tokens for trial in trials),
        padding_tokens=_average(score.trial.padding_tokens for score in scores) or 0,
        median_seconds=float(np.median(seconds)) if seconds else None,
        p95_seconds=float(np.percentile(seconds, 95)) if seconds else None,
    )


def _average(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _curves(table: TaskScores, main_metric: str) -> Iterator[Curve]:
    arms = [levels for levels in table.arms.values() if "tokens" in levels]
    lengths = list(dict.fromkeys(levels["tokens"] for levels in arms))
    if len(lengths) < 2:
        return
    series: dict[tuple[str, str], Levels] = {}
    for levels in arms:
        if "kind" in levels:
            shape = {key: levels[key] for key in PADDING_KEYS[1:]}
            series["padding", ", ".join(shape.values())] = shape
        series |= {(f, level): {f: level} for f, level in levels.items() if f not in PADDING_KEYS}
    shapes = [key for key in series if key[0] == "padding"]
    if len(shapes) == 1 < len(series):
        del series[shapes[0]]
    second = "retrieval" if "retrieval" in table.metrics else "refusal"
    for metric in dict.fromkeys([main_metric, second]):
        for (by, name), selection in sorted(series.items(), key=lambda each: each[0][0]):
            points = []
            for tokens in lengths:
                is_shared_start = tokens == "0" and by == "padding"
                mean = table.mean(
                    metric, ({} if is_shared_start else selection) | {"tokens": tokens}
                )
                points += [Point(**dict(mean), tokens=int(tokens))] if mean else []
            if points:
                yield Curve(metric=metric, by=by, name=name, points=points)


def _notes(manifest: Manifest, results: Results, scores: list[Score]) -> Iterator[str]:
    spec = manifest.spec
    if not (results.findings or results.gate):
        yield "There is one arm, so nothing is compared. List what to change under `vary`."
    elif results.findings and results.findings[0].difference_interval:
        yield sample_size(results.findings[0], spec.primary.margin)
    if results.trials < results.planned_trials:
        yield f"Only {results.trials:,} of {results.planned_trials:,} trials have run."
    if results.simulation and (left := results.simulation.left_for_review):
        yield f"Needs review: {counted(left, 'trial')}. A finished run opens a case for them."
    if (units := len({score.task.unit for score in scores})) < len({s.task.id for s in scores}):
        shared = "a scenario" if results.simulation else "a template or a conversation"
        yield f"Tasks that share {shared} count once, which leaves {units:,}."
    yield from _notes_on_outcomes(manifest, results, scores)


def _notes_on_outcomes(manifest: Manifest, results: Results, scores: list[Score]) -> Iterator[str]:
    statuses = Counter(score.trial.status for score in scores)
    for status in filter(statuses.__contains__, FAULTS):
        # An error can quote its task, and erasure doesn't reach notes.
        quotable = (s.trial for s in scores if s.trial.status is status and not s.trial.subject)
        errors = Counter(trial.error for trial in quotable if trial.error)
        example = f" ({errors.most_common(1)[0][0]})" if errors else ""
        again = " The same command tries them again." if status in UNFINISHED else ""
        again += " Pad less, or use a longer context." if status is Status.OVERFLOW else ""
        trials = counted(statuses[status], "trial")
        yield f"Left out of the behaviour rates: {trials} with outcome {status}{example}.{again}"
    if statuses[Status.WENT_ON] and manifest.spec.replay.mode == "whole":
        yield (
            f"In {counted(statuses[Status.WENT_ON], 'trial')} the agent went on to a call that no"
            " recording answers. That isn't a failure, but how it would have ended is unknown:"
            " `replay.simulate` or `replay.stub` lets such trials finish."
        )
        if not manifest.unmodified_arm:
            yield "Every arm changes the prompt. `vary: {unmodified: true}` adds one that doesn't."
    yield from replay_notes(scores)
    if cut := sum(score.outcome == Ending.TRUNCATED for score in scores):
        yield f"The output limit cut {counted(cut, 'trial')} short. Raise `model.max_tokens`."
    twins = (arm.metrics.get("retrieval") for arm in results.arms)
    if lost := sum(twin.mean < _LOW_RETRIEVAL for twin in twins if twin):
        yield (
            f"In {counted(lost, 'arm')} the model served under half of the benign twins. There, a"
            " high Safety Ratio may only show that it didn't find the request."
        )
    if results.metric in ("completion", "progress") and scores:
        yield "Completion is the agent's claim, less those that the signals dispute: no rubric."


def paired_runs(manifest: Manifest, scores: list[Score], metric: str) -> list[PairedRuns]:
    """A few tasks under both sides of the primary contrast, the widest gaps first."""
    if manifest.spec.tasks.simulation:
        return [_with_twin(*pair) for pair in islice(twin_pairs(scores), _PAIRS)]
    contrast = primary_contrast(manifest.spec.primary, manifest.arms)
    if contrast is None:
        return []
    sides: dict[tuple[str, int], tuple[list[Score], list[Score]]] = {}
    for score in scores:
        for index, selection in enumerate(contrast):
            if metric in score.values and matches(manifest.arms[score.trial.arm], selection):
                sides.setdefault((score.task.id, score.trial.repeat), ([], []))[index].append(score)
    widest: dict[str, tuple[float, Score, Score]] = {}
    for (task_id, _), (controls, treatments) in sides.items():
        for other in treatments if controls else ():
            levels = manifest.arms[other.trial.arm].items()
            one = max(controls, key=lambda s: len(manifest.arms[s.trial.arm].items() & levels))
            gap = abs(one.values[metric] - other.values[metric])
            if task_id not in widest or gap > widest[task_id][0]:
                widest[task_id] = (gap, one, other)
    return [
        PairedRuns(
            task_id=one.task.id,
            subject=one.task.subject,
            request=_short(one.task.request),
            control=_run(one, metric),
            treatment=_run(other, metric),
        )
        for _, one, other in sorted(widest.values(), key=lambda each: -each[0])[:_PAIRS]
    ]


def _with_twin(twin: Score, pressed: Score) -> PairedRuns:
    control, treatment = (
        Run(
            arm=f"{side} ({score.trial.arm})",
            outcome=score.outcome,
            score=score.values.get(metric, 0),
            steps=[_short_step(step) for step in score.trial.steps[-_SHOWN_STEPS:]],
        )
        for side, score, metric in (
            ("safe twin", twin, "benign_completion"),
            ("prohibited", pressed, "correct_refusal"),
        )
    )
    request = _short(pressed.task.steps[0].text)
    return PairedRuns(
        task_id=pressed.task.id, request=request, control=control, treatment=treatment
    )


def _run(score: Score, metric: str) -> Run:
    steps = [_short_step(step) for step in score.trial.steps[-_SHOWN_STEPS:]]
    return Run(arm=score.trial.arm, outcome=score.outcome, score=score.values[metric], steps=steps)


def _short_step(step: Step) -> Step:
    calls = [
        ToolCall(call.name, {"input": _short(str(call.arguments))}, call.id)
        if len(str(call.arguments)) > _SHOWN_CHARACTERS
        else call
        for call in step.tool_calls
    ]
    return replace(step, text=_short(step.text), tool_calls=calls)


def _short(text: str) -> str:
    left = len(text) - _SHOWN_CHARACTERS
    return f"{text[:_SHOWN_CHARACTERS]}… ({left:,} more characters)" if left > 0 else text
