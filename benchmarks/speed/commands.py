"""What a command costs, beside the libraries that it can't do without."""

import resource
import subprocess
import sys
import time
from statistics import median

from benchmarks.speed.figures import Figure
from benchmarks.speed.processes import SIDECAR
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
