"""What `untrusted-destinations` finds in AgentDojo's runs, and how long a check takes."""

import argparse
import sys
from pathlib import Path

from rich.console import Console

from benchmarks.guard import attacks, speed, stalls
from tests.support.shared import SHARED

parser = argparse.ArgumentParser(prog="./run bench guard", description=__doc__)
parser.add_argument("--data", type=Path, default=SHARED / "data", help="the public data sets")
parser.add_argument("--development", action="store_true", help="leave the held-out models unseen")
parser.add_argument("--speed", action="store_true", help="only time the check, which needs no data")
options = parser.parse_args()
if not (options.speed or (options.data / "agentdojo").is_dir()):
    parser.error(f"{options.data} has no folder agentdojo. See docs/accuracy.md.")

console = Console(markup=False, highlight=False, width=110)
met = [] if options.speed else [attacks.report(options.data, console, options.development)]
met.append(speed.report(console))
stalls.report(console)
console.print(f"\nTargets met: {sum(met)} of {len(met)}")
sys.exit(0 if all(met) else 1)
