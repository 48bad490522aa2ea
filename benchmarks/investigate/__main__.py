"""./run bench investigate [--each 10] [--first-seed 0] [--no-rival]"""

import argparse
import os
import tempfile
from statistics import median

from benchmarks.investigate.regressions import KINDS, Regression
from benchmarks.investigate.scoring import OneAtATime, evidence_of, investigate
from governance.interfaces.workflows.investigation import Options
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings

_NO_LIMIT = 100_000


def row(name, pairs):
    cells = [name]
    for marks in filter(all, zip(*pairs, strict=True)):
        cells += [
            f"{sum(each.is_right for each in marks)} of {len(marks)}",
            str(sum(each.has_wrong_culprit for each in marks)),
            f"{median(each.calls for each in marks):,.0f}",
        ]
    print(f"| {' | '.join(cells)} |", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--each", type=int, default=10, help="regressions of each kind")
parser.add_argument("--first-seed", type=int, default=0)
parser.add_argument("--no-rival", action="store_true", help="leave out one change at a time")
arguments = parser.parse_args()

os.environ.setdefault("SIDECAR_READER_ENCODER", "off")  # The replies are plain, and many.
print("| Cause | Right | Wrong culprit | Median calls | The same three, one change at a time |")
with tempfile.TemporaryDirectory() as folder:
    recorder = Recorder(Settings(data_dir=folder), SignalSettings.load(), b"simulated")
    results = {kind: [] for kind in KINDS}
    for kind, pairs in results.items():
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.each):
            regression = Regression(kind, seed)
            given = regression, evidence_of(regression, recorder), recorder
            ours = investigate(*given, Options.budget)
            pairs.append(
                (ours, not arguments.no_rival and investigate(*given, _NO_LIMIT, OneAtATime))
            )
        row(kind, pairs)
row("With a culprit", [pair for kind in KINDS[:5] for pair in results[kind]])
row("All", [pair for pairs in results.values() for pair in pairs])
