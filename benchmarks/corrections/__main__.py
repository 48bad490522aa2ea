"""How often the interval of a corrected rate holds the truth. Everything is simulated."""

import argparse
import sys

from benchmarks.corrections.simulation import SETTINGS, TOO_UNEVEN, simulate

TARGET = 0.925

parser = argparse.ArgumentParser(prog="./run bench corrections", description=__doc__)
parser.add_argument("--trials", type=int, default=4000, help="for each setting")
trials = parser.parse_args().trials

print("| Setting | Covered | Mean width | Bias | Covered, uncorrected |\n|---|---|---|---|---|")
outcomes = [simulate(setting, trials) for setting in SETTINGS]
for setting, each in zip(SETTINGS, outcomes, strict=True):
    print(
        f"| {setting.name} | {each.coverage:.1%} | {100 * each.width:.1f} |"
        f" {100 * each.bias:+.1f} | {each.measured_coverage:.0%} |"
    )
lowest = min(each.coverage for each in outcomes)
print(f"\nWidth and bias are in points. Lowest coverage: {lowest:.1%}. Target: {TARGET:.1%}.")
print(f"Beyond its reach. {TOO_UNEVEN.name}: {simulate(TOO_UNEVEN, trials).coverage:.1%}.")
sys.exit(lowest < TARGET)
