"""./run bench drift [scenarios] [transcripts] [speed]"""

import argparse
import os
import sys
from pathlib import Path

# The matrices are small, and idle threads would count as CPU time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks.drift import simulated, speed, transcripts

PARTS = {"scenarios": simulated.run, "transcripts": transcripts.run, "speed": speed.run}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run bench drift", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--shared",
        type=Path,
        default=os.environ.get("SIDECAR_TEST_SHARED", Path(__file__).parents[3] / "shared"),
        help="the folder with drift/scenarios.py and data/agentdojo",
    )
    options = parser.parse_args()
    if set(options.parts) - PARTS.keys() or options.runs < 1 or options.seed < 0:
        parser.error(f"choose from {', '.join(PARTS)}, with a positive number of runs")
    misses = [miss for part in options.parts or PARTS for miss in PARTS[part](options)]
    for miss in misses:
        print(f"NOT MET: {miss}")
    return 1 if misses else 0


sys.exit(main())
