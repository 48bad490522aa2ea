"""Today's code opens what each release after 0.1.0 stored, and answers as that release did.

When one of these fails, write a migration. Never change a released fixture.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

from governance.features.audit.operations import verify_chain
from governance.features.lifecycle.operations import forget_subject
from governance.features.tasks.operations import show_status
from sidecar.capture.otlp.engine import Engine
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.settings import Settings
from tests.otlp.rig import BLOCKED, reading, standing_tasks
from tests.release.answers import lasting_answers
from tests.release.dumps import load_sqlite, load_store
from tests.release.test_stored_data import opened
from tests.support.processes import sidecar

FIXTURES = sorted(path.parent for path in Path(__file__).parent.glob("stored/*/answers.json"))


@pytest.fixture(params=FIXTURES, ids=lambda folder: folder.name)
def stored(request, data_dir):
    shutil.copytree(request.param / "private", data_dir / "private")
    return request.param


def as_then(now, then):
    """Today's answer without the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def check_answers(stored, ask, service, but=None):
    then, now = (
        json.loads((stored / "answers.json").read_text()),
        lasting_answers(ask, service.store),
    )
    then.pop(but, None)
    assert as_then(now, then) == then
    assert all(0 < len(now[name]) == len(then[name]) for name in then)
    checkpoint = (stored / "checkpoint.txt").read_text().strip()
    assert ask(verify_chain, checkpoint=checkpoint).faults == []


def test_the_store_and_the_spool_open_whole(stored, data_dir):
    load_store(stored / "store", data_dir / "private" / "store")
    with opened(data_dir) as (ask, service):
        check_answers(stored, ask, service)
    shutil.rmtree(data_dir / "spool")
    load_sqlite(stored / "spool.sql", data_dir / "spool" / "spool.db")
    with opened(data_dir, read_only=False) as (ask, service):
        tasks = service.store.value("SELECT count() FROM tasks")
        status = ask(show_status)
        assert (status.tasks, status.backlog, status.dead_letters) == (tasks + 1, 0, 1)
        assert ask(forget_subject, subject="author-kept").content > 2  # With its parts.


def test_the_export_restores_whole(stored, data_dir):
    sidecar("restore", stored / "export")
    with opened(data_dir) as (ask, service):
        check_answers(stored, ask, service, but="held")  # Those are never exported.


def test_staged_spans_become_their_task(stored, data_dir):
    load_sqlite(stored / "otlp.sql", data_dir / "spool" / "otlp.db")
    Engine(Settings(data_dir=data_dir), OtlpSettings()).close(now=1_800_000_001)
    assert [reading(task) for task in standing_tasks(data_dir)] == [BLOCKED]


def test_the_newest_holds_the_kinds_of_record_that_came_after_the_first():
    def column(name, *tables):
        lines = (
            (FIXTURES[-1] / "store" / f"{each}.tsv").read_text().splitlines() for each in tables
        )
        rows = (csv.DictReader(each, delimiter="\t", quoting=csv.QUOTE_NONE) for each in lines)
        return {row[name] for each in rows for row in each}

    assert column("kind", "content") >= {"part", "cause", "comment"}
    assert column("version", "content") == column("version", "held_content") == {"1", "2"}
    decisions = {
        f"decision.case_{each}" for each in ("merged", "split", "uncovered", "investigated")
    }
    assert column("type", "events", "decision_rows") >= {"capture_gap", *decisions}
