"""What the SDK costs the caller's thread, beside an OpenTelemetry span and Langfuse."""

import json
import os
import subprocess
import sys

from benchmarks.speed import peers
from benchmarks.speed.figures import Figure
from benchmarks.speed.processes import mock
from tests.support.shared import ROOT


def measure(folder, options):
    with mock(folder, "model") as sink:

        def timed(python, library):
            command = [python, "-m", "benchmarks.speed.callers", library, sink.url, options.scale]
            variables = {"PYTHONPATH": str(ROOT), "SIDECAR_DATA_DIR": str(folder / "data")}
            output = subprocess.check_output(
                [str(each) for each in command], cwd=folder, env=os.environ | variables
            )
            return json.loads(output)

        ours, langfuse = timed(sys.executable, "sidecar"), None
        if not options.no_peers:
            langfuse = timed(peers.programs("langfuse") / "python", "langfuse")["observe"]
    span = ours["small"].pop("span")
    for work, time in ours["small"].items():
        yield Figure(f"SDK, {work}", "µs", time, "OTel span", span, at_most=1)
    for work, time in ours["large"].items():
        yield Figure(f"SDK, {work}, 800 KB", "µs", time, "Langfuse", langfuse, at_most=1 / 20)
