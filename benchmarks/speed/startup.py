"""Start-up beside the peers', and an idle `up`."""

import subprocess
import time

from benchmarks.speed import peers
from benchmarks.speed.figures import Figure
from benchmarks.speed.processes import SIDECAR, mock, sidecar
from tests.support.shared import ROOT


def measure(folder, options):
    with mock(folder, "model") as model:
        ours = _seconds_to_start(folder / "ours", lambda own: sidecar(own, "up"))
        work = "Start-up of `up`, on an empty folder"
        if options.no_peers:
            yield Figure(work, "s", ours)
        else:
            litellm = _seconds_to_start(folder / "l", lambda own: peers.litellm(own, model.url))
            yield Figure(work, "s", ours, "LiteLLM", litellm, at_most=1 / 5)
            phoenix = _seconds_to_start(folder / "p", peers.phoenix)
            yield Figure(work, "s", ours, "Phoenix", phoenix, at_most=1 / 5)
    yield from _idle(folder, 120 * options.scale)


def _seconds_to_start(folder, start):
    """The quicker of two, since the first may fill caches."""
    samples = []
    for attempt in "12":
        (folder / attempt).mkdir(parents=True)
        with start(folder / attempt) as server:
            samples.append(server.start_seconds)
    return min(samples)


def _idle(folder, seconds):
    def disk():
        return sum(path.stat().st_size for path in (folder / "data").rglob("*") if path.is_file())

    logs = ROOT / "examples" / "logs"
    with sidecar(folder, "up") as server:
        command = [SIDECAR, "import", logs, "--data-dir", folder / "data"]
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
        time.sleep(seconds * 0.6)  # Until it has opened its cases and merged its parts.
        cpu, size = server.cpu_seconds(), disk()
        time.sleep(seconds)
        yield Figure(
            "Idle `up`, share of one core", "%", (server.cpu_seconds() - cpu) / seconds * 100
        )
        yield Figure(f"Idle `up`, growth on disk in {seconds:.0f} s", "B", disk() - size)
        yield Figure("Idle `up`, memory", "MB", server.megabytes())
