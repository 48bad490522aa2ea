"""The processes under fire."""

import math
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.support.shared import ROOT

# Sets the limit and then becomes the command, whose children inherit it.
_LIMITED = (
    "import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, [int(sys.argv[1])] * 2);"
    " os.execv(sys.argv[2], sys.argv[2:])"
)


class Part:
    """A command that says "Ready", and can be killed and started again."""

    def __init__(self, folder, command, variables, file_size_limit=None):
        self.folder, self.process = folder, None
        self.outages = []
        """From each kill until the next "Ready"."""
        self._command = [str(each) for each in command]
        if file_size_limit:
            self._command[:0] = [sys.executable, "-c", _LIMITED, str(file_size_limit)]
        self.variables = os.environ | variables | {"SIDECAR_DATA_DIR": str(folder)}
        # Parts start often, and without cached bytecode each start compiles the source again.
        # Under a size limit, Python could leave a file of it cut short.
        self.variables["PYTHONDONTWRITEBYTECODE"] = "1" if file_size_limit else ""
        self._starts = 0
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def log(self):
        return self.folder / f"start-{self._starts}.log"

    def start(self, wait=False):
        self._starts += 1
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stderr=log, env=self.variables, cwd=ROOT)

    def is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(
                f"{self.folder.name} ended by itself: {self.log.read_text()[-2000:]}"
            )
        if "Ready" not in self.log.read_text():
            return False
        if self.outages and self.outages[-1][1] == math.inf:
            self.outages[-1][1] = time.monotonic()
        return True

    def kill(self):
        if self.process:
            self.outages.append([time.monotonic(), math.inf])
            self.process.kill()
            self.process.wait()

    def kill_child(self, module):
        """Kill the child that runs this module, and say whether there was one."""
        tasks = Path(f"/proc/{self.process.pid}/task")
        with suppress(OSError):
            for pid in (p for each in tasks.glob("*/children") for p in each.read_text().split()):
                if module.encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(int(pid), signal.SIGKILL)
                    return True
        return False

    def was_down(self, start, end):
        return any(start <= back and killed <= end for killed, back in self.outages)

    def tracebacks(self):
        return sum(log.read_text().count("Traceback") for log in self.folder.glob("start-*.log"))
