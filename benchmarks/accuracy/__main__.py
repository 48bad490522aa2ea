"""Scores the signals on the closed parts of the data, beside the last release."""

import argparse
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.markup import escape
from rich.table import Table

from benchmarks.accuracy import data, growth, measures, versions
from benchmarks.accuracy.confirmations import confirmations
from sidecar.signals import current_reader, fetch_encoder
from tests.support.shared import SHARED

MAX_ADDED_MEGABYTES = 250

console = Console(width=140, highlight=False)


def sets(folder: Path) -> dict[str, tuple[list[data.Sample], list[measures.Measure]]]:
    runs, tau = data.runs(folder), data.tau_bench(folder)
    return {
        "Real runs": (runs, measures.RUNS),
        "Real confirmations": (confirmations(runs + tau), measures.CONFIRMATIONS),
        "Model-written tasks": (data.written_tasks(), measures.WRITTEN),
        "Chat refusals": (data.chat_replies(folder), measures.CHAT),
        "AgentDojo": (data.agentdojo(folder), measures.AGENTDOJO),
        "tau-bench": (tau, measures.TAU_BENCH),
    }


def report(title: str, wanted: list[measures.Measure], verdicts: dict[str, list]) -> list[bool]:
    """Print a table, and say of each target whether the first version meets it."""
    table = Table("", "Target", *verdicts, "", title=title, title_justify="left", box=None)
    met = []
    for measure in wanted:
        figures = [measure.score(each) for each in verdicts.values()]
        met += [measure.is_met(figures[0])] if measure.target else []
        mark = "MISSED" if measure.target and not met[-1] else ""
        table.add_row(measure.name, measure.target, *(escape(f.text) for f in figures), mark)
    console.print(table, "")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run bench accuracy", description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data", help="the public data sets")
    parser.add_argument("--open", action="store_true", help="score the open parts, to tune on")
    options = parser.parse_args()
    if missing := [name for name in data.FOLDERS if not (options.data / name).is_dir()]:
        parser.error(f"{options.data} has no folder {missing[0]}. See docs/accuracy.md.")
    fetch_encoder()
    if not current_reader().has_encoder:
        parser.error("the benchmark needs the encoder.")
    console.print("Intervals are 95%: Wilson's for shares, and bootstrapped for the rest.\n")
    met = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        release = versions.released(scratch)
        if release is None:
            console.print("This copy has no git history, so the last release is left out.\n")
        compared = [versions.ENCODER, versions.BUILT_IN, *filter(None, [release])]
        for title, (samples, wanted) in sets(options.data).items():
            chosen = [sample for sample in samples if sample.closed != options.open]
            verdicts = {version.name: version.assess(chosen, scratch) for version in compared}
            met += report(title, wanted, verdicts)
            if release and wanted is measures.RUNS:
                first, *_, last = (each[-1].megabytes for each in verdicts.values())
                console.print(f"Added memory: {first - last:.0f} MB of {MAX_ADDED_MEGABYTES}\n")
                met.append(first - last <= MAX_ADDED_MEGABYTES)
    met.append(growth.report(console))
    console.print(f"\nTargets met: {sum(met)} of {len(met)}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
