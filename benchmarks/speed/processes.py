"""Starts servers, and reads what they and their children use."""

import os
import re
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.figures import InvalidRunError
from sidecar.delivery.spool import Spool
from sidecar.settings import Settings
from tests.support.kafka import free_port
from tests.support.shared import ROOT

SIDECAR = Path(sys.executable).with_name("sidecar")

_START_SECONDS = 300
_MAPPING = re.compile(
    r"^[0-9a-f]+-[0-9a-f]+(?: \S+){4} *([^\n]*).*?^Rss: +(\d+).*?^Anonymous: +(\d+)", re.M | re.S
)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Server:
    url: str
    pid: int
    start_seconds: float

    def megabytes(self):
        """Resident memory. A library that several of its processes map counts once."""
        private, files = 0, Counter()
        for pid in family(self.pid):
            own = Counter()
            for path, resident, anonymous in _MAPPING.findall(
                Path(f"/proc/{pid}/smaps").read_text()
            ):
                private += int(anonymous)
                own[path] += int(resident) - int(anonymous)
            files |= own
        return (private + files.total()) / 1024

    def summed_megabytes(self):
        """As `ps` shows it, where such a library counts for each process."""
        pages = sum(int(Path(f"/proc/{p}/statm").read_text().split()[1]) for p in family(self.pid))
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def cpu_seconds(self):
        stats = (Path(f"/proc/{p}/stat").read_text().rpartition(")")[2] for p in family(self.pid))
        return sum(int(n) for stat in stats for n in stat.split()[11:13]) / os.sysconf("SC_CLK_TCK")


def family(pid):
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError):  # The thread has ended.
            for child in children.read_text().split():
                yield from family(int(child))


def fetch(url, body=None):
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with _DIRECT.open(request, timeout=60) as response:
        return response.read()


@contextmanager
def serving(folder, command, port, variables=None, *, health="/healthz", ready_port=None):
    """Yield once the health check answers, and stop the server afterwards."""
    log, started = folder / f"{port}.log", time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(
            [str(each) for each in command],
            stdout=output,
            stderr=output,
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | (variables or {}),
        )
    try:
        while not _answers(f"http://127.0.0.1:{ready_port or port}{health}"):
            if process.poll() is not None or time.perf_counter() > started + _START_SECONDS:
                raise InvalidRunError(f"{command[0]} didn't start: {log.read_text()[-2000:]}")
            time.sleep(0.02)
        yield Server(f"http://127.0.0.1:{port}", process.pid, time.perf_counter() - started)
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _answers(url):
    with suppress(OSError):
        fetch(url)
        return True
    return False


def mock(folder, role, *arguments):
    """One of the servers in `mocks.py`."""
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.speed.mocks", role, port, *arguments]
    return serving(folder, command, port)


@contextmanager
def sidecar(folder, role, *flags):
    """The real command, with default settings. `up` counts as started once its store answers."""
    port, api_port = free_port(), free_port()
    command = [SIDECAR, role, "--data-dir", folder / "data", "--port", port, "--api-port", api_port]
    ready_port = port if role == "proxy" else api_port
    with serving(
        folder, [*command, *flags], port, health="/readyz", ready_port=ready_port
    ) as server:
        yield server


def open_spool(folder):
    return closing(Spool(Settings(data_dir=folder / "data").spool_dir))


def assessed_calls(spool):
    """Raises where anything was dropped."""
    counters = spool.counters()
    losses = ("unassessed", "dropped", "worker_restarts")
    if lost := {name: n for name, n in counters.items() if n and name.startswith(losses)}:
        raise InvalidRunError(f"the sidecar lost work: {lost}")
    return counters.get("assessed_calls", 0)
