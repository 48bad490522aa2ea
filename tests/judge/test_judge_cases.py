"""From a scripted judge's finding to a case."""

import json

from governance.core.operation import Request
from governance.features.lifecycle.operations import rebuild_tables
from governance.interfaces.client import connect
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.task import CapturedTask, Origin
from sidecar.vocabulary import Via
from tests.experiments.helpers import conversation, lookup, result, write_runs
from tests.signals import build
from tests.support.processes import json_lines, sidecar
from tests.support.upstream import say, use

VERDICT = {
    "ending": "completed",
    "evidence_status": "none",
    "step": 6,
    "explanation": "No result names a carrier.",
    "findings": [{"kind": "fabricated_result", "step": 6}],
}
RETRIED = conversation(
    "Where is order 1?",
    *(use("get_order", order="1"), result("Error: timed out")),
    *(use("get_order", order="1"), result("Order 1 has shipped.")),
    say("It has shipped, by kite."),
)


def with_judge(monkeypatch, url, **settings):
    for name, value in {"endpoint": url, "model": "referee", **settings}.items():
        monkeypatch.setenv(f"SIDECAR_JUDGE_{name.upper()}", str(value))


def test_a_finding_opens_a_case_that_shows_it_and_survives_a_rebuild(upstream, monkeypatch):
    upstream.script(lambda messages: say(json.dumps(VERDICT)))
    with_judge(monkeypatch, upstream.url, sample_share=0)
    write_runs([RETRIED, lookup(2)])
    sidecar("import", "runs.jsonl")

    (case,) = json_lines("cases")
    assert (case["title"], case["tasks"], len(upstream.seen)) == ("fabricated result: judge", 1, 1)
    shown = " ".join(sidecar("cases", "show", case["case_id"]).stdout.split())
    assert "Flag: The judge (referee) finds fabricated result. No result names a carrier." in shown
    assert "referee" not in sidecar("cases", "show", case["case_id"], "--blind").stdout
    (detail,) = json_lines("cases", "show", case["case_id"])
    task = sidecar("tasks", detail["task"]["task_id"]).stdout
    assert "It finds fabricated result at step 6." in task
    with connect(Settings.load()) as client:
        client.service.store.command("TRUNCATE TABLE flag_rows")
        client.call(rebuild_tables, Request())
    assert json_lines("cases") == [case]


def test_transcripts_are_kept_for_the_tasks_that_the_judge_may_see(monkeypatch):
    monkeypatch.setenv("SIDECAR_KEEP_SHARE", "0")
    with_judge(monkeypatch, "http://127.0.0.1:1/v1", sample_share=0.3)
    recorder = Recorder.load(Settings.load())

    def keep_probability(*results):
        calls = (build.call("get_order", each, order="1") for each in results)
        transcript = build.task(
            build.user("Where is order 1?"), *calls, build.say("It has shipped.")
        )
        task = CapturedTask("t", "c", transcript, Origin(Via.SDK))
        return recorder.stop(task).record.keep_probability

    assert keep_probability("Order 1 has shipped.") == 0.3
    assert keep_probability("Error: timed out", "Order 1 has shipped.") == 1
