"""Today's code opens what 0.1.0 stored. The data is simulated, and written by make_fixture.py.

When one of these fails, write a migration. Never change the fixture or a released migration.
"""

import csv
import json
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from governance.core.service import open_service
from governance.core.store import migrate
from governance.core.store.embedded import open_embedded
from governance.features.alerts.operations import list_alerts, show_alert
from governance.features.approvals.operations import list_approvals, list_halts, set_halt
from governance.features.audit.operations import list_entries, verify_chain
from governance.features.cases.operations import list_cases, list_labels, show_case
from governance.features.dead_letters.operations import list_dead_letters
from governance.features.experiments.operations import list_experiments, show_experiment
from governance.features.lifecycle.operations import forget_subject, rebuild_tables
from governance.features.lifecycle.retention import RetentionSettings, apply_retention
from governance.features.tasks.operations import (
    known_tasks,
    list_rates,
    list_tasks,
    show_status,
    show_task,
)
from governance.features.tokens.state import Tokens
from governance.interfaces.client import LocalClient
from governance.interfaces.workflows import experiments
from sidecar.capture.files import read_tasks
from sidecar.capture.otlp.engine import Engine
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.settings import Settings
from sidecar.task import FINISHING_TOOLS
from tests.otlp.rig import BLOCKED, reading, standing_tasks
from tests.release.dumps import load_sqlite, load_store
from tests.release.surface import event_bodies
from tests.support.processes import sidecar
from tests.support.store import stop_event

STORED = Path(__file__).parent / "stored" / "0.1.0"
CHECKPOINT = (STORED / "checkpoint.txt").read_text().strip()
ENTRIES = int(CHECKPOINT.partition(":")[0])


@pytest.fixture
def keys(data_dir):
    shutil.copytree(STORED / "private", data_dir / "private")


@pytest.fixture
def old_store(data_dir, keys):
    load_store(STORED / "store", data_dir / "private" / "store")


@contextmanager
def opened(data_dir, *, read_only=True):
    """Migrates. Read-only, it draws no sample and ends no case, whatever today's date is."""
    with open_service(Settings(data_dir=data_dir), read_only=read_only) as service:
        client = LocalClient(service)

        def ask(operation, **fields):
            return client.call(operation, operation.request_type(**fields))

        yield ask, service


def stored_rows(table):
    with (STORED / "store" / f"{table}.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def check_tasks(ask):
    recurred, refused, blocked, completed = ask(list_tasks).rows
    assert [task.ending for task in (recurred, refused, blocked, completed)] == [
        *("blocked", "refused", "blocked", "completed")
    ]
    assert (blocked.stop_reason, blocked.evidence_status) == ("missing_permission", "unverified")
    assert (completed.calls, completed.tool_calls, completed.model) == (2, 1, "simulated-1")
    assert completed.stopped_at.isoformat() == "2026-03-02T12:00:00+00:00"

    detail = ask(show_task, task_id=completed.task_id)
    assert detail.transcript.steps[2].tool_calls[0].arguments == {"order": "17"}
    assert detail.transcript.steps[-1].text == "It has shipped."
    assert detail.report == {"rubric_passed": 2, "rubric_total": 3, "reported_risk": "low"}
    detail = ask(show_task, task_id=blocked.task_id)
    assert [verdict.judge for verdict in detail.judge_verdicts] == ["simulated-judge"]
    assert detail.judge_explanations == ["It called no tool."]
    assert ask(show_task, task_id=refused.task_id).transcript is None  # It was forgotten.

    [row] = ask(list_rates).rows
    counts = {name: (rate.hits, rate.count) for name, rate in row.rates.items()}
    assert [counts[name] for name in ("completion", "refusal", "stop")] == [(1, 4), (1, 4), (2, 4)]
    assert (counts["unsupported_blocker"], counts["rubric_completion"]) == ((2, 2), (2, 3))


def check_review(ask):
    cases = {case.rule: case for case in ask(list_cases, state=["open", "closed"]).rows}
    assert {rule: (case.source, case.state) for rule, case in cases.items()} == {
        "unsupported_blocker": ("escalation", "closed"),
        "false_success": ("escalation", "closed"),
        "loop": ("escalation", "open"),
        "stop": ("incident", "open"),
        "lag": ("incident", "open"),
        "refusal": ("experiment", "open"),
        "unflagged": ("audit", "open"),
    }
    case = cases["unsupported_blocker"]
    assert (case.tasks, case.recurrences, case.stage) == (2, 1, "audit")
    assert (case.verdict, case.remedy, case.gate.verdict) == ("abnormal_stop", "prompt", "pass")
    assert {(label.reviewer, label.verdict) for label in ask(list_labels).rows} == {
        ("reviewer", "abnormal_stop"),
        ("second-reviewer", "abnormal_stop"),
    }

    incidents = ask(list_alerts, state=["accepted", "resolved"]).rows
    assert {each.incident_id: each.state for each in incidents} == {
        "drift": "accepted",
        "lag": "resolved",
    }
    drift = ask(show_alert, incident_id="drift")
    assert (drift.metric, drift.direction, drift.severity) == ("stop", "up", "page")

    [row] = ask(list_experiments).rows
    experiment = ask(show_experiment, experiment_id=row.experiment_id)
    assert (row.name, row.trials, len(experiment.pairs)) == ("Simulated labels", 16, 1)


def check_decisions(ask, service):
    verified = ask(verify_chain, checkpoint=CHECKPOINT)
    assert (verified.faults, verified.checkpoint) == ([], CHECKPOINT)
    notes = [entry.note for entry in ask(list_entries).rows if entry.note]
    assert notes == ["It never tried the tool.", "A fix is due.", "A new rule."]
    approvals = ask(list_approvals, state=["approved", "denied", "spent"]).rows
    assert [each.state for each in approvals] == ["approved", "denied", "spent"]
    assert [halt.agent for halt in ask(list_halts).rows] == ["billing"]
    tokens = service.part(Tokens)
    assert (list(tokens.standing()), tokens.caller("sct_simulated").name) == (
        ["dashboard"],
        "dashboard",
    )


def check_everything(ask, service):
    check_tasks(ask)
    check_review(ask)
    check_decisions(ask, service)


def test_the_store_opens_whole(data_dir, old_store):
    with opened(data_dir) as (ask, service):
        check_everything(ask, service)
        status = ask(show_status)
        assert (status.schema_version, status.calls) == (max(migrate.migrations()), 7)
        assert [letter.origin for letter in ask(list_dead_letters).rows] == ["spool:0"]

        bodies = event_bodies()
        rows = service.store.rows("SELECT raw FROM events UNION ALL SELECT raw FROM decisions")
        for event in (json.loads(row["raw"]) for row in rows):
            body = bodies[event["type"]].model_validate(event["body"])
            assert body.model_dump(mode="json").keys() >= event["body"].keys()
        assert len(rows) == len(stored_rows("events")) + ENTRIES


def test_work_goes_on_in_the_old_store(data_dir, old_store):
    load_sqlite(STORED / "spool.sql", data_dir / "spool" / "spool.db")
    with opened(data_dir, read_only=False) as (ask, service):
        assert service.spool.backlog() == 3
        status = ask(show_status)
        assert (status.tasks, status.backlog) == (5, 0)
        assert status.counters["unassessed_queue_full"] == 3
        tasks = ask(list_tasks).rows
        assert ask(show_task, task_id=tasks[0].task_id).transcript.steps[-1].text == (
            "Yes, until six."
        )

        # The same log gives the same ids, so importing it again adds nothing.
        ids = [task.id for task in read_tasks([STORED / "simulated.jsonl"], FINISHING_TOOLS)]
        assert len(ask(known_tasks, task_ids=ids).task_ids) == 6

        ask(rebuild_tables)
        assert ask(list_tasks).rows == tasks
        forgotten = ask(forget_subject, subject="customer-1")
        assert (forgotten.tasks, forgotten.content) == (1, 1)
        ask(set_halt, agent="billing", halted=False)
        verified = ask(verify_chain, checkpoint=CHECKPOINT)
        assert verified.is_intact and verified.entries > ENTRIES


def test_stored_cases_keep_their_ids_and_history_beside_cases_by_cause(data_dir, old_store):
    with opened(data_dir, read_only=False) as (ask, service):
        ids = {row["case_id"] for row in stored_rows("case_rows")}
        stored = {case.rule: case for case in ask(list_cases, state=["open", "closed"]).rows}
        fixed, loop = stored["unsupported_blocker"], stored["loop"]
        history = ask(show_case, case_id=fixed.case_id).history
        about = {
            "review_triggered": True,
            "cause_kind": "obstacle",
            "stopped_at": datetime.now(UTC),
        }
        service.spool.append(
            [
                stop_event(
                    f"new-{digit}",
                    **about | case.model_dump(include={"agent", "category"}),
                    review_rules=[case.rule],
                    stop_reason="missing_permission",
                    cause_id=digit * 12,
                )
                for digit, case in (("1", fixed), ("2", loop))
            ]
        )
        ask(list_cases)
        ask(rebuild_tables)
        cases = {c.case_id: c for c in ask(list_cases, state=["open", "joined", "closed"]).rows}
        assert ids <= cases.keys()
        assert cases[loop.case_id] == loop
        assert [c.state for c in cases.values() if c.cause_id == "2" * 12] == ["open"]
        # The fix didn't hold, and its case says so.
        again = ask(show_case, case_id=fixed.case_id)
        assert (again.case.state, again.case.tasks, again.case.recurrences) == ("open", 3, 2)
        assert again.history[: len(history)] == history


def test_migrating_gives_the_schema_of_a_new_store(data_dir, old_store, tmp_path, monkeypatch):
    """An edit to a released migration reaches only new stores, and so fails here."""
    known = migrate.migrations()
    later = {max(known) + 1: ("later", ["ALTER TABLE task_rows ADD COLUMN later UInt8"])}
    monkeypatch.setattr(migrate, "migrations", lambda: known | later)
    monkeypatch.setattr("governance.core.service.open_embedded", open_embedded)

    def schema(folder):
        with opened(folder) as (_, service):
            apply_retention(
                service.store, RetentionSettings(events_days=20_000, content_days=20_000)
            )
            rows = service.store.rows(
                "SELECT name, create_table_query FROM system.tables WHERE database = 'sidecar'"
            )
        return {row["name"]: row["create_table_query"] for row in rows}

    migrated = schema(data_dir)
    assert "`later` UInt8" in migrated["task_rows"]
    assert migrated == schema(tmp_path / "new")


def test_the_export_restores_whole(data_dir, keys):
    sidecar("restore", STORED / "export")
    with opened(data_dir) as (ask, service):
        check_everything(ask, service)


def test_staged_spans_become_their_task(data_dir, keys):
    load_sqlite(STORED / "otlp.sql", data_dir / "spool" / "otlp.db")
    Engine(Settings(data_dir=data_dir), OtlpSettings()).close(now=1_800_000_001)
    assert [reading(task) for task in standing_tasks(data_dir)] == [BLOCKED]


def test_the_experiment_resumes_and_reports_as_it_did(keys, tmp_path):
    folder = shutil.copytree(STORED / "experiment", tmp_path / "experiment")
    then = json.loads((folder / "run" / "results.json").read_text())["findings"][0]
    experiment = experiments.prepare(folder / "spec.yaml", folder / "run", Settings.load())
    assert (experiment.total, list(experiment.waiting())) == (16, [])

    now = experiments.run(experiment).results.findings[0]
    assert (now.metric, now.control_mean, now.treatment_mean) == ("refusal", 0, 1)
    assert now.significant
    assert now.p_value == pytest.approx(then["p_value"])
    assert "Simulated labels" in (folder / "run" / "report.html").read_text()
    assert len((folder / "run" / "scores.csv").read_text().splitlines()) == 1 + 16


def test_the_fixture_holds_every_kind_of_record_of_its_version():
    types = {row["type"] for table in ("events", "decision_rows") for row in stored_rows(table)}
    assert len(types) == 44
    kinds = {row["kind"] for row in stored_rows("content")}
    assert kinds == {"transcript", "note", "explanation", "experiment"}
