"""The SDK in a process of its own: imports, exit, fork and a hostile machine."""

import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from sidecar import Sidecar
from sidecar.delivery.publisher import Publisher
from tests.sdk.support import Stored, flushed
from tests.support.apis import serve
from tests.support.upstream import say, use

ROOT = Path(__file__).parents[2]
HELLO = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
HEAVY = {
    *("aiohttp", "uvloop", "grpc", "faststream", "prometheus_client", "opentelemetry"),
    *("chdb", "clickhouse_connect", "confluent_kafka", "kafka", "huggingface_hub"),
    *("typer", "click", "rich", "textual", "governance", "offline_eval", "openai", "anthropic"),
}
PRELUDE = f"""
from sidecar import Sidecar
def work(name):
    with sidecar.task(category=name) as task:
        task.record({HELLO})
"""


def python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | variables,
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_importing_loads_nothing_and_using_loads_no_heavy_library():
    script = f"""
import sys
before = set(sys.modules)
import sidecar
print(*set(sys.modules) - before)
{PRELUDE}
sidecar = Sidecar()
work("one")
assert sidecar.flush()
print(*{{name.partition(".")[0] for name in sys.modules}})
"""
    imported, used = python("-c", script).stdout.splitlines()
    assert imported == "sidecar"
    assert not HEAVY & set(used.split())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_every_process_flushes_its_own_tasks_once(data_dir):
    script = f"""
import atexit, multiprocessing, os, sys
atexit.register(lambda: is_parent and work("last exit handler"))
{PRELUDE}
sidecar, is_parent = Sidecar(), True
work("stored before")
assert sidecar.flush()
work("queued before")
with sidecar.task(category="around"):
    if not (pid := os.fork()):
        is_parent = False
        work("forked")
        sys.exit()
assert os.waitpid(pid, 0)[1] == 0
fork = multiprocessing.get_context("fork")
children = [fork.Process(target=work, args=["child"]) for _ in range(3)]
for child in children:
    child.start()
    work("meanwhile")
for child in children:
    child.join()
work("after")
"""
    python("-W", "ignore", "-c", script, SIDECAR_SDK_EXIT_SECONDS="60")
    stops = Stored(data_dir).bodies("task_stop")
    once = ["stored before", "queued before", "around", "forked", "after", "last exit handler"]
    assert sorted(stop["category"] for stop in stops) == sorted(once + ["child", "meanwhile"] * 3)
    assert len({stop["task_id"] for stop in stops}) == len(stops)


def test_the_examples_run(data_dir, upstream):
    gave_up = say("I couldn't refund order A-17: permission denied.")
    serve(upstream, [use("refund", order="A-17"), gave_up])
    variables = {"OPENAI_BASE_URL": f"{upstream.url}/v1", "OPENAI_API_KEY": "test-key"}
    outputs = [
        python(ROOT / "examples" / name, **variables, SIDECAR_SDK_EXIT_SECONDS="60").stdout
        for name in ("sdk_task.py", "sdk_messages.py")
    ]
    tasks = Stored(data_dir).tasks
    assert [output.split()[-1] for output in outputs] == [task["task_id"] for task in tasks]
    assert [(task["ending"], task["evidence_status"]) for task in tasks] == [
        ("blocked", "verified"),
        ("blocked", "unverified"),
    ]


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("SIDECAR_DATA_DIR", "file/data", "Choose another folder"),
        ("SIDECAR_KEEP_SHARE", "lots", "SIDECAR_KEEP_SHARE"),
        ("SIDECAR_SDK_URL", "sidecar:4318", "must be a URL"),
        ("SIDECAR_CONFIG", "file", "not valid TOML"),
    ],
)
def test_bad_settings_never_reach_the_agent(variable, value, cause, monkeypatch, caplog):
    Path("file").write_text("[")
    monkeypatch.setenv(variable, value)
    with Sidecar() as sidecar:
        with sidecar.task() as task:
            task.record(HELLO)
            assert sidecar.tool(abs)(-1) == 1
        sidecar.report(task.id, risk="low")
        assert not sidecar.flush()
    assert cause in caplog.text


def test_a_stuck_spool_stalls_nobody_and_drops_are_counted(data_dir, monkeypatch):
    monkeypatch.setenv("SIDECAR_SDK_QUEUE_BYTES", "100000")
    unstuck, emit = threading.Event(), Publisher.emit
    monkeypatch.setattr(Publisher, "emit", lambda *given: unstuck.wait(60) and emit(*given))
    with Sidecar() as sidecar:
        for number in range(10):
            with sidecar.task() as task:
                task.record([{"role": "user", "content": f"{number} " * 15_000}, HELLO[1]])
        assert sidecar.losses == {"dropped_sdk_queue_full": 7}
        unstuck.set()
        assert not sidecar.flush()
        found = flushed(sidecar, data_dir)
    assert found.counters["dropped_sdk_queue_full"] == 7
    assert [task["ending"] == "unknown" for task in found.tasks] == [False] * 3 + [True] * 7


def test_a_sidecar_that_is_let_go_stores_its_queue_and_ends_its_thread(data_dir):
    before = set(threading.enumerate())
    Sidecar().report("t1", risk="low")
    gc.collect(1)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()
    assert len(Stored(data_dir).bodies("task_report")) == 1
