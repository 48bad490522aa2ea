"""The simulated scenarios: a week of history, then a monitored week, the budget on one stream."""

import importlib.util
import sys
from dataclasses import replace

import numpy as np

from benchmarks.drift import rivals
from governance.features.drift.detector import watch
from governance.features.drift.scores import Sensitivity
from governance.features.drift.stream import Layout, Slice, Stream
from governance.features.drift.timestamps import BUCKET

BUDGET = 0.1
RIGHT_SLICE = 0.88
TARGET_DELAYS = {
    "rise_5_40": 100,
    "drop_80_10": 100,
    "drop_16_10": 1400,
    "rise_5_7.5": 3600,
    "ramp_5_10": 13_000,
    "one_context": 250,
    "masked": 380,
    "bursty_5_10": 1800,
}
ADWIN_TASKS = 2_500_000
"""For each scenario. ADWIN takes tasks one at a time, so it gets fewer runs."""


def run(options):
    path = options.shared / "drift" / "scenarios.py"
    if not path.exists():
        return [f"the scenarios weren't run: {path} is absent. Name its folder with --shared."]
    scenarios = _load(path)
    compared = {"Threshold": rivals.threshold, "z-test": rivals.z_test}
    if importlib.util.find_spec("river"):
        compared["ADWIN"] = rivals.adwin
    else:
        print("River is not installed, so ADWIN is left out: pip install river")
    print(f"\nSimulated: {options.runs} runs of each scenario, seed {options.seed}.")
    print("ADWIN's number of runs is in brackets. Alarms within an hour of each other count once.")
    _print_row("False alarms/week", "Ours", "Cold start", *compared)
    misses = [m for name in scenarios.QUIET for m in _quiet(scenarios, name, compared, options)]
    print()
    columns = ("Target", "Ours", "Found", "Slice", "Slice later", "Time error", "Oracle")
    _print_row("Median delay, tasks", *columns, *compared)
    misses += [m for name in scenarios.CHANGE for m in _change(scenarios, name, compared, options)]
    return misses


def _load(path):
    spec = importlib.util.spec_from_file_location("scenarios", path)
    module = sys.modules["scenarios"] = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(module)
    return module


def _print_row(name, *cells):
    print(f"{name:20}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def _runs(scenarios, name, options):
    layout = Layout([(a, b) for a in scenarios.CATEGORIES for b in scenarios.CONTEXTS])
    for number in range(options.runs):
        data = scenarios.generate(name, number, options.seed)
        grids = (each.reshape(len(each), -1).astype(np.float32) for each in (data.tasks, data.hits))
        yield number, data, Stream(layout, 0, BUCKET, *grids)


def _rival_alarms(compared, number, data, start):
    tasks, hits = data.tasks.sum(axis=(1, 2)), data.hits.sum(axis=(1, 2))
    return {
        label: rival(tasks, hits, start)
        for label, rival in compared.items()
        if rival is not rivals.adwin or number * tasks.sum() < ADWIN_TASKS
    }


def _with_runs(label, text, results):
    return f"{text} [{len(results)}]" if label == "ADWIN" else text


def _quiet(scenarios, name, compared, options):
    start, monitored, cold = scenarios.HISTORY, 0, 0
    theirs = {label: [] for label in compared}
    for number, data, stream in _runs(scenarios, name, options):
        opened = [change.opened_at > start * BUCKET for change in watch(stream, Sensitivity())]
        monitored, cold = monitored + opened.count(True), cold + opened.count(False)
        for label, alarms in _rival_alarms(compared, number, data, start).items():
            theirs[label].append((np.diff(alarms, prepend=0) > rivals.HOUR).sum())
    # The first week has six watched days.
    rates = monitored / options.runs, cold / options.runs * 7 / 6
    others = (_with_runs(label, f"{np.mean(n):.2g}", n) for label, n in theirs.items())
    _print_row(name, *(f"{rate:.3f}" for rate in rates), *others)
    return [f"{name}: {rate:.3f} false alarms a week" for rate in rates if rate > BUDGET]


def _change(scenarios, name, compared, options):
    spec, start = scenarios.CHANGE[name], scenarios.HISTORY
    truth = Slice(None, () if spec.contexts == scenarios.CONTEXTS else spec.contexts)
    ours, oracle, rng = [], [], np.random.default_rng(options.seed)
    theirs = {label: [] for label in compared}
    for number, data, stream in _runs(scenarios, name, options):
        onset = scenarios.change_minute(name, number, options.seed) // scenarios.BUCKET_MINUTES
        affected = stream.tasks[onset:, stream.layout.members_of(truth)].sum(axis=1).cumsum()
        sign = 1 if (data.rate[-1] - data.rate[0]).sum() > 0 else -1
        ours.append(_judge(stream, onset, sign, truth, affected))
        oracle.append((*rivals.oracle_statistics(data, start, rng), onset, affected))
        for label, alarms in _rival_alarms(compared, number, data, start).items():
            theirs[label].append(_delay(alarms, onset, affected))
    delays, at_alert, later, errors = np.array(ours).T
    found, delay = np.isfinite(delays).mean(), np.median(delays)
    shares = (f"{share:.1%}" for share in (found, at_alert.mean(), later.mean()))
    _print_row(
        name,
        f"{TARGET_DELAYS.get(name, 0):,}",
        _median(delays),
        *shares,
        f"{np.median(errors):,.0f} min",
        # With bursts the tasks aren't independent, so it isn't told the truth.
        "n/a" if spec.bursts_per_day else _median(_oracle_delays(oracle, start)),
        *(_with_runs(label, _median(each), each) for label, each in theirs.items()),
    )
    faults = {
        f"median delay {delay:,.0f}": delay > TARGET_DELAYS.get(name, np.inf),
        f"found in {found:.1%} of runs": found < 1,
        f"right slice in {at_alert.mean():.1%} of runs": at_alert.mean() < RIGHT_SLICE,
    }
    return [f"{name}: {fault}" for fault, holds in faults.items() if holds]


def _judge(stream, onset, sign, truth, affected):
    """The delay, whether the slice was right at the alert and later, and the onset's error."""
    changes = watch(stream, Sensitivity())
    found = [c for c in changes if c.opened_at > onset * BUCKET and c.direction == sign]
    if not found:
        return np.inf, False, False, np.inf
    end = found[0].opened_at // BUCKET
    so_far = replace(stream, tasks=stream.tasks[:end], hits=stream.hits[:end])
    alert = watch(so_far, Sensitivity())[-1]
    error = abs(alert.changed_at - onset * BUCKET) / 60
    return affected[end - 1 - onset], alert.slice == truth, found[0].slice == truth, error


def _delay(alarms, onset, affected):
    later = alarms[alarms >= onset]
    return affected[later[0] - onset] if len(later) else np.inf


def _oracle_delays(results, start):
    limit = np.quantile([peak for _, peak, _, _ in results], np.exp(-BUDGET))
    return [
        _delay(start + np.flatnonzero(path > limit), onset, affected)
        for path, _, onset, affected in results
    ]


def _median(delays):
    median = np.median(delays)
    return f"{median:,.0f}" if np.isfinite(median) else "missed"
