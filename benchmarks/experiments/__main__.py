"""./run bench experiments [PART...]. Every model and every score here is simulated."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.experiments import calibration, planted, speed

PARTS = ("planted", "coverage", "null", "speed", "padding")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Any of {', '.join(PARTS)}.")
parser.add_argument("--experiments", type=int, default=1000, help="For each setting.")
parser.add_argument("--tokenizer", action="append", default=[], help="Also pad under this one.")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"unknown part: {unknown.pop()}")

with tempfile.TemporaryDirectory() as scratch:
    runs = {
        "planted": lambda: planted.measure(Path(scratch)),
        "coverage": lambda: calibration.coverage(4 * options.experiments),
        "null": lambda: calibration.false_claims(options.experiments),
        "speed": lambda: speed.trials_a_second(Path(scratch)),
        "padding": lambda: speed.padding_error(["estimate", *options.tokenizer]),
    }
    met = [runs[part]() for part in options.parts or PARTS]
print("\nEvery target is met." if all(met) else "\nA target is missed.")
sys.exit(not all(met))
