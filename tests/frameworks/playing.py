"""Runs a program from `agents/` once, with its calls on one sidecar and its spans on another."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.port import agent_port
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.settings import Settings
from tests.frameworks.script import SCENARIOS, answer_as_openai
from tests.otlp.rig import standing_tasks
from tests.support.upstream import running_upstream

AGENT = "library"
AGENTS = Path(__file__).with_name("agents")
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


@dataclass
class Played:
    """The task records by each way in, in the order in which they stopped."""

    proxy: list
    otlp: list


def play(program, folder, **variables):
    """`variables` are added to the program's environment."""
    command = _command(AGENTS / program)

    async def serve(upstream):
        relaying = ProxySettings(port=0, upstream=upstream.url)
        idle = ProxySettings(port=0)
        async with (
            agent_port(Settings(data_dir=folder / "proxy"), relaying) as proxy,
            agent_port(Settings(data_dir=folder / "otlp"), idle, OtlpSettings()) as receiver,
        ):
            environment = _environment(folder, proxy, receiver) | variables
            await asyncio.to_thread(_run, command, folder, environment)

    with running_upstream() as upstream:
        upstream.answer = answer_as_openai
        asyncio.run(serve(upstream))
    return Played(standing_tasks(folder / "proxy"), standing_tasks(folder / "otlp"))


def _command(program):
    if not (named := os.environ.get("SIDECAR_TEST_FRAMEWORKS")):
        pytest.skip("needs the frameworks' environment, which tests/frameworks/run makes")
    if program.suffix == ".py":
        return [Path(named, "bin", "python"), program]
    if not (shutil.which("node") and Path(named, "node", "node_modules").is_dir()):
        pytest.skip("needs Node.js and npm")
    return ["node", shutil.copy(program, Path(named, "node"))]


def _environment(folder, proxy, receiver):
    """Nothing is inherited, so a framework finds no real key and no user's settings."""
    return _NO_TELEMETRY | {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OPENAI_API_KEY": "test-key",
        "MODEL_URL": f"{proxy}/agents/{AGENT}",
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver,
        "OTEL_SERVICE_NAME": AGENT,
        "REQUESTS": json.dumps([each.request for each in SCENARIOS]),
        "LOCKED_HOLDS": json.dumps([each.hold for each in SCENARIOS if each.is_locked]),
    }


def _run(command, folder, environment):
    subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, timeout=170, check=True)
