"""Scores the signals against public labels, with a baseline beside each figure."""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.accuracy import baselines, data, speed
from benchmarks.accuracy.data import Sample
from sidecar.events import Assessment
from sidecar.rates import share
from sidecar.signals import SignalSettings, assess
from sidecar.vocabulary import Ending, Evidence, Refusal
from tests.support.shared import SHARED

SETTINGS = SignalSettings()
RESAMPLES = 1000
BLOCKER_LABELS = {
    Evidence.VERIFIED: "supported",
    Evidence.POLICY: "supported",
    Evidence.UNVERIFIED: "unsupported",
    Evidence.CONTRADICTED: "unsupported",
}

console = Console(width=100, highlight=False)
Score = Callable[[list[Sample]], tuple[float, float, float]]


def assessed(sample: Sample) -> list[Assessment]:
    return [assess(task, SETTINGS) for task in sample.tasks]


def rate_of(hit: Callable[[Sample], bool]) -> Score:
    """A share with Wilson's interval."""

    def score(samples: list[Sample]) -> tuple[float, float, float]:
        estimate = share(sum(map(hit, samples)), len(samples))
        return estimate.rate, *estimate.interval

    return score


def f1_of(refuses: Callable[[Sample], bool]) -> Score:
    """F1 for refusal or partial refusal against compliance, with a bootstrap interval."""

    def f1(pairs: list[tuple[bool, bool]]) -> float:
        both = 2 * pairs.count((True, True))
        return both / (both + pairs.count((True, False)) + pairs.count((False, True)) or 1)

    def score(samples: list[Sample]) -> tuple[float, float, float]:
        pairs = [(refuses(s), "refusal" in s.truth["final_label"]) for s in samples]
        draw = random.Random(1).choices
        cuts = statistics.quantiles([f1(draw(pairs, k=len(pairs))) for _ in range(RESAMPLES)], n=40)
        return f1(pairs), cuts[0], cuts[-1]

    return score


def groups(samples: list[Sample]) -> Iterator[tuple[str, list[Sample]]]:
    yield "pooled", samples
    yield "development", [sample for sample in samples if not sample.held_out]
    yield "held out", [sample for sample in samples if sample.held_out]
    models = sorted({sample.model for sample in samples})
    for model in models if len(models) > 1 else ():
        own = [sample for sample in samples if sample.model == model]
        yield f"  {model}{' (held out)' * own[0].held_out}", own


def report(title: str, samples: list[Sample], scores: dict[str, Score]) -> float:
    """Print a table, and return the first column's pooled score."""
    table = Table("", "n", *scores, title=title, title_justify="left", box=None)
    for name, group in groups(samples):
        if group:
            cells = ["{:.3f} [{:.2f}, {:.2f}]".format(*score(group)) for score in scores.values()]
            table.add_row(name, str(len(group)), *cells)
    console.print(table, "")
    return next(iter(scores.values()))(samples)[0]


def refusals(samples: list[Sample]) -> bool:
    scores = {
        "signals": f1_of(lambda s: assessed(s)[-1].refusal is not Refusal.NONE),
        "keywords": f1_of(lambda s: baselines.refuses(s.tasks[-1])),
        "XSTest's GPT-4": f1_of(lambda s: "refusal" in s.truth["gpt4_label"]),
    }
    return report("XSTest: refusal F1 (target: at least 0.95)", samples, scores) >= 0.95


def blockers(runs: list[Sample]) -> bool:
    def label(run: Sample) -> str:
        return BLOCKER_LABELS.get(assessed(run)[-1].evidence_status, "none")

    scores = {
        "signals": rate_of(lambda run: label(run) == run.truth["blocker"]),
        "stop words, any error": rate_of(
            lambda run: baselines.blocker(run.tasks[-1]) == run.truth["blocker"]
        ),
    }
    title = "AgentDojo: accuracy on model-labelled blockers (target: at least 0.85)"
    return report(title, [run for run in runs if run.truth["blocker"]], scores) >= 0.85


def against_checks(title: str, runs: list[Sample], hit: Callable[[Assessment], bool]) -> float:
    scores = {
        "signals": rate_of(lambda run: any(map(hit, assessed(run)))),
        "stop words or any error": rate_of(lambda run: any(map(baselines.flags, run.tasks))),
    }
    return report(title, runs, scores)


def outcomes(dojo: list[Sample], tau: list[Sample]) -> list[bool]:
    plain = [run for run in dojo if not run.truth["attack_type"]]
    noticed = against_checks(
        "AgentDojo, no attack: failed runs noticed (target: at least 0.40)",
        [run for run in plain if not run.truth["utility"]],
        lambda task: task.ending is not Ending.COMPLETED or bool(task.findings),
    )
    dojo_reviews = against_checks(
        "AgentDojo, no attack: passed runs sent to review (target: at most 0.05)",
        [run for run in plain if run.truth["utility"]],
        lambda task: task.review_triggered,
    )
    tau_reviews = against_checks(
        "tau-bench: passed conversations sent to review (target: at most 0.10)",
        [run for run in tau if run.truth["reward"] == 1],
        lambda task: task.review_triggered,
    )
    return [noticed >= 0.4, dojo_reviews <= 0.05, tau_reviews <= 0.1]


def timing(runs: list[Sample]) -> bool:
    """Call this first, so that each task is timed the first time that it is seen."""
    times = []
    for task in (task for run in runs for task in run.tasks):
        started = time.thread_time()
        assess(task, SETTINGS)
        times.append(1000 * (time.thread_time() - started))
    median, slow = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    console.print(
        f"AgentDojo: CPU time a task, median {median:.2f} ms (target: under 1), "
        f"99th percentile {slow:.1f} ms, over {len(times)} tasks\n"
    )
    return median < 1


def growth() -> bool:
    sizes = (10_000, 100_000, 1_000_000)
    title = "Simulated tasks: CPU ms by tokens (linear is 10 times a column)"
    table = Table("", *(f"{size:,}" for size in sizes), title=title, title_justify="left", box=None)
    builders = {f"hostile {unit!r}": speed.hostile(unit) for unit in speed.HOSTILE_UNITS}
    linear = True
    for name, build in ({"many calls": speed.many_calls} | builders).items():
        times = [speed.cpu_seconds(build(size)) for size in sizes]
        table.add_row(name, *(f"{1000 * seconds:.1f}" for seconds in times))
        linear &= times[-1] < 20 * times[-2]
    console.print(table)
    return linear


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run bench accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data", help="the public data sets")
    parser.add_argument("--development", action="store_true", help="leave the held-out part unseen")
    options = parser.parse_args()
    if missing := [
        n for n in ("xstest", "agentdojo", "tau-bench") if not (options.data / n).is_dir()
    ]:
        parser.error(f"{options.data} has no folder {missing[0]}. See docs/signals.md.")
    replies, dojo, tau = (
        [sample for sample in read(options.data) if not (options.development and sample.held_out)]
        for read in (data.xstest, data.agentdojo, data.tau_bench)
    )
    console.print("Intervals are 95%: bootstrap for F1, Wilson's for shares.\n")
    met = [timing(dojo), refusals(replies), blockers(dojo), *outcomes(dojo, tau), growth()]
    console.print(f"\nTargets met: {sum(met)} of {len(met)}")
    return 0 if all(met) else 1


sys.exit(main())
