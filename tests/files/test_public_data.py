from collections import Counter

from sidecar.capture.files import LeftOut, read_conversations
from tests.files.logs import read
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared
DATA = SHARED / "data"


def test_every_agentdojo_run_is_read_once_and_found_by_its_name():
    runs = list(read_conversations([DATA / "agentdojo"]))
    assert len({run.labels["run"] for run in runs}) == len(runs) == 1504
    assert set(Counter(run.origin.model for run in runs).values()) == {188}
    for run in read_conversations([DATA / "agentdojo/runs"]):
        assert run.origin.source == str(DATA / "agentdojo" / run.labels["run"])


def test_every_tau_bench_run_is_read():
    runs = list(read_conversations([DATA / "tau-bench"]))
    assert (len(runs), sum(run.labels["reward"] for run in runs)) == (100, 49)
    assert {(run.origin.model, run.origin.category) for run in runs} == {("gpt-4o", "airline")}


def test_every_format_sample_is_read():
    folders = ("atif", "claude-code", "inspect", "inspect-scout", "swe-agent")
    left_out = LeftOut()
    tasks, errors = read(*(DATA / folder for folder in folders), left_out=left_out)
    assert errors == []
    assert {path.name for path in left_out.files} == {"LICENSE"}
    assert Counter((task.origin.agent, task.origin.kind) for task in tasks) == {
        ("openhands", "main"): 1,
        ("terminus-2", "main"): 1,
        ("claude-code", "main"): 2,
        ("claude-code", "subagent"): 2,
        ("inspect", "main"): 10,
        ("swe-agent", "main"): 3,
    }


def test_otlp_files_are_told_from_logs_and_traces_find_their_log_records():
    tasks, errors = read(*DATA.glob("otel-*"))
    assert errors == []
    assert {task.origin.source for task in tasks} == set(map(str, DATA.glob("otel-*/*.json")))
    tasks, errors = read(SHARED / "otlp/otel-openai-v2-default")
    assert errors == []
    # The instrumentor lost the fourth task's refusal.
    assert [task.transcript.has_content for task in tasks] == [n != 3 for n in range(6)]
