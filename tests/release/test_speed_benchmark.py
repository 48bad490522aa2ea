"""The speed benchmark still runs against the product. No time is judged here."""

import json
import subprocess
import sys
from importlib import import_module

import pytest

from benchmarks.speed.__main__ import PARTS
from tests.support.shared import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads Linux's /proc")
def test_every_part_loads_and_a_tiny_run_of_one_reports():
    assert all(callable(import_module(f"benchmarks.speed.{part}").measure) for part in PARTS)
    command = [sys.executable, "-m", "benchmarks", "speed", "sdk", "--no-peers", "--json"]
    output = subprocess.check_output([*command, "--scale", "0.002"], cwd=ROOT, timeout=240)
    figures = [json.loads(line) for line in output.splitlines()]
    assert "SDK, a tool call" in {each["work"] for each in figures}
