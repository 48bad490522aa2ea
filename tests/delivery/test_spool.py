"""The spool's cap, erasure, and who may take its records."""

import subprocess
import sys
from contextlib import closing

import pytest

from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.delivery.spool import Spool, SpoolFullError
from sidecar.errors import InputError
from sidecar.events import Content
from sidecar.keys import hash_key
from sidecar.settings import Settings
from tests.support.shared import ROOT
from tests.support.store import NOON, stop_event


def note(name, text="x" * 20_000, subject=None):
    body = {"text": text}
    return Content(id=name, kind="note", owner_id=name, subject=subject, time=NOON, body=body)


@pytest.fixture
def spool(data_dir, monkeypatch):
    monkeypatch.setenv("SIDECAR_SPOOL_MAX_BYTES", "200KiB")
    with closing(Spool(data_dir)) as opened:
        yield opened


def test_content_goes_before_events_and_every_drop_is_counted(spool):
    for n in range(30):
        spool.append([note(f"note-{n}"), stop_event(f"task-{n}")])
    notes = [record.key for record in spool.read() if record.topic == "content"]
    assert notes == [f"note-{n}" for n in range(30 - len(notes), 30)]
    assert spool.counters() == {"dropped_content_spool_full": 30 - len(notes)}

    with pytest.raises(SpoolFullError):
        for taken in range(30, 1000):
            spool.append([stop_event(f"task-{taken}")])
    assert [record.key for record in spool.read()] == [f"task-{n}" for n in range(taken)]
    assert spool.counters() == {"dropped_content_spool_full": 30}
    assert spool.used_bytes() < 1.1 * spool.limit_bytes()

    spool.trim(spool.last_position())
    spool.append([note("again")])
    assert spool.backlog() == 1


def test_content_that_could_never_fit_evicts_no_other(spool):
    spool.append([note("small")])
    spool.append([note("huge", "x" * 300_000), stop_event("task")])
    assert [record.key for record in spool.read()] == ["small", "task"]
    assert spool.counters() == {"dropped_content_spool_full": 1}


_FILL_AND_EMPTY = """
import pathlib, resource, sqlite3, sys
from sidecar.delivery.spool import Spool
from tests.support.store import stop_event
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
spool = Spool(pathlib.Path(sys.argv[1]))
for _ in range(3):
    try:
        while True:
            spool.append([stop_event("task")] * 5)
    except sqlite3.Error as error:
        print(type(error).__name__, spool.backlog() > 100)
    spool.trim(spool.last_position())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file-size limit")
def test_a_spool_that_ran_out_of_room_can_still_be_emptied(data_dir):
    command = [sys.executable, "-B", "-c", _FILL_AND_EMPTY, data_dir]
    assert subprocess.check_output(command, cwd=ROOT, text=True) == "SpoolFullError True\n" * 3


def test_erased_content_leaves_the_bytes_on_disk(spool, data_dir):
    spool.append([note("a", "SHIPPED" * 900, "hash-one")])
    spool.trim(spool.last_position())
    spool.append([note("b", "WAITING" * 900, "hash-one"), note("c", "ANOTHER", "hash-two")])
    assert spool.erase("hash-one") == 1
    on_disk = b"".join(path.read_bytes() for path in data_dir.iterdir())
    assert [word in on_disk for word in (b"SHIPPED", b"WAITING", b"ANOTHER")] == [
        False,
        False,
        True,
    ]


def test_kafka_needs_a_shared_hash_key(data_dir, monkeypatch):
    monkeypatch.setenv("SIDECAR_KAFKA_BROKERS", "kafka:9092")
    with pytest.raises(InputError, match="same SIDECAR_HASH_KEY"):
        hash_key(Settings(data_dir=data_dir))


def test_kafka_options_need_no_quotes_in_the_file(tmp_path):
    text = '[kafka]\nbrokers = ["a:1", "b:2"]\n[kafka.options]\nsession.timeout.ms = 9000\n'
    (tmp_path / "sidecar.toml").write_text(text)
    config = KafkaSettings.load().client_config()
    assert (config["bootstrap.servers"], config["session.timeout.ms"]) == ("a:1,b:2", 9000)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("BROKERS", "kafka://host:9092", "HOST:PORT"),
        ("BROKERS", "host:port", "HOST:PORT"),
        ("USER", "only-a-user", "SIDECAR_KAFKA_PASSWORD"),
        ("OPTIONS", '{"acks": 0}', "could be lost"),
        ("CONTENT_RETENTION", "soon", "length of time"),
    ],
)
def test_bad_kafka_settings_are_named(monkeypatch, name, value, cause):
    monkeypatch.setenv(f"SIDECAR_KAFKA_{name}", value)
    with pytest.raises(InputError, match=cause):
        KafkaSettings.load()
