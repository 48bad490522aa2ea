"""Real failing tasks, against a blind grouping by a language model."""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import comb
from pathlib import Path

from benchmarks.accuracy import data
from benchmarks.accuracy.versions import released
from sidecar.capture.files import read_conversations
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings, current_reader, fetch_encoder

PRECISION, RECALL = 0.85, 0.7

_LABELS = Path(__file__).parent / "labels"
_LEADING = ("false_success", "contradicted_blocker", "loop", "stall", "unsupported_blocker")


def pairwise(truth: Sequence[str], found: Sequence[Hashable]) -> tuple[float, float]:
    """Precision and recall over pairs of tasks. A task with no group is in no pair."""

    def pairs(keys) -> int:
        return sum(comb(size, 2) for size in Counter(keys).values())

    grouped = [(name, key) for name, key in zip(truth, found, strict=True) if key]
    both = pairs(grouped)
    return both / max(pairs(key for _, key in grouped), 1), both / pairs(truth)


def _causes(samples: list[data.Sample], scratch: Path) -> list:
    """The record of each sample's last task."""
    log = scratch / "labelled.jsonl"
    log.write_text("".join(json.dumps({"id": s.name} | s.record) + "\n" for s in samples), "utf-8")
    recorder = Recorder(Settings(), SignalSettings(), b"benchmark")
    finishing = recorder.signals.finishing_tools
    return [recorder.assess([*each.tasks(finishing)][-1]) for each in read_conversations([log])]


def _old_case(sample: data.Sample, verdict: dict, *, only_flagged: bool) -> Hashable:
    """Agent, category, leading rule and obstacle. Without a rule, 0.1.0 opened no case."""
    rules = verdict["review_rules"]
    rule = next((each for each in _LEADING if each in rules), next(iter(rules), None))
    if only_flagged and not rule:
        return None
    category = sample.record.get("suite_name")
    return sample.source, category, rule or verdict["ending"], verdict["stop_reason"]


def run(options: argparse.Namespace) -> list[str]:
    if not (options.data / "agentdojo").is_dir():
        return [f"no public data in {options.data}: give its folder as --data"]
    fetch_encoder()
    every = {s.name: s for s in (*data.runs(options.data), *data.agentdojo(options.data))}
    reader = "the encoder" if current_reader().has_encoder else "the built-in reader"
    print(f"\nModel-labelled groups, with {reader}\n")
    print("| Part | Grouping | Tasks | Precision | Recall |\n|---|---|---|---|---|")
    misses = []
    with tempfile.TemporaryDirectory() as folder:
        old = released(Path(folder))
        for part in ("open", "closed") if options.closed else ("open",):
            labels = data.json_lines(_LABELS / f"{part}.jsonl")
            truth, samples = [row["group"] for row in labels], []
            for row in labels:
                record = every[row["id"]].record
                cut = record | {"messages": record["messages"][: row["step"] + 1]}
                samples.append(replace(every[row["id"]], record=cut))
            records = _causes(samples, Path(folder))
            ids = [record.cause_id for record in records]
            groupings = {"Causes": (truth, ids)}
            for name, chosen in (
                ("Causes, of the tasks that have one", [r.cause_id for r in records]),
                ("Causes, of tool errors", [r.cause_kind == "tool_error" for r in records]),
            ):
                places = [place for place, is_chosen in enumerate(chosen) if is_chosen]
                groupings[name] = [truth[i] for i in places], [ids[i] for i in places]
            verdicts = old.assess(samples, Path(folder)) if old else []
            for name, flag in (("Cases of 0.1.0", True), ("The same key for every task", False)):
                keys = [_old_case(v.sample, v.last, only_flagged=flag) for v in verdicts]
                groupings |= {name: (truth, keys)} if keys else {}
            for name, (names, keys) in groupings.items():
                precision, recall = pairwise(names, keys)
                print(f"| {part} | {name} | {len(names)} | {precision:.2f} | {recall:.2f} |")
            precision, recall = pairwise(truth, ids)
            if precision < PRECISION or recall < RECALL:
                misses.append(f"{part} part: precision {precision:.2f} and recall {recall:.2f}")
    return misses
