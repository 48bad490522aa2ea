import csv
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from governance.core.decisions import Draft
from governance.features.audit.chain import stored_entries, verify
from governance.features.audit.operations import VerifyRequest, verify_chain
from governance.features.audit.settings_changes import record_settings
from governance.features.audit.wording import in_words
from governance.features.lifecycle.operations import ForgetRequest, forget_subject
from governance.features.tasks.operations import TaskRequest, show_task
from governance.features.tasks.transcript_access import TranscriptViewed
from governance.interfaces.cli.commands import audit
from sidecar.recording import Recorder
from sidecar.task import CapturedTask, Origin
from sidecar.transcript import Role, Step, Transcript
from tests.cases.fleet import Reviewer, excuse, record
from tests.support.store import NOON, local_client, stop_event


def decide(client, count, actor="ana"):
    drafts = [Draft(TranscriptViewed(task_id=str(n)), f"view:{n}") for n in range(count)]
    client.service.decisions.append(drafts, actor)


def test_every_kind_of_tampering_is_found_and_placed(data_dir):
    with local_client(data_dir) as client:
        decide(client, 5)
        key, store = client.service.decisions.key, client.service.store
        a, b, c, d, e = (text for text, _ in stored_entries(store))
        checkpoint = client.call(verify_chain, VerifyRequest()).checkpoint
        store.command(
            "ALTER TABLE decision_rows UPDATE actor = 'ben' WHERE sequence = 2"
            " SETTINGS mutations_sync = 2"
        )
        assert client.call(verify_chain, VerifyRequest()).faults == [
            "The entry after 1 was edited."
        ]

    def faults(*entries, key=key, checkpoint=None):
        return " ".join(verify([(each, True) for each in entries], key, checkpoint).faults)

    assert faults(a, b, c, d, e, checkpoint=checkpoint) == faults(a, b, c) == ""
    assert faults(a, b, c.replace("ana", "ben"), d, e) == "The entry after 2 was edited."
    assert faults(a, '{"actor": "ben", ' + b[1:], c) == "The entry after 1 was edited."
    assert faults(a, b, d, e).startswith("Entry 3 is missing")
    assert faults(c, d, e).startswith("Entries 1 to 2 are missing")
    assert "Entry 2 comes after 3" in faults(a, c, b, d, e)
    assert "it was truncated" in faults(a, b, c, checkpoint=checkpoint)
    assert "rewritten" in faults(a, b, c, d, e, checkpoint="5:" + "0" * 64)
    assert "right one" in faults(a, b, key=b"another key")


def test_views_erasures_and_settings_enter_the_chain_which_survives_erasure(data_dir, monkeypatch):
    with local_client(data_dir) as client:
        steps = [Step(Role.USER, "Hello"), Step(Role.ASSISTANT, "Hi.")]
        task = CapturedTask("t", "c", Transcript(steps), Origin("proxy", subject="ada"), NOON)
        recorder = Recorder.load(client.service.settings)
        client.service.spool.append(recorder.stop(task, keep_all=True).items)
        record_settings(client.service)
        for _ in range(2):
            client.call(show_task, TaskRequest(task_id="t"))
        client.call(forget_subject, ForgetRequest(subject="ada"))
        monkeypatch.setenv("SIDECAR_RETENTION_CONTENT_DAYS", "7")
        monkeypatch.setenv("SIDECAR_SIGNALS_FINISHING_TOOLS", "wrap_up")
        for _ in range(2):
            record_settings(client.service)
        viewed, forgotten, changed = client.service.decisions.after(0)
        assert client.call(verify_chain, VerifyRequest()).is_intact
    assert (viewed.body, forgotten.type) == ({"task_id": "t"}, "decision.subject_forgotten")
    assert changed.body["changed"] == ["retention.content_days", "signals.finishing_tools"]
    assert changed.body["values"]["retention.content_days"] == 7
    assert "wrap_up" not in json.dumps(changed.body)
    assert in_words(changed).outcome == (
        "retention.content_days = 7; signals.finishing_tools was set"
    )


@pytest.mark.parametrize("name", ['=HYPERLINK("x")<script>\x1b[2J'])
def test_an_export_shows_hostile_names_as_plain_text(data_dir, name):
    with local_client(data_dir) as client:
        client.service.spool.append([stop_event("t", agent=name)])
        decide(client, 2, actor=name)
    assert CliRunner().invoke(audit.app, ["export", "--out", "out"]).exit_code == 0
    page = Path("out/audit.html").read_text()
    assert "&lt;script&gt;\\x1b[2J" in page
    assert "<script>" not in page
    assert "All 2 entries were intact" in page
    for file, column in (("decisions", "actor"), ("rates", "agent")):
        with Path(f"out/{file}.csv").open(encoding="utf-8-sig") as rows:
            assert {row[column] for row in csv.DictReader(rows)} == {
                '\'=HYPERLINK("x")<script>\\x1b[2J'
            }


def test_an_export_says_who_decided_what_on_which_evidence(data_dir):
    with local_client(data_dir) as client:
        task_id, ana = record(client.service, excuse()), Reviewer(client.service)
        case = ana.act(ana.case("support"), "decide", [task_id], verdict="false_flag", note="<b>")
        ana.act(case, "undo")
        decide(client, 1)
        client.service.store.command(
            "ALTER TABLE decision_rows UPDATE raw = 'torn' WHERE sequence = 4"
            " SETTINGS mutations_sync = 2"
        )
    result = CliRunner().invoke(audit.app, ["export", "--out", "out"])
    assert (result.exit_code, "The entry after 3 was edited." in result.output) == (1, True)
    with Path("out/decisions.csv").open(encoding="utf-8-sig") as rows:
        _, decided, undone = csv.DictReader(rows)
    assert decided["subject"] == f"{case.title} in support"
    assert [decided[name] for name in ("actor", "outcome", "evidence", "undone_by")] == (
        ["ana", "false flag, closed", f"task {task_id}", "3"]
    )
    assert undone["outcome"] == "takes back entry 2"
    page = Path("out/audit.html").read_text()
    assert "<s>false flag, closed</s> undone by entry 3<q>&lt;b&gt;</q>" in page


def test_a_report_or_an_empty_file_is_neither_broken_nor_intact(data_dir):
    Path("decisions.csv").write_text("sequence,time\n1,now\n")
    Path("empty.jsonl").touch()
    assert "is a report" in str(
        CliRunner().invoke(audit.app, ["verify", "decisions.csv"]).exception
    )
    assert "no entries" in CliRunner().invoke(audit.app, ["verify", "empty.jsonl"]).output
