"""Zeroed pages in the spool and among the staged spans."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from governance.interfaces.doctor.disk import check_spool
from sidecar.capture.otlp.engine import Engine
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.delivery import sqlite_repair
from sidecar.delivery.spool import Spool
from sidecar.errors import InputError
from sidecar.events import Content
from sidecar.process.monitoring import SpoolCheck
from sidecar.settings import Settings
from tests.otlp.rig import BLOCKED, Rig, reading
from tests.otlp.spans import Run, blocked_messages
from tests.support.store import NOON, stop_event

PAGE = 4096
COUNT = 120


def zero(path, *pages):
    """By another process: closing the file here would drop this one's locks."""
    for page in pages:
        place = [f"bs={PAGE}", f"seek={page - 1}", "count=1", "conv=notrunc", "status=none"]
        subprocess.run(["dd", "if=/dev/zero", f"of={path}", *place], check=True)


@pytest.fixture
def filled(data_dir):
    """The spool's file, and what it holds by position."""
    with closing(Spool(data_dir / "spool")) as spool:
        long = Content(id="c", kind="note", owner_id="c", time=NOON, body={"é": "é" * 9000})
        spool.append([long, *(stop_event(f"t{n}") for n in range(COUNT - 1))])
        spool.count({"assessed_calls": 7})
        return spool.path, {each.position: each for each in spool.read()}


def saved(spool):
    return {each.position: each for each in spool.read() if b"capture_gap" not in each.payload}


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs GNU dd")


@pytest.mark.parametrize("pages", [[1], [3], [1, 2, 3, 4, 5, 6, 7], [20], [20, 21, 30]])
def test_every_record_off_the_zeroed_pages_is_saved(filled, pages, caplog):
    path, before = filled
    data = path.read_bytes()
    gone = b"".join(data[(page - 1) * PAGE : page * PAGE] for page in pages)
    zero(path, *pages)
    with closing(Spool(path.parent)) as spool:
        assert saved(spool) == {n: each for n, each in before.items() if each.payload not in gone}
        spool.append([stop_event("new")])
        assert spool.last_position() > COUNT and spool.accepted() < 2 * COUNT
        assert spool.counters()["spool_repairs"] == 1
        assert 6 in pages or spool.counters()["assessed_calls"] == 7
        assert sum(b"capture_gap" in each.payload for each in spool.read()) == 3
    assert not sqlite_repair.is_damaged(path)
    assert "spool.db was damaged" in caplog.text
    assert not list(path.parent.glob("*.repair*"))


def test_a_file_that_was_cut_short_keeps_its_first_records(filled):
    path, before = filled
    os.truncate(path, 25 * PAGE + 100)
    with closing(Spool(path.parent)) as spool:
        assert 20 < len(found := saved(spool)) < COUNT and found.items() <= before.items()


def test_other_connections_go_on_and_their_latest_records_stay(filled):
    path, _ = filled
    with closing(Spool(path.parent)) as writer, closing(Spool(path.parent)) as watched:
        writer.append([stop_event("only in the log")])
        zero(path, 20)
        assert SpoolCheck(watched)() and watched.was_repaired
        writer.append([stop_event("after")])
        last = [
            json.loads(each.payload)["body"]["task_id"]
            for each in saved(writer).values()
            if each.position > COUNT
        ]
        assert last == ["only in the log", "after"] and not writer.was_repaired


def test_a_spool_that_cant_be_repaired_isnt_ready_and_says_what_to_do(filled, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    path, before = filled
    zero(path, 20)
    with closing(Spool(path.parent)) as spool, monkeypatch.context() as patch:
        patch.setattr(sqlite_repair, "_salvage", fail)
        assert not SpoolCheck(spool)()
        with pytest.raises(sqlite3.OperationalError, match=r"No space left.*delete spool\.db"):
            spool.read()
    checks = list(check_spool(Settings.load()))
    assert [each.status for each in checks] == ["failed", "ok"] and "repaired" in checks[0].detail
    with closing(Spool(path.parent)) as spool:
        assert len(before) - 5 < len(saved(spool)) < len(before)


@pytest.mark.parametrize("page", [1, 3])
def test_staged_spans_outlive_the_page_that_lists_their_trace(data_dir, page):
    rig = Rig(data_dir)
    rig.stage(*Run(rootless=True).calls(blocked_messages()))
    rig.engine._staging.close()
    zero(data_dir / "spool" / "otlp.db", page, 3, 6)
    rig.engine = Engine(rig.settings, OtlpSettings())
    try:
        rig.wait(1)
    except sqlite3.DatabaseError as error:
        rig.engine.repair_after(error)
    assert reading(rig.wait(1).wait(1800).task) == BLOCKED
    assert rig.engine.counters["staging_repairs"] == 1


def test_a_folder_that_cant_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="SIDECAR_DATA_DIR"):
        Spool(tmp_path / "file" / "spool")
