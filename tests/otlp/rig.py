"""The receiver's engine on a clock of the test's own, and the tasks that a store would show."""

import json
from contextlib import closing

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from sidecar.capture.otlp.engine import Engine, Export
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.otlp.wire import OtlpSignal
from sidecar.delivery.spool import Spool
from sidecar.settings import Settings
from tests.otlp.spans import request

BLOCKED = ("blocked", "verified", 3, 2, 1, 600)


def reading(task):
    names = ("ending", "evidence_status", "calls", "tool_calls", "tool_errors", "context_tokens")
    return tuple(dict(task)[name] for name in names)


def spooled(data_dir):
    with closing(Spool(data_dir / "spool")) as spool:
        return [json.loads(record.payload) for record in spool.read()]


def standing_tasks(data_dir):
    """The highest revision of each stop, unless that retracts it."""
    latest = {}
    for event in spooled(data_dir):
        if event.get("type") in ("task_stop", "task_retracted"):
            key = event["body"]["stopped_at"], event["body"]["task_id"]
            if key not in latest or event["body"]["revision"] >= latest[key]["body"]["revision"]:
                latest[key] = event
    return [latest[key]["body"] for key in sorted(latest) if latest[key]["type"] == "task_stop"]


def bytes_on_disk(data_dir):
    return b"".join(path.read_bytes() for path in (data_dir / "spool").glob("otlp.db*"))


class Rig:
    def __init__(self, data_dir, **settings):
        self.data_dir = data_dir
        self.settings = Settings(data_dir=data_dir, hash_key="k" * 16, **settings)
        self.now = 1_800_000_000.0
        self.engine = Engine(self.settings, OtlpSettings())

    def stage(self, *records, **options):
        signal = OtlpSignal.LOGS if isinstance(records[0], LogRecord) else OtlpSignal.TRACES
        assert self.post(request(records, **options), signal).status == 200

    def post(self, body, signal=OtlpSignal.TRACES, is_json=False, encoding=""):
        return self.engine.stage([Export(signal, body, is_json, encoding)], self.now)[0]

    def send(self, *records, **options):
        self.stage(*records, **options)
        return self.wait(1)

    def wait(self, seconds):
        self.now += seconds
        self.engine.finalize(self.now)
        self.engine.delete_old_text(self.now)
        assert not self.engine.counters["unassessed_fault"]
        return self

    def crash(self):
        """Lose all that is in memory, with nothing flushed."""
        self.engine._staging.close()
        self.engine = Engine(self.settings, OtlpSettings())
        self.engine.finalize(self.now, at_once=True)

    def events(self, kind):
        return [event for event in spooled(self.data_dir) if event.get("type") == kind]

    @property
    def tasks(self):
        return standing_tasks(self.data_dir)

    @property
    def task(self):
        (task,) = self.tasks
        return task
