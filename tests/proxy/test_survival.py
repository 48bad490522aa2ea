"""Signals, crashes and secrets."""

import asyncio
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import openai
import pytest

from governance.features.tasks.operations import TaskRequest, show_task
from sidecar.delivery.spool import Spool
from tests.support.processes import json_lines, running_up, wait_for
from tests.support.store import local_client
from tests.support.upstream import chat_response, say

API_KEY = "sk-proj-" + "Zq8" * 10
SECRETS = ["ghp_" + "a1B2" * 9, "ada.king@example.org", "4111 1111 1111 1111", "+44 20 7946 0958"]


def ask(url, text, **headers):
    with openai.OpenAI(base_url=url + "/v1", api_key=API_KEY, max_retries=0) as client:
        messages = [{"role": "user", "content": text}]
        reply = client.chat.completions.create(model="m", messages=messages, extra_headers=headers)
    return reply.choices[0].message.content


def test_sigterm_finishes_the_call_in_flight_and_flushes_it(upstream, data_dir):
    release = threading.Event()

    async def slow(request, seen):
        await asyncio.to_thread(release.wait, 60)
        return await chat_response(request, seen.json, say("Finished."))

    upstream.answer = slow
    with running_up(data_dir, "--upstream", upstream.url) as up, ThreadPoolExecutor() as pool:
        answer = pool.submit(ask, up.url, "Take your time.")
        wait_for(lambda: upstream.seen)
        up.process.terminate()
        wait_for(lambda: "in flight" in up.log.read_text())
        release.set()
        assert answer.result() == "Finished."
        assert up.process.wait(60) == 0
    assert [task["ending"] for task in json_lines("tasks")] == ["completed"]


def test_after_kill_9_each_task_counts_once_and_no_secret_is_on_disk(upstream, data_dir, tmp_path):
    upstream.script(lambda messages: say("Noted: " + messages[0]["content"]))
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    variables = {"TMPDIR": str(temporary), "SIDECAR_KEEP_SHARE": "1"}
    with running_up(data_dir, "--upstream", upstream.url, **variables) as up:
        for number in range(30):
            ask(up.url, f"Note {number}: {', '.join(SECRETS)}", **{"x-sidecar-subject": "ada-7"})
            if number == 14:
                up.tasks(15)
        with closing(Spool(data_dir / "spool")) as spool:
            wait_for(lambda: spool.counters().get("assessed_calls") == 30)
        up.process.kill()
    assert_nowhere(tmp_path, [API_KEY, "ada-7", *SECRETS])

    with running_up(data_dir, **variables) as up:
        tasks = up.tasks(30)
        kept = up.api.call(show_task, TaskRequest(task_id=tasks[0].task_id)).transcript
    assert len(tasks) == 30
    assert kept.steps[1].text == "Noted: " + kept.steps[0].text
    # The store compresses, so its bytes alone would hide a leak.
    with local_client(data_dir) as client:
        stored = str(client.service.store.rows("SELECT raw FROM merge('^(events|content)$')"))
    assert "Note 29" in stored
    assert [secret for secret in [API_KEY, "ada-7", *SECRETS] if secret in stored] == []


def assert_nowhere(folder, secrets):
    for path in folder.rglob("*"):
        if path.is_file():
            data = path.read_bytes()
            assert [secret for secret in secrets if secret.encode() in data] == [], path


def test_an_unreachable_upstream_is_a_502_that_quotes_no_key(data_dir):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with running_up(
            data_dir, "--upstream", f"http://127.0.0.1:{unused.getsockname()[1]}"
        ) as up:
            client = openai.OpenAI(
                base_url=up.url + "/v1", api_key="k", default_query={"key": API_KEY}, max_retries=0
            )
            with pytest.raises(openai.APIStatusError, match="no answer from") as raised:
                client.chat.completions.create(
                    model="m", messages=[{"role": "user", "content": "?"}]
                )
            assert [task.ending for task in up.tasks(1)] == ["failed"]
    assert raised.value.status_code == 502
    assert API_KEY not in raised.value.response.text + up.log.read_text()


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the worker through /proc")
def test_a_dead_worker_fails_no_call_and_is_replaced(upstream, data_dir):
    upstream.script(lambda messages: say("Fine."))
    with running_up(data_dir, "--upstream", upstream.url) as up:
        pid = up.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        [worker] = [
            c for c in children if b"proxy.worker" in Path(f"/proc/{c}/cmdline").read_bytes()
        ]
        os.kill(int(worker), signal.SIGKILL)
        wait_for(lambda: "started again" in up.log.read_text())
        assert ask(up.url, "Still there?") == "Fine."
        assert len(up.tasks(1)) == 1
