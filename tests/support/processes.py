"""Runs the real `sidecar` command, in this process or in one of its own."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from typer.testing import CliRunner

from governance.features.tasks.operations import TasksRequest, list_tasks
from governance.interfaces.cli.app import run
from governance.interfaces.client import RemoteClient
from tests.support.store import open_stores

COMMAND = [sys.executable, "-m", "governance.cli"]


def wait_for(condition, seconds=60):
    """Return the condition's first true value."""
    asked_at = time.monotonic()
    deadline = asked_at + seconds
    while not (value := condition()):
        now = time.monotonic()
        assert now < deadline, "the condition never held"
        # A costly question is asked less often, or it would slow what it waits for.
        time.sleep(min(max(0.05, 4 * (now - asked_at)), 0.4))
        asked_at = time.monotonic()
    return value


def sidecar(*arguments, expect=0, **variables):
    """Run a command in this process, which saves a second of imports each time."""
    # The engine allows a process one store, and Python reads its own variables only at the start.
    if open_stores or any(name.startswith("PYTHON") for name in variables):
        return sidecar_process(*arguments, expect=expect, **variables)
    words = [str(each) for each in arguments]
    with (
        patch.dict(os.environ, variables),
        patch("sys.path", list(sys.path)),
        CliRunner().isolation() as (stdout, stderr, _),
    ):
        try:
            run(words)
        except SystemExit as ended:
            code = ended.code or 0
        sys.stdout.flush()
        sys.stderr.flush()
        output = stdout.getvalue().decode(), stderr.getvalue().decode()
    return _checked(subprocess.CompletedProcess(words, code, *output), expect)


def sidecar_process(*arguments, expect=0, **variables):
    """For a command that serves or handles signals, and for tests of what a command imports."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | variables,
    )
    return _checked(done, expect)


def _checked(done, expect):
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr
    return done


def json_lines(*arguments, **variables):
    output = sidecar(*arguments, "--json", **variables).stdout
    return [json.loads(line) for line in output.splitlines()]


@dataclass
class Running:
    process: subprocess.Popen
    data_dir: Path
    log: Path
    url: str
    api: RemoteClient

    def tasks(self, count, **filters):
        """Wait for at least so many matching tasks, and return all of them, oldest first."""

        def enough():
            rows = list(self.api.every_row(list_tasks, TasksRequest(limit=5000, **filters)))
            return len(rows) >= count and [rows[::-1]]

        return wait_for(enough)[0]


@contextmanager
def running_up(data_dir, *arguments, **variables):
    data_dir.parent.mkdir(parents=True, exist_ok=True)
    log = data_dir.parent / f"up-{time.monotonic_ns()}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*COMMAND, "up", "--port", "0", "--data-dir", str(data_dir), *arguments],
            stderr=output,
            env=os.environ | variables,
        )
    try:
        wait_for(lambda: "Ready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        url, api_url = (
            re.search(rf"{name} +(http://[\d.:]+)", log.read_text())[1]
            for name in ("Agents", "API")
        )
        token = (data_dir / "private" / "api.token").read_text()
        yield Running(process, data_dir, log, url, RemoteClient(api_url, token))
    finally:
        process.terminate()
        process.wait()
