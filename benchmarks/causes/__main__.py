"""./run bench causes [labelled] [planted] [speed] [alerts]"""

import argparse
import os
import sys
from pathlib import Path

# The matrices are small, and idle threads would count as CPU time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks.causes import alerts, labelled, planted, speed

PARTS = {"labelled": labelled.run, "planted": planted.run, "speed": speed.run, "alerts": alerts.run}


def main() -> int:
    shared = Path(os.environ.get("SIDECAR_TEST_SHARED", Path(__file__).parents[3] / "shared"))
    parser = argparse.ArgumentParser(prog="./run bench causes", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--runs", type=int, default=200, help="simulated weeks, for alerts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--data", type=Path, default=shared / "data", help="the public data")
    parser.add_argument("--closed", action="store_true", help="also score the closed part")
    options = parser.parse_args()
    if set(options.parts) - PARTS.keys() or options.runs < 1 or options.seed < 0:
        parser.error(f"choose from {', '.join(PARTS)}, with a positive number of runs")
    misses = [miss for part in options.parts or PARTS for miss in PARTS[part](options)]
    for miss in misses:
        print(f"NOT MET: {miss}")
    return 1 if misses else 0


sys.exit(main())
