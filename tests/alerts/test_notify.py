"""Notification, to real sockets and a real Alertmanager."""

import json
import shutil
import socket
import subprocess
import threading
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from governance.core.decisions import Draft
from governance.features.alerts import events
from governance.features.alerts.notify import Notifier, send_test_alert
from tests.alerts.history import ago, restarted
from tests.support.processes import wait_for

ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.requests, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def decide(service, body, incident="one"):
    service.decisions.append([Draft(body, f"incident:{incident}")], "test")


def opened(body=events.IncidentOpened, **fields):
    times = {"changed_at": ago(hours=1), "opened_at": ago(minutes=30)}
    counts = {"hits_before": 5, "tasks_before": 100, "hits_after": 38, "tasks_after": 100}
    shift = {"metric": "refusal", "direction": "up", "expected": 0.05, "context_buckets": ["200k+"]}
    facts = {"kind": "drift", "agent": "support", "severity": "page", "owner": "care"}
    return body(**facts | times | {"shifts": [shift | counts | times]} | fields)


def resolved():
    return events.IncidentResolved(cause="recovered", resolved_at=datetime.now(UTC))


def test_a_webhook_hears_each_change_once_through_failures_and_restarts(
    service, receiver, monkeypatch
):
    monkeypatch.setenv("SIDECAR_NOTIFY_WEBHOOK_URL", receiver.url)
    monkeypatch.setenv("SIDECAR_NOTIFY_WEBHOOK_TOKEN", "secret")
    monkeypatch.setenv("SIDECAR_NOTIFY_GRAFANA_URL", "http://grafana.test/")
    start, notifier = datetime.now(UTC), Notifier(service)

    def heard(notifier, seconds):
        receiver.requests.clear()
        notifier.run(start + timedelta(seconds=seconds))
        return [body["status"] for _, _, body in receiver.requests]

    decide(service, opened(severity="info"))
    assert heard(notifier, 0) == []
    decide(service, opened(events.IncidentUpdated))
    receiver.statuses += [500, 302]
    assert heard(notifier, 1) == ["firing"]
    first_key = receiver.requests[0][1]["Idempotency-Key"]
    assert (heard(notifier, 2), notifier.failing()) == ([], {"webhook": 1})
    assert heard(notifier, 7) == ["firing"]
    notifier = Notifier(restarted(service))
    assert heard(notifier, 8) == ["firing"]
    _, headers, body = receiver.requests[0]
    assert (headers["Authorization"], headers["Idempotency-Key"]) == ("Bearer secret", first_key)
    assert body["incident"]["owner"] == "care"
    assert "--context-bucket 200k+" in body["incident"]["command"]
    assert body["incident"]["dashboard_url"].startswith(
        "http://grafana.test/d/sidecar-context?var-agent=support&var-context_bucket=200k%2B&from="
    )
    assert heard(Notifier(restarted(service)), 9) == []

    decide(service, events.IncidentSilenced(until=start + timedelta(seconds=100)))
    assert [heard(notifier, s) for s in (10, 99, 101, 102)] == [["silenced"], [], ["firing"], []]
    decide(service, events.IncidentAcknowledged())
    assert heard(notifier, 102) == []
    decide(service, events.IncidentSilenced(until=start + timedelta(seconds=103)))
    assert [heard(notifier, s) for s in (102, 103, 103)] == [["silenced"], ["firing"], []]
    decide(service, resolved())
    assert [heard(notifier, s) for s in (104, 105)] == [["resolved"], []]
    decide(service, opened(), "over-before-anyone-heard")
    decide(service, resolved(), "over-before-anyone-heard")
    assert heard(notifier, 105) == []


def test_an_agents_name_cannot_mention_or_link_in_slack(service, receiver, monkeypatch):
    monkeypatch.setenv("SIDECAR_NOTIFY_SLACK_URL", receiver.url)
    decide(service, opened(agent="<!channel>"))
    Notifier(service).run(datetime.now(UTC))
    ((_, _, body),) = receiver.requests
    assert body["text"].startswith("[PAGE] &lt;!channel&gt; agent: refusals 5% to 38% since")
    assert {block["text"]["type"] for block in body["blocks"]} == {"plain_text"}
    said = body["blocks"][0]["text"]["text"]
    assert said.startswith("[PAGE] In the <!channel> agent, refusals rose from 5% to 38% since")


def test_a_test_alert_reports_each_channel_without_its_secret(receiver, monkeypatch):
    monkeypatch.setenv("SIDECAR_NOTIFY_WEBHOOK_URL", receiver.url.replace("//", "//me:pw@"))
    monkeypatch.setenv("SIDECAR_NOTIFY_SLACK_URL", f"{receiver.url}/secret")
    receiver.statuses += [200, 404]
    assert send_test_alert() == {"webhook": None, "slack": "HTTP 404"}
    assert receiver.requests[0][1]["Authorization"] == "Basic bWU6cHc="


@pytest.fixture
def alertmanager(tmp_path, receiver):
    route = {"receiver": "on-call", "group_wait": "0s", "group_interval": "1s"}
    on_call = {"name": "on-call", "webhook_configs": [{"url": receiver.url}]}
    (tmp_path / "config.yml").write_text(json.dumps({"route": route, "receivers": [on_call]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--config.file=config.yml", "--storage.path=state", "--cluster.listen-address="]
    command = [ALERTMANAGER, *flags, f"--web.listen-address={address}"]

    def is_ready():
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/-/ready"):
            return True

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_ready)
            yield f"http://{address}"
        finally:
            process.terminate()


@pytest.mark.skipif(not ALERTMANAGER, reason="needs Alertmanager (prometheus-alertmanager)")
def test_alertmanager_routes_an_incident_and_its_end(service, receiver, alertmanager, monkeypatch):
    monkeypatch.setenv("SIDECAR_NOTIFY_ALERTMANAGER_URL", alertmanager)
    notifier = Notifier(service)
    decide(service, opened())
    notifier.run(datetime.now(UTC))
    (alert,) = wait_for(lambda: receiver.requests)[0][2]["alerts"]
    assert (alert["status"], alert["labels"]["owner"]) == ("firing", "care")
    assert "only above 200k tokens" in alert["annotations"]["summary"]
    decide(service, resolved())
    notifier.run(datetime.now(UTC))
    assert wait_for(lambda: receiver.requests[-1][2]["status"] == "resolved")


def test_alertmanager_is_reminded_every_minute(service, receiver, monkeypatch):
    monkeypatch.setenv("SIDECAR_NOTIFY_ALERTMANAGER_URL", receiver.url)
    start, notifier = datetime.now(UTC), Notifier(service)
    decide(service, opened())
    decide(service, events.IncidentAcknowledged())
    for seconds in (0, 30, 61):
        notifier.run(start + timedelta(seconds=seconds))
    assert [path for path, _, _ in receiver.requests] == ["/api/v2/alerts"] * 2
