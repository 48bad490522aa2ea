"""Runs the real roles, and reaches them as agents, operators and Prometheus do."""

import json
import re
import sqlite3
import urllib.error
import urllib.request
from contextlib import closing, contextmanager

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.faults.fleet import Part
from governance.interfaces.client import RemoteClient
from tests.support.processes import COMMAND, wait_for

HASH_KEY = "a-hash-key-for-the-tests"


class Role(Part):
    def __init__(self, folder, *arguments, **variables):
        super().__init__(folder, [*COMMAND, *arguments, "--port", "0"], variables)

    def url(self, label):
        wait_for(self.is_ready)
        return re.search(rf"{label} +(http://[\d.:]+)", self.log.read_text())[1]

    @property
    def api(self):
        url = self.url("API")
        return RemoteClient(url, (self.folder / "private" / "api.token").read_text())


@contextmanager
def running(*roles):
    try:
        for role in roles:
            role.start()
        for role in roles:
            wait_for(role.is_ready, 240)
        yield
    finally:
        for role in roles:
            role.kill()
    assert not any(role.tracebacks() for role in roles), [role.log.read_text() for role in roles]


def fetch(url, body=None, **headers):
    """The status and the text, whatever the status."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"} | headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def metrics(url):
    """Each sample, by its name and then its label's value where it has one."""
    families = text_string_to_metric_families(fetch(f"{url}/metrics")[1])
    return {" ".join([s.name, *s.labels.values()]): s.value for f in families for s in f.samples}


def spool_bytes(folder, *payloads, topic="events"):
    """Append as a faulty or newer producer would, with no validation."""
    with closing(sqlite3.connect(folder / "spool" / "spool.db", timeout=30)) as db, db:
        rows = [(topic, payload) for payload in payloads]
        db.executemany("INSERT INTO records (topic, key, payload) VALUES (?, 'key', ?)", rows)
