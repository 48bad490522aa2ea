"""The speed benchmark still runs against the product. No time is judged here."""

import json
import subprocess
import sys

import pytest

from tests.support.shared import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads Linux's /proc")
def test_a_tiny_run_reports_each_part():
    parts = ["sdk", "otlp", "soak"]
    command = [sys.executable, "-m", "benchmarks", "speed", *parts, "--no-peers", "--json"]
    output = subprocess.check_output([*command, "--scale", "0.002"], cwd=ROOT, timeout=240)
    figures = [json.loads(line) for line in output.splitlines()]
    assert {each["work"].partition(",")[0].lower() for each in figures} == set(parts)
