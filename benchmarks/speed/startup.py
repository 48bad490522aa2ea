"""Start-up beside the peers', the commands' beside bare imports, and an idle `up`."""

import resource
import subprocess
import sys
import time
from statistics import median

from benchmarks.speed import peers
from benchmarks.speed.figures import Figure
from benchmarks.speed.processes import SIDECAR, mock, sidecar
from tests.support.shared import ROOT

_OPEN_THE_STORE = (
    "import sys; sys.modules['pyarrow'] = None; import chdb;"
    " chdb.connect(sys.argv[1]).query('SELECT count() FROM sidecar.tasks')"
)
_COMMANDS = {
    "imports": [sys.executable, "-c", "import typer, rich.console, pydantic.main"],
    "--help": [SIDECAR, "--help"],
    "analyze": [SIDECAR, "analyze", min((ROOT / "examples" / "logs").iterdir())],
}


def measure(folder, options):
    yield from _commands(folder, max(1, round(15 * options.scale)))
    yield from _store_commands(folder, max(1, round(5 * options.scale)))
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


def _commands(folder, rounds):
    samples = {name: [] for name in _COMMANDS}
    for _ in range(rounds + 1):
        for name, command in _COMMANDS.items():
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, cwd=folder)
            samples[name].append((time.perf_counter() - started) * 1000)
    imports = median(samples["imports"][1:])
    for name, most in (("--help", 1.5), ("analyze", 3)):
        yield Figure(f"`{name}`", "ms", median(samples[name][1:]), "imports", imports, most)


def _store_commands(folder, rounds):
    """CPU time, beside that of a program which only opens the same store."""

    def cpu(*command):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
        return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 1000

    data = folder / "commands"
    cpu(SIDECAR, "import", ROOT / "examples" / "logs", "--data-dir", data)
    opening = (sys.executable, "-c", _OPEN_THE_STORE, data / "private" / "store")
    engine = median(cpu(*opening) for _ in range(rounds))
    for name in ("tasks", "status"):
        ours = median(cpu(SIDECAR, name, "--data-dir", data) for _ in range(rounds))
        yield Figure(f"`{name}` on the embedded store, CPU", "ms", ours, "the engine", engine)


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
