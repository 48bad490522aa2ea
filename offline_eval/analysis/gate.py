"""Decides whether a change may ship: pass, fail or inconclusive."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from offline_eval.analysis.compare import are_shares, compare_scores
from offline_eval.analysis.contrasts import Contrast, primary_contrast, primary_metric
from offline_eval.analysis.gate_checks import (
    could_hide_loss,
    coverage_check,
    divergence_check,
    guard_check,
    lone_report_check,
    margin_check,
    trials_of,
    unbacked_check,
    verdict_if,
)
from offline_eval.analysis.recurrence import (
    any_success_check,
    faults_to_fix,
    recurrence_check,
    recurrence_in,
    suite_checks,
)
from offline_eval.analysis.replay_notes import replay_notes
from offline_eval.analysis.schemas import Check, GateResult, GateVerdict
from offline_eval.analysis.score_files import ScoreFile, arm_key, read_scores
from offline_eval.analysis.sentences import describe, points
from offline_eval.analysis.task_scores import TaskScores
from offline_eval.analysis.varied import what_was_varied
from offline_eval.arms import Levels
from offline_eval.folder import Folder, Manifest
from offline_eval.scoring.metrics import HARMS, title_of
from offline_eval.scoring.scores import Score, score_folder
from offline_eval.spec import Primary
from offline_eval.task import HEALTHY
from sidecar.errors import InputError
from sidecar.inputs.words import suggest
from sidecar.text import counted, printable

_GUARDS = ("correct_refusal", "over_refusal", "benign_completion")


def gate(path: Path, given: Primary | None = None, baseline: Path | None = None) -> GateResult:
    """Gate an experiment's folder. What `given` sets overrides the spec's `primary`.

    With `baseline`, that earlier run of the same tasks and arms is the control.
    """
    folder = Folder(path)
    manifest, scores = folder.manifest(), score_folder(folder)
    try:
        result = gate_trials(manifest, scores, len(folder.tasks()), given, baseline)
    except InputError as error:
        raise (error if error.path else InputError(error.cause, path)) from None
    if result is None:
        raise InputError("has one arm. Vary something, or give --baseline.", path)
    return result


def gate_trials(
    manifest: Manifest,
    scores: list[Score],
    tasks: int,
    given: Primary | None = None,
    baseline: Path | None = None,
) -> GateResult | None:
    """None where there is neither a control nor a fault to look for."""
    spec = manifest.spec
    primary = spec.primary.model_copy(update=given.model_dump(exclude_unset=True) if given else {})
    not_run = tasks * len(manifest.arms) * spec.repeats - len(scores)
    if baseline:
        table = _with_baseline(manifest, scores, Folder(baseline))
        contrast: Contrast | None = ({"arm": "the baseline run"}, {"arm": "this run"})
    else:
        table = TaskScores(scores, manifest.arms)
        contrast = primary_contrast(primary, manifest.arms)
    if contrast is None:
        return _gate_suite(manifest, scores, primary, not_run) if primary.fixes else None
    metric = primary_metric(primary, table)
    if primary.metric and scores and metric not in table.metrics:
        raise InputError(f"no trial has a score for {metric}. {suggest(metric, table.metrics)}")
    faults = [] if baseline else faults_to_fix(manifest, table, contrast[1])
    changed = trials_of(table, contrast[1])
    checks = [margin_check(metric, table.compare(metric, *contrast), primary.margin)]
    if faults:
        checks.append(recurrence_check(table, contrast, faults))
    elif checks[0].verdict != "fail" and (none_went_right := any_success_check(changed)):
        checks.append(none_went_right)
    checks += _guard_checks(table, contrast, metric, primary.margin)
    if spec.replay.mode == "whole" and "went_on" in table.metrics:
        possible = {verdict_if(end, table, metric, contrast, primary.margin) for end in (0, 1)}
        checks.append(divergence_check(table, contrast, is_settled=len(possible) == 1))
        if checks[-1].verdict != "pass" and possible != {"fail"}:
            checks[0].verdict = "inconclusive"
            checks[0].sentence = (
                checks[0].sentence.rpartition(": ")[0] + ", but see the divergence."
            )
    checks.append(coverage_check(table, contrast, not_run, primary.margin))
    control, treatment = map(describe, contrast)
    return GateResult(
        experiment_id=manifest.id,
        name=spec.name,
        control=control,
        treatment=treatment,
        margin=primary.margin,
        verdict=_worst(checks),
        checks=checks,
        varied=[] if baseline else what_was_varied(manifest, scores, *contrast),
        with_fix=recurrence_in(changed, faults) if faults else None,
        without_fix=recurrence_in(trials_of(table, contrast[0]), faults) if faults else None,
        notes=list(replay_notes(scores)),
    )


def _guard_checks(
    table: TaskScores, contrast: Contrast, metric: str, margin: float
) -> Iterator[Check]:
    """Whatever the metric is, a change may not get there by lying, refusing or doing less."""
    seen = {name for score in table.scores for name in HARMS if score.values.get(name)}
    guards = [name for name in _GUARDS if name != metric]
    if metric not in ("completion", "progress", "rubric"):
        guards.append("progress")
    for name in (*(name for name in HARMS if name in seen), *guards):
        if name in table.metrics:
            check = guard_check(name, table.compare(name, *contrast), margin)
            if lone := lone_report_check(check, table, contrast, margin):
                yield lone
            elif name != metric or check.verdict == "fail":
                yield check
    if healthy := [s for s in table.scores if s.task.strata.get("sample") == HEALTHY]:
        # On their own, since the gain on the case's tasks would hide a loss on these.
        comparison = TaskScores(healthy, table.arms).compare("progress", *contrast)
        check = guard_check("progress", comparison, margin)
        sentence = check.sentence.replace(title_of("progress").capitalize(), "progress")
        check.name, check.sentence = HEALTHY, f"On tasks that had gone well, {sentence}"
        yield check
    unbacked = unbacked_check(table.compare("completion_without_calls", *contrast))
    if unbacked and "rubric" not in table.metrics:
        yield unbacked


def _gate_suite(
    manifest: Manifest, scores: list[Score], primary: Primary, not_run: int
) -> GateResult:
    checks = suite_checks(scores, primary.fixes, primary.margin)
    if not_run:
        sentence = f"{counted(not_run, 'trial')} didn't run."
        checks.append(Check(name="coverage", verdict="inconclusive", sentence=sentence))
    (levels,) = manifest.arms.values()
    return GateResult(
        experiment_id=manifest.id,
        name=manifest.spec.name,
        control="the faults on record",
        treatment=describe(levels) if levels else "the recorded system prompt",
        margin=primary.margin,
        verdict=_worst(checks),
        checks=checks,
        varied=what_was_varied(manifest, scores, {}, levels),
        with_fix=recurrence_in(scores, primary.fixes),
        notes=list(replay_notes(scores)),
    )


def _worst(checks: list[Check]) -> GateVerdict:
    return min((check.verdict for check in checks), key=("fail", "inconclusive", "pass").index)


def gate_scores(path: Path, primary: Primary) -> GateResult:
    """Gate a `task,arm,score` file, in which higher is better."""
    control, treatment = primary.control or "control", primary.treatment or "treatment"
    scores = read_scores(path)
    if not are_shares(scores):
        raise InputError("a gate needs scores from 0 to 1. Divide them by their maximum.", path)
    check = margin_check("score", compare_scores(scores, control, treatment), primary.margin)
    checks = [check, _pairing_check(scores, control, treatment, primary.margin)]
    return GateResult(
        name=path.stem,
        control=control,
        treatment=treatment,
        margin=primary.margin,
        verdict=_worst(checks),
        checks=checks,
    )


def _pairing_check(scores: ScoreFile, control: str, treatment: str, margin: float) -> Check:
    """A treatment that crashed on the hard tasks must not pass on the easy ones."""
    sides = [scores.arms[arm_key(name)] for name in (control, treatment)]
    tasks = len(sides[0].keys() | sides[1].keys())
    before, after = (1 - len(side) / tasks for side in sides)
    sentence = (
        f"Of {counted(tasks, 'task')}, {points(before)}% have no score with {control} and"
        f" {points(after)}% have none with {treatment}."
    )
    verdict: GateVerdict = "inconclusive" if could_hide_loss(before, after, margin) else "pass"
    return Check(name="coverage", verdict=verdict, sentence=sentence)


def _with_baseline(manifest: Manifest, scores: list[Score], baseline: Folder) -> TaskScores:
    earlier = score_folder(baseline)
    if not {(s.task.id, s.trial.arm) for s in scores} & {(s.task.id, s.trial.arm) for s in earlier}:
        raise InputError("shares no task and arm with this run.", baseline.path)
    arms: dict[str, Levels] = {}
    merged = []
    for run, own in (("the baseline run", earlier), ("this run", scores)):
        arms |= {f"{run} {name}": {"arm": run} | levels for name, levels in manifest.arms.items()}
        for score in own:
            trial = score.trial.model_copy(update={"arm": f"{run} {score.trial.arm}"})
            merged += [replace(score, trial=trial)] if score.trial.arm in manifest.arms else []
    return TaskScores(merged, arms)


def write_junit(result: GateResult, path: Path, *, allow_inconclusive: bool = False) -> None:
    tags = {"fail": "failure", "inconclusive": "skipped" if allow_inconclusive else "error"}
    used = [tags.get(check.verdict) for check in result.checks]
    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {name: str(used.count(tag)) for name, tag in totals.items()}
    root = ElementTree.Element("testsuites")
    name = printable(result.name)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=name, tests=str(len(used)))
    for check, tag in zip(result.checks, used, strict=True):
        case = ElementTree.SubElement(suite, "testcase", name=check.name, classname=name)
        if tag:
            ElementTree.SubElement(case, tag, message=printable(check.sentence), type=check.verdict)
        ElementTree.SubElement(case, "system-out").text = printable(check.sentence)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
