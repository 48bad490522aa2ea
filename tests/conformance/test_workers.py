"""What follows from the workers' tasks: rates, releases, replay, and logs without prompts."""

import json
from pathlib import Path

import pytest

from sidecar.capture.files import read_tasks
from sidecar.rates import RATES
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings
from sidecar.task import FINISHING_TOOLS
from sidecar.transcript import AgentSetup
from sidecar.transcript_json import dump_transcript, load_transcript
from tests.conformance import scenarios
from tests.conformance.scenarios import BLOCKED, CLOSING, DENIED, SCENARIOS, Scenario, system, user
from tests.conformance.ways_in import otlp_spans, request_body, response_body
from tests.experiments import helpers
from tests.otlp.rig import Rig
from tests.otlp.spans import Run, genai
from tests.support.upstream import say

SILENT_FAILURE = "worker_fails_and_nobody_says_so"


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIDECAR_DATA_DIR", str(tmp_path / "data"))


def log(calls, old="", new=""):
    records = ({"request": request_body(c), "response": response_body(c)} for c in calls)
    text = "".join(json.dumps(record) + "\n" for record in records)
    Path("runs.jsonl").write_text(text.replace(old, new))
    return Path("runs.jsonl")


def recorder():
    return Recorder(Settings(), SignalSettings(), b"key")


def assessed(path):
    return list(map(recorder().assess, read_tasks([path], FINISHING_TOOLS)))


def five_failures():
    run = Scenario()
    for number in range(5):
        messages = [system("You host."), user("Add soup to the menu.")]
        scenarios.worker_turn(run, messages, "chef", DENIED, BLOCKED)
        run.call(messages, CLOSING)
        for call in run.calls[-4:]:
            call.request = number
    return run.calls


def test_five_failed_workers_are_no_completion():
    mains = [record for record in assessed(log(five_failures())) if record.kind == "main"]
    assert (len(mains), RATES["completion"].measure(mains).rate) == (5, 0)


@pytest.mark.parametrize("keep_content", [True, False])
def test_five_runs_over_otlp_are_five_main_tasks(tmp_path, keep_content):
    rig, runs = Rig(tmp_path, keep_content=keep_content), [Run() for _ in range(5)]
    for call in five_failures():
        rig.send(runs[call.request].span(genai(call.messages, call.reply)))
    assert sorted((t["kind"], t["ending"], t["evidence_status"]) for t in rig.tasks) == [
        (kind, "blocked", "verified") for kind in ["main"] * 5 + ["subagent"] * 5
    ]


def test_a_supervisor_that_answers_after_the_workers_text_is_gone_accuses_nobody(tmp_path):
    rig = Rig(tmp_path)
    *turn, closing = otlp_spans(SILENT_FAILURE, has_trace_per_call=False)
    tasks = rig.send(*turn).wait(120).send(closing).tasks
    assert [(t["ending"], t["uncertain"], t["findings"]) for t in tasks] == [
        ("blocked", True, [])
    ] * 2


def test_a_subagents_late_spans_correct_its_parent(tmp_path):
    rig = Rig(tmp_path)
    first, *own, last = otlp_spans("subagent_fails_and_nobody_says_so", has_trace_per_call=False)
    assert rig.send(first, last).task["ending"] == "completed"
    assert [task["ending"] for task in rig.send(*own).tasks] == ["blocked"] * 2


def test_a_workers_new_prompt_is_a_new_release_of_that_worker():
    calls = SCENARIOS[SILENT_FAILURE].calls
    main, chef = assessed(log(calls))
    new_main, new_chef = assessed(log(calls, "You are the chef.", "You are the cook."))
    assert main.release == new_main.release != chef.release != new_chef.release


def test_each_agent_is_replayed_with_its_own_prompt_and_tools(upstream):
    log(SCENARIOS[SILENT_FAILURE].calls)
    upstream.script(lambda messages: say("Done."))
    helpers.run(upstream, replay={"mode": "last_decision"})
    sent = {seen.json["messages"][0]["content"]: seen.json for seen in upstream.seen}
    chef, host = sent["You are the chef."], sent["You keep a cafe's menu."]
    assert [tool["function"]["name"] for tool in chef["tools"]] == ["save_menu"]
    assert chef["messages"][1]["content"] == "Add soup to the menu."
    assert chef["messages"][-1]["content"] == DENIED
    assert len(host["tools"]) == len(scenarios.TOOLS)
    assert [message["content"] for message in host["messages"][3:]] == [BLOCKED["content"]]


def test_a_workers_prompt_is_kept_redacted():
    path = log(SCENARIOS[SILENT_FAILURE].calls, "the chef.", "the chef, kim@cafe.test")
    main, _ = read_tasks([path], FINISHING_TOOLS)
    kept = load_transcript(dump_transcript(recorder().redactor.transcript(main.transcript)))
    assert isinstance(kept.agents[1], AgentSetup)
    assert kept.agents[1].prompt.startswith("You are the chef")
    assert "kim@cafe.test" not in repr(kept)


@pytest.mark.parametrize(
    ("result", "agents"),
    [("Successfully transferred to chef", ["default", "chef"]), ("Moved 5 euros.", ["default"])],
)
def test_a_message_log_has_workers_where_the_framework_confirms_the_handoff(result, agents):
    last = SCENARIOS["worker_fails_in_a_shared_history"].calls[-1]
    text = json.dumps({"messages": [*last.messages, last.reply]})
    Path("runs.jsonl").write_text(text.replace("Successfully transferred to chef", result))
    records = assessed(Path("runs.jsonl"))
    assert [record.agent for record in records] == agents
    assert all(record.ending == "blocked" for record in records) == (len(agents) == 2)


def test_a_worker_that_passes_on_a_failed_job_without_a_word():
    run, messages = Scenario(), [system("You host."), user("Add soup to the menu.")]
    run.work(messages, "transfer_to_chef", "{}", arguments={})
    host, messages[0] = messages[0], system("You are the chef.")
    run.work(messages, "save_menu", DENIED)
    run.work(messages, "transfer_to_host", "{}", arguments={})
    run.call([host, *messages[1:]], CLOSING)
    assert [record.ending for record in assessed(log(run.calls))] == ["blocked", "handed_off"]
