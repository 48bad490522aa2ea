"""Sends small inputs that are costly to read by every way in, under a cap on each process's memory.

Meanwhile another agent makes small calls. Its longest wait is shown.
"""

import argparse
import gzip
import http.client
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from aiohttp import web

from benchmarks.faults.fleet import Part
from benchmarks.sizes import inputs
from sidecar.capture.sdk.observations import PATH
from sidecar.delivery.spool import Spool
from tests.support.kafka import free_port
from tests.support.processes import COMMAND, wait_for
from tests.support.upstream import running_upstream

CAP_BYTES, CAP_SECONDS = 1 << 30, 10
_PATIENCE_SECONDS = 40
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_CHECK_RECORD = """
import sys
from governance.ingestion.ingest import Delivery, ingest
class Store:
    rows = insert_raw = lambda *_, **__: []
    insert_rows = lambda _, table, rows: print(*(row["reason"] for row in rows))
ingest(Store(), [Delivery(sys.argv[1], open(sys.argv[2], "rb").read(), "")])
"""


def _cap(pid):
    resource.prlimit(pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))


def _peak_bytes(process):
    found = re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())
    return int(found[1]) << 10 if found else 0


class Proxy:
    """One under `--enforce`, so that the relay's process reads each call and then the worker."""

    def __init__(self, stack, folder):
        self._port, self._answer = free_port(), None
        self._upstream = stack.enter_context(running_upstream())
        self._upstream.answer = self._reply
        flags = ["--port", self._port, "--upstream", self._upstream.url]
        flags += ["--policy", "careful-shell", "--enforce"]
        self._part = Part(folder, [*COMMAND, "proxy", *flags], {})
        stack.callback(self._part.kill)
        self._part.start()
        _cap(self._part.process.pid)
        wait_for(self._part.is_ready)
        self._spool = stack.enter_context(closing(Spool(folder / "spool")))

    async def _reply(self, request, seen):
        self._upstream.seen.clear()
        if self._answer and "x-costly" in request.headers:
            content_type, body = self._answer
            headers = {"Content-Encoding": "gzip"}
            return web.Response(body=body, content_type=content_type, headers=headers)
        return web.Response(body=inputs.reply(inputs.tool_calls(1)), content_type=_JSON)

    def _post(self, path, body, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, _PATIENCE_SECONDS)
        with closing(connection):
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()[-2000:].decode(errors="replace")

    def _processes(self):
        own = Path(f"/proc/{self._part.process.pid}")
        children = (p for each in own.glob("task/*/children") for p in each.read_text().split())
        return [own, *(Path(f"/proc/{pid}") for pid in children)]

    def _cpu_seconds(self):
        fields = [(each / "stat").read_text().split()[13:17] for each in self._processes()]
        return sum(int(ticks) for each in fields for ticks in each) / os.sysconf("SC_CLK_TCK")

    def _wait_until_idle(self):
        before, deadline = -1, time.monotonic() + _PATIENCE_SECONDS
        while (now := self._cpu_seconds()) - before > 0.02 and time.monotonic() < deadline:
            before = now
            time.sleep(0.7)

    @contextmanager
    def _other_agent(self, waits):
        stop = threading.Event()

        def call():
            while not waits or not stop.wait(0.1):
                began = time.monotonic()
                self._post(inputs.CHAT, inputs.HELLO, {"x-sidecar-agent": "other"})
                waits.append(time.monotonic() - began)

        thread = threading.Thread(target=call)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def measure(self, path, encoding, body, content_type=_JSON, answer=None):
        self._answer, waits = answer, []
        for each in self._processes():
            (each / "clear_refs").write_text("5")  # Resets the peak.
        cpu, counters = self._cpu_seconds(), Counter(self._spool.counters())
        headers = {"Content-Type": content_type, "Content-Encoding": encoding, "x-costly": "1"}
        with self._other_agent(waits):
            status, text = "no answer", ""
            with suppress(OSError):
                status, text = self._post(path, body, headers)
        self._wait_until_idle()
        counted = Counter(self._spool.counters()) - counters
        said = re.search(r'(over |mostly |line 1)[^"\\.]+', text)
        notes = [status, said and said[0], *(n for n in counted if re.match("unas|worker", n))]
        return {
            "cpu_seconds": self._cpu_seconds() - cpu,
            "peak_bytes": max(map(_peak_bytes, self._processes())),
            "other_waited_seconds": max(waits),
            "outcome": ", ".join(str(note) for note in notes if note),
        }


def run_command(path, data, *command):
    path.write_bytes(data)
    with path.with_name("output").open("w+") as output:
        process = subprocess.Popen([*command, path], stdout=output, stderr=output)
        _cap(process.pid)
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (_PATIENCE_SECONDS,) * 2)
        peak, ended = 0, 0
        while not ended:  # The child's own account of its peak starts from this process's.
            peak = _peak_bytes(Path(f"/proc/{process.pid}")) or peak
            time.sleep(0.02)
            ended, process.returncode, usage = os.wait4(process.pid, os.WNOHANG)
        output.seek(0)
        text = output.read().replace(str(path), "")
    said = re.findall(r"Traceback|error: .*", text) or text.splitlines() or [""]
    return {
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_bytes": peak,
        "outcome": "Traceback" if "Traceback" in said else said[-1][:90],
    }


def cases(proxy, folder):
    """Each case's name, and a function that runs it."""
    pack, chat = inputs.PACKERS["gzip"], inputs.CHAT

    def post(path, content_type=_JSON):
        return lambda data: proxy().measure(path, "gzip", pack(data), content_type)

    def answer(content_type):
        return lambda data: proxy().measure(
            chat, "", inputs.HELLO, answer=(content_type, pack(data))
        )

    def analyze(data, name="log.jsonl"):
        return run_command(folder / name, data, *COMMAND, "analyze")

    def record(topic):
        return lambda data: run_command(
            folder / topic, data, sys.executable, "-c", _CHECK_RECORD, topic
        )

    encodings = {
        f"empty lists in {name}": lambda n=name: (
            n,
            inputs.PACKERS[n](inputs.REQUESTS["empty lists"]()),
        )
        for name in inputs.PACKERS
        if name != "gzip"
    }
    members = {"empty gzip members": lambda: gzip.compress(b"") * (inputs.SIZE // 20)}
    ways = [
        ("request", inputs.REQUESTS, post(chat)),
        ("request", encodings | inputs.PACKED, lambda packed: proxy().measure(chat, *packed)),
        ("reply", inputs.REPLIES, answer(_JSON)),
        ("stream", inputs.STREAMS, answer("text/event-stream")),
        ("OTLP JSON", inputs.OTLP_JSON, post("/v1/traces")),
        ("OTLP protobuf", inputs.OTLP_PROTOBUF, post("/v1/traces", _PROTOBUF)),
        ("SDK", inputs.OBSERVATIONS, post(PATH)),
        ("log", inputs.LOGS, lambda data: analyze(pack(data))),
        ("log", members, analyze),
        ("log", inputs.SAVED_SPANS, lambda data: analyze(pack(data), "spans.pb")),
        ("consumed event", inputs.RECORDS, record("events")),
        ("consumed content", inputs.RECORDS, record("content")),
    ]
    for way, makers, send in ways:
        for name, make in makers.items():
            yield f"{way}: {name}", lambda send=send, make=make: send(make())


def main():
    parser = argparse.ArgumentParser("./run bench sizes", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the cases' names")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("error: this benchmark measures processes through Linux's /proc")
    failed, proxies = [], []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-sizes-")))

        def proxy():
            if not proxies:
                proxies.append(Proxy(stack, folder / "data"))
                proxies[0].measure(inputs.CHAT, "", inputs.HELLO)
            return proxies[0]

        for name, run in cases(proxy, folder):
            if not re.search(arguments.only, name):
                continue
            found = run()
            has_broken = re.search("Traceback|fault|died|restarts|no answer|500", found["outcome"])
            if has_broken or found["cpu_seconds"] > CAP_SECONDS:
                failed.append(name)
            waited = found.get("other_waited_seconds")
            line = f"{name:46}{found['cpu_seconds']:5.1f} s CPU{found['peak_bytes'] >> 20:5} MiB"
            line += f"  other {waited:4.2f} s" if waited else " " * 14
            line += f"  {found['outcome']}"
            print(json.dumps({"case": name} | found) if arguments.json else line, flush=True)
    if failed:
        sys.exit(f"Over the cap: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
