import gzip
import json
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection

import pytest
from aiohttp import web

from sidecar import Sidecar
from sidecar.capture import intake as intake_module
from sidecar.capture.sdk.observations import MAX_BATCH_BYTES, PATH
from sidecar.delivery.publisher import Publisher
from sidecar.redaction import Redactor
from sidecar.settings import Settings
from tests.sdk.support import Stored, flushed, running_intake
from tests.support.apis import client_for, run_agent, serve
from tests.support.upstream import say, use

KEY = "the receiving sidecar's key"
REPORT = "/sidecar/v1/tasks/abc123/report"


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "receiver", hash_key=KEY, keep_share=1)


@pytest.fixture
def intake(settings):
    with running_intake(settings) as running:
        yield running


def post(intake, path, body, method="POST", **headers):
    with closing(HTTPConnection(intake.url.removeprefix("http://"), timeout=30)) as connection:
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def update(**changes):
    now = datetime.now(UTC).isoformat()
    steps = [{"role": "user", "text": "Hi"}, {"role": "assistant", "text": "Hello.", "time": now}]
    ids = {"task_id": "t1", "root_task_id": "t1"}
    whole = {"type": "task", **ids, "labels": {}, "transcript": {"steps": steps}, "time": now}
    return json.dumps(whole | {"new_from": 0, "revision": 1} | changes).encode()


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_the_receiver_redacts_with_its_own_key(api, intake, settings, upstream, data_dir):
    serve(upstream, [use("find", who="ada"), say("Sent to ada@corp.test."), say("Hello.")])
    with Sidecar("mailer", url=intake.url) as sidecar:
        client = sidecar.wrap(client_for(api, upstream.url))
        with sidecar.task(subject="customer-7", category="mail") as task:
            run_agent(api, client, "Be brief.", "Mail Ada.", {"find": lambda who: "ada@corp.test"})
        run_agent(api, client, "Be brief.", "Greet ada@corp.test", {}, stream=True)
        sidecar.report(task.id, feedback="negative")
        stored = flushed(sidecar, settings.data_dir)

    first, loose = stored.tasks
    assert (first["task_id"], first["calls"], first["tool_calls"]) == (task.id, 2, 1)
    assert first["subject"] == Redactor(KEY.encode()).subject("customer-7")
    assert (loose["agent"], loose["via"], loose["ending"]) == ("mailer", "sdk", "completed")
    assert Redactor(KEY.encode()).text("ada@corp.test") in stored.text
    assert "ada@corp.test" not in stored.text
    assert stored.bodies("task_report")[0]["feedback"] == "negative"
    assert intake.counters == {"sdk_calls": 3}
    assert not data_dir.exists()


def test_the_url_and_token_come_from_variables(settings, monkeypatch, caplog):
    @web.middleware
    async def check(request, handler):
        if request.headers.get("x-sidecar-token") != "open sesame":
            return web.json_response({"error": {"message": "wrong token"}}, status=401)
        return await handler(request)

    with running_intake(settings, middlewares=[check]) as intake:
        monkeypatch.setenv("SIDECAR_SDK_URL", intake.url)
        monkeypatch.setenv("SIDECAR_SDK_TOKEN", "open sesame")
        with Sidecar() as right, Sidecar(token="guess") as wrong:
            for sidecar in (right, wrong):
                sidecar.report("t1", risk="high")
            assert right.flush()
            assert not wrong.flush()
    assert wrong.losses == {"dropped_sdk_undelivered": 1}
    assert "said 401: wrong token" in caplog.text
    assert len(Stored(settings.data_dir).bodies("task_report")) == 1


def test_records_wait_for_a_sidecar_that_starts_late(settings):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        sidecar = Sidecar(url=f"http://127.0.0.1:{port}")
        sidecar.report("t1", risk="low")
        sidecar.report("t1", risk="dreadful")
        assert not sidecar.flush(0.05)
    with running_intake(settings, port) as intake:
        sidecar.close()
    assert len(Stored(settings.data_dir).bodies("task_report")) == 1
    assert intake.counters == {"dropped_sdk_invalid": 1}


def test_a_report_over_plain_http(intake, settings):
    body = b'\xef\xbb\xbf{"rubric_passed": 3, "rubric_total": 4, "risk": "medium"}\r\n'
    assert post(intake, REPORT, body) == (200, {"accepted": 1, "rejected": []})
    [stored] = Stored(settings.data_dir).bodies("task_report")
    said = {"task_id": "abc123", "rubric_passed": 3, "rubric_total": 4, "risk": "medium"}
    assert stored.items() >= (said | {"feedback": None}).items()


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (REPORT, {}, 400, "give rubric_passed"),
        (REPORT, {"rubric_passed": 5, "rubric_total": 4}, 400, "can't exceed"),
        (REPORT, {"rubric_passed": 1}, 400, "together"),
        (REPORT, {"risk": "awful"}, 400, "risk: Input should be 'low'"),
        (REPORT, {"risk": "low", "verdict": "approved"}, 400, "verdict: Extra inputs"),
        (REPORT, b"{", 400, "Invalid JSON"),
        (REPORT, b" " * 20_000, 413, "over 16,384 bytes"),
        (f"/sidecar/v1/tasks/{'a' * 1025}/report", {"risk": "low"}, 400, "task_id"),
        (REPORT, {"outcome": "fine"}, 400, "outcome: Input should be 'success' or 'failure'"),
        ("/sidecar/v2/observations", {}, 404, PATH),
        (PATH, b"", 400, "empty"),
        (PATH, {"type": "decision_verdict", "task_id": "t1"}, 400, "expected tags"),
        (PATH, b"[" * 100_000, 400, "Invalid JSON"),
        (PATH, b"{}\n" * 1001, 413, "over 1,000 lines"),
        (PATH, update(time="2199-01-01T00:00:00Z"), 400, "30 days ago"),
        (PATH, update(transcript={"steps": [], "start": 4}), 400, "start must lie"),
        (PATH, update(ending="completed"), 400, "Extra inputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_get_a_reason_and_store_nothing(intake, settings, path, body, status, cause):
    got, answer = post(intake, path, body)
    assert got == status
    assert cause in answer["error"]["message"]
    assert Stored(settings.data_dir).text == ""


def test_size_is_limited_before_and_after_decompression(intake, monkeypatch):
    assert post(intake, PATH, b"", Content_Length=str(MAX_BATCH_BYTES + 1))[0] == 413
    assert post(intake, PATH, gzip.compress(update()), Content_Encoding="gzip")[0] == 200
    monkeypatch.setattr(intake_module, "MAX_BATCH_BYTES", 10_000)
    assert post(intake, PATH, gzip.compress(b" " * 20_000), Content_Encoding="gzip")[0] == 413


def test_a_bad_line_spares_the_others_and_a_resent_batch_counts_once(intake, settings):
    body = b"nonsense\r\n\r\n" + update() + b"\r\n"
    status, answer = post(intake, PATH, body)
    assert (status, answer["accepted"], answer["rejected"][0]["line"]) == (200, 1, 1)
    assert post(intake, PATH, body)[0] == 200
    assert len(Stored(settings.data_dir).bodies("task_stop")) == 1


def test_only_what_is_in_the_spool_is_acknowledged(intake, settings, monkeypatch):
    def full(self, items):
        raise sqlite3.OperationalError("database or disk is full")

    body = update()
    with monkeypatch.context() as patched:
        patched.setattr(Publisher, "emit", full)
        assert post(intake, PATH, body)[0] == 503
    assert post(intake, PATH, body)[0] == 200
    assert Stored(settings.data_dir).task["task_id"] == "t1"


def test_a_busy_intake_keeps_answering_and_sheds_load(intake, monkeypatch):
    entered, leave = threading.Event(), threading.Event()
    monkeypatch.setattr(Publisher, "emit", lambda self, items: entered.set() or leave.wait(30))
    monkeypatch.setattr(intake_module, "MAX_WAITING_BYTES", 100_000)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(post, intake, PATH, update())
        assert entered.wait(30)
        assert post(intake, PATH, update(task_id="t2"))[0] == 503
        leave.set()
        assert first.result()[0] == 200
    assert post(intake, PATH, update(task_id="t2"))[0] == 200
