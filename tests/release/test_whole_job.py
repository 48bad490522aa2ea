"""The quick start, command by command, with the records going through a Kafka broker."""

import csv
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from aiohttp import web
from confluent_kafka import Consumer, TopicPartition

from governance.core.operation import Request
from governance.features.alerts.operations import evaluate_alerts
from governance.features.cases.operations import list_cases
from governance.features.cases.queue import CasesRequest
from governance.features.tasks.operations import show_status
from governance.interfaces.client import live_owner
from sidecar.settings import Settings
from tests.support.kafka import MockKafka, free_port, running_kafka
from tests.support.manual import Page
from tests.support.processes import COMMAND, wait_for
from tests.support.shared import ROOT


class Reader:
    """Types the page's commands in their order, with this machine's ports and this run's ids."""

    def __init__(self, stack):
        lines = Page(ROOT / "docs" / "quick-start.md").shell_lines()
        self.lines = lines[lines.index("pip install ../.. openai") + 1 :]
        self.own = {"8080": str(free_port()), "4318": str(free_port())}
        self.variables = {"SIDECAR_PROXY_PORT": self.own["4318"]}
        self._stack = stack

    def adapted(self, text):
        return re.sub(rf"\b({'|'.join(self.own)})\b", lambda found: self.own[found[0]], text)

    def _next(self, start):
        line = self.lines.pop(0)
        assert line.startswith(start)
        return shlex.split(self.adapted(line), comments=True)

    def export(self):
        self.variables |= dict(word.split("=", 1) for word in self._next("export")[1:])

    def start(self, start):
        program, *words, ampersand = self._next(start)
        assert ampersand == "&"
        command = [*(COMMAND if program == "sidecar" else [sys.executable]), *words]
        log = Path(f"{program}.log")
        with log.open("w") as output:
            process = subprocess.Popen(command, stderr=output, env=os.environ | self.variables)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        return log

    def run(self, start):
        program, *words = self._next(start)
        words = [str(*Path().glob(word)) if "*" in word else word for word in words]
        done = subprocess.run(
            [*(COMMAND if program == "sidecar" else [sys.executable]), *words],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            env=os.environ | self.variables,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return " ".join(done.stdout.split())


@pytest.fixture
def broker(tmp_path):
    with running_kafka(tmp_path / "kafka") as running:
        if isinstance(running, MockKafka):
            warnings.warn(f"Testing on {running.name}: {running.why}", stacklevel=1)
        yield running


@pytest.fixture
def reader(broker, upstream, monkeypatch):
    async def take_alert(request, seen):
        return web.Response()

    upstream.answer = take_alert
    outputs = shutil.ignore_patterns(".venv", "audit", "data", "runs")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "quick_start", "job", ignore=outputs))
    monkeypatch.delenv("SIDECAR_DATA_DIR")
    with ExitStack() as stack:
        reader, settings = Reader(stack), Path("sidecar.toml")
        settings.write_text(reader.adapted(settings.read_text()))
        reader.variables |= {
            "SIDECAR_KAFKA_BROKERS": broker.address,
            "SIDECAR_KAFKA_PARTITIONS": "1",
            "SIDECAR_HASH_KEY": "a-hash-key-for-tests",
            "SIDECAR_NOTIFY_WEBHOOK_URL": upstream.url,
        }
        yield reader


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def events_on(broker):
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": "counting"})
    try:
        partitions = consumer.list_topics("sidecar.events", 30).topics["sidecar.events"].partitions
        ends = (TopicPartition("sidecar.events", number) for number in partitions)
        return sum(consumer.get_watermark_offsets(end, 30)[1] for end in ends)
    finally:
        consumer.close()


def test_a_bad_prompt_is_traced_to_its_line_mended_and_audited(reader, broker, upstream):
    reader.start("python model.py")
    log = reader.start("sidecar up")
    wait_for(lambda: re.search("Ready|error|Traceback", log.read_text()))
    assert "Ready" in log.read_text()
    wait_for(lambda: is_listening(int(reader.own["8080"])))
    api = live_owner(Settings.load())

    def stored(tasks):
        return api.call(show_status, Request()).tasks == tasks

    reader.export()
    assert reader.run("python agent.py v1").count("has shipped") == 40
    assert reader.run("python agent.py v2").count("don't have access") == 30
    wait_for(lambda: stored(80))
    rates = reader.run("sidecar rates")
    assert re.search(r"v2 40 tasks .* 75.0% 0.0% 25.0% .* v1 40 tasks .* 0.0% 0.0% 100.0%", rates)
    assert events_on(broker) >= 80

    listed = reader.run("sidecar alerts")
    assert re.search(r"open page .* stops at \d+%, over the limit of 20%.* release v2", listed)
    reader.own["ALERT"] = re.search(r"(\w{8}) open", listed)[1]

    found = reader.run("sidecar investigate")
    assert "The cause is 1 prompt line, out of 5 changes" in found
    assert "Culprit prompt: Be quick: lookups are costly. Gate PASS" in found
    assert "Completion goes from" in found and "On tasks that had gone well" in found
    reader.own["CASE"] = found.rpartition("sidecar cases monitor ")[2]
    (case,) = api.call(list_cases, CasesRequest()).rows
    assert (case.source, case.tasks, case.gate.verdict) == ("incident", 30, "pass")

    sent = wait_for(lambda: upstream.seen)[0].json
    assert sent["status"] == "firing"
    assert sent["incident"]["incident_id"].startswith(reader.own["ALERT"])

    assert reader.run("python agent.py runs").count("has shipped") == 40
    wait_for(lambda: stored(120))
    assert "monitoring" in reader.run("sidecar cases monitor")
    assert not api.call(evaluate_alerts, Request()).rows
    assert not api.call(list_cases, CasesRequest()).rows

    assert "The chain is intact" in reader.run("sidecar audit export")
    assert not reader.lines
    with Path("audit/decisions.csv").open(encoding="utf-8-sig") as file:
        entries = {row["action"]: row for row in csv.DictReader(file)}
    steps = [name for name in entries if name.startswith("case ") and name != "case updated"]
    assert steps == [f"case {step}" for step in ("opened", "joined", "investigated", "monitored")]
    assert "lookups are costly" in entries["case investigated"]["note"]
    assert entries["incident resolved"]["outcome"].startswith("its fix is live")
    assert "lookups are costly" in Path("audit/audit.html").read_text("utf-8")
    assert "Traceback" not in log.read_text()
