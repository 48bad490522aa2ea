"""The whole way: the example, `sidecar up`, a kill and the store."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

from tests.otlp.rig import BLOCKED, reading
from tests.otlp.spans import Run, blocked_messages, request
from tests.support.processes import running_up
from tests.support.shared import ROOT


def send(up, spans):
    headers = {"Content-Type": "application/x-protobuf"}
    urlopen(Request(f"{up.url}/v1/traces", request(spans), headers), timeout=60).close()


def kill_with_workers(process):
    """Where there is no /proc, the workers end by themselves."""
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    for pid in [*(int(pid) for each in lists for pid in each.read_text().split()), process.pid]:
        os.kill(pid, signal.SIGKILL)


def test_what_was_acknowledged_survives_a_kill_and_counts_once(data_dir):
    whole, (*early, last) = Run().calls(blocked_messages()), Run().calls(blocked_messages())
    with running_up(data_dir) as up:
        send(up, [*whole, *early])
        kill_with_workers(up.process)

    with running_up(data_dir) as up:
        up.tasks(1)
        send(up, [*whole, last])
        variables = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": up.url}
        subprocess.run([sys.executable, ROOT / "examples/otel_agent.py"], env=variables, check=True)
        (example,) = up.tasks(1, agent=["support"])
        assert [reading(task) for task in up.tasks(2, agent=["cafe"])] == [BLOCKED] * 2
    assert reading(example)[:5] == ("blocked", "verified", 2, 1, 1)
    assert example.category == "refunds"
