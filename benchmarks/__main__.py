"""Runs the benchmark named on the command line: any package here with a `__main__`."""

import runpy
import sys
from pathlib import Path

names = sorted(path.parent.name for path in Path(__file__).parent.glob("*/__main__.py"))
if len(sys.argv) < 2 or sys.argv[1] not in names:
    print(f"usage: ./run bench {{{','.join(names)}}} [OPTIONS]", file=sys.stderr)
    sys.exit(2)
runpy.run_module(f"benchmarks.{sys.argv.pop(1)}", run_name="__main__", alter_sys=True)
