"""Real transcripts, resampled as dated traffic: one model is quietly mixed into another.

It runs what `serve` runs: every rate, one budget for them all, related rates as one incident.
"""

from collections import Counter

import numpy as np

from governance.features.alerts.detection import detect_shifts
from governance.features.alerts.findings import reconcile
from governance.features.drift.agent_counts import AgentCounts, Group
from governance.features.drift.settings import DriftSettings
from governance.features.drift.timestamps import BUCKET, DAY, WEEK, moment, seconds
from sidecar.capture.files import read_tasks
from sidecar.errors import InputError
from sidecar.rates import RATES, bucket_names, bucket_of
from sidecar.settings import Settings
from sidecar.signals import SignalSettings, assess

USUAL, MIXED_IN = "gpt-4o-2024-05-13", "gemini-2.0-flash-001"
MIXED_SHARE = 0.25
TASKS_PER_BUCKET = 20
_EDGES = Settings().context_buckets


def run(options):
    files = [options.shared / "data/agentdojo" / f"{model}.jsonl.gz" for model in (USUAL, MIXED_IN)]
    if absent := [file for file in files if not file.exists()]:
        return [f"the transcripts weren't run: {absent[0]} is absent. Name it with --shared."]
    usual, mixed_in = map(_assessed, files)
    rng = np.random.default_rng(options.seed)
    print(
        f"\nAgentDojo: {len(usual)} tasks of {USUAL}, resampled at"
        f" {TASKS_PER_BUCKET * DAY // BUCKET:,} a day with simulated times."
    )
    quiet = [r for _ in range(options.runs) for r in _fortnight(usual, mixed_in, None, rng)[0]]
    pages = sum(record.facts.severity == "page" for record in quiet)
    print(f"{options.runs} unmixed weeks: {len(quiet)} false alarms, of which {pages} paged.")
    delays, page_delays, leads = [], [], Counter()
    for _ in range(max(options.runs // 4, 1)):
        onset = (WEEK + DAY) // BUCKET + int(rng.integers(DAY // BUCKET))
        records, tasks = _fortnight(usual, mixed_in, onset, rng)
        shifts = [
            s for r in records for s in r.facts.shifts if seconds(s.opened_at) > onset * BUCKET
        ]
        for found, names in ((delays, None), (page_delays, DriftSettings().page)):
            ends = [
                seconds(s.opened_at) // BUCKET for s in shifts if not names or s.metric in names
            ]
            found.append(tasks[onset : min(ends)].sum() if ends else np.inf)
        if first := min(shifts, key=lambda shift: shift.opened_at, default=None):
            leads[f"{first.metric} {first.direction}"] += 1
    print(f"With {MIXED_SHARE:.0%} of {MIXED_IN} under the same name, {len(delays)} runs:")
    for label, found in (("first incident", delays), ("first page", page_delays)):
        median = np.median(found)
        minutes = median / TASKS_PER_BUCKET * BUCKET / 60
        print(
            f"  {label}: in {np.isfinite(found).mean():.0%} of runs,"
            f" after a median of {median:,.0f} tasks ({minutes:,.0f} minutes)"
        )
    print("  first rate: " + ", ".join(f"{name} ({n})" for name, n in leads.most_common()))
    is_over = len(quiet) / options.runs > DriftSettings().false_alarms_per_week
    return [f"AgentDojo: {len(quiet)} false alarms in {options.runs} weeks"] if is_over else []


def _assessed(file):
    """Each task's category, and its column of the counts less the bucket."""
    signals, tasks = SignalSettings(), []
    for task in read_tasks([file], signals.finishing_tools):
        if isinstance(task, InputError):
            raise task
        found = assess(task.transcript, signals)
        context = bucket_of(found.context_tokens or found.context_tokens_estimate, _EDGES)
        hits, among = (
            sum(getattr(rate, side).holds(found) << bit for bit, rate in enumerate(RATES.values()))
            for side in ("hit", "among")
        )
        density = 100 * found.effective_actions // found.tool_calls if found.tool_calls else -1
        column = [bucket_names(_EDGES).index(context), hits, among, 0, 0, min(density, 100), -1, 1]
        tasks.append((task.origin.category, column))
    return tasks


def _fortnight(usual, mixed_in, onset, rng):
    """The incidents of the second week, and the tasks by bucket."""
    tasks = rng.poisson(TASKS_PER_BUCKET, 2 * WEEK // BUCKET)
    bucket = np.repeat(np.arange(len(tasks)), tasks)
    drawn = rng.integers(len(usual), size=len(bucket))
    if onset:
        swapped = (bucket >= onset) & (rng.random(len(bucket)) < MIXED_SHARE)
        drawn[swapped] = len(usual) + rng.integers(len(mixed_in), size=swapped.sum())
    categories, columns = zip(*usual, *mixed_in, strict=True)
    rows = np.vstack([bucket, np.array(columns).T[:, drawn]])
    groups = {
        Group(USUAL, name, ()): rows[:, np.array([c == name for c in categories])[drawn]]
        for name in sorted(set(categories), key=str)
    }
    agent = AgentCounts("agentdojo", groups, bucket_names(_EDGES), 0, 2 * WEEK, 0)
    settings = DriftSettings()
    return reconcile(
        [], detect_shifts([agent], [], settings, WEEK), settings, moment(2 * WEEK)
    ), tasks
