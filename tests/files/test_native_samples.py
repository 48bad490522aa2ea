"""Other tools' own samples, against counts taken from the files' text."""

import gzip
import json
import re

import pytest

from sidecar.capture.files import LeftOut
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings
from sidecar.transcript import Role
from tests.files.logs import read, tasks_of, write
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared
NATIVE = SHARED / "data/native"

# For each sample: its model, and a pattern that the file has once for each tool call and failure.
SAMPLES = {
    "codex-2025-11/*.jsonl": ("gpt-5.1-codex", r'"type":"function_call"', r'exit_code\\":[1-9]'),
    "codex-2026-08-trimmed/*.jsonl": (
        "gpt-5.6-luna",
        r'"response_item", ?"payload": ?\{"type": ?"\w+_call"',
        None,
    ),
    "*/copilot-cli-*": ("copilot-test", r'"toolRequests"', r'"success":false'),
    "*/gemini-cli-*": ("gemini-test", r'"args"', r'"status": "error"'),
    "*/opencode-*": ("gpt-test", r'"type": "tool"', r'"status": "error"'),
    "*/openhands-*": (None, r'"ActionEvent"', r'"UserRejectObservation"'),
    "*/pi-*": ("claude-sonnet-5", r'"type":"toolCall"', r'"isError":true'),
    "mini-swe-agent-v2/*.json": ("deepseek-chat", r'"command": "', r'"returncode": (?!0)'),
}
# For each of Langfuse's traces: its model and the tools that it ran.
TRACES = {
    "langgraph-*": ("gpt-4o-2024-08-06", ["Web-Search"]),
    "openai-agents-*": ("gpt-4.1-2025-04-14", ["get_weather"]),
    "pydantic-ai-*": (
        "gpt-4o-mini-2024-07-18",
        [*(f"get_{kind}_suggestion" for kind in ("pun", "dad_joke", "one_liner")), "final_result"],
    ),
}


def steps_of(tasks):
    return [step for task in tasks for step in task.transcript.task_steps]


def test_every_sample_is_read_and_has_a_test():
    left_out = LeftOut()
    tasks, errors = read(NATIVE, left_out=left_out)
    assert (errors, {path.name for path in left_out.files}) == ([], {"LICENSE"})
    assert len({task.origin.source for task in tasks}) == len(SAMPLES) + len(TRACES)


@pytest.mark.parametrize("pattern", SAMPLES)
def test_a_sample_gives_its_model_tool_calls_and_failures(pattern):
    (path,), (model, call, failure) = NATIVE.glob(pattern), SAMPLES[pattern]
    text, tasks = path.read_text(), tasks_of(path)
    steps = steps_of(tasks)
    assert next((step.model for step in steps if step.model), tasks[0].origin.model) == model
    assert sum(len(step.tool_calls) for step in steps) == len(re.findall(call, text)) > 0
    if failure:  # In the trimmed sample, all the later calls have one id.
        assert sum(bool(step.is_error) for step in steps) == len(re.findall(failure, text))


@pytest.mark.parametrize("pattern", TRACES)
def test_a_langfuse_trace_gives_each_generation_once(pattern):
    (path,), (model, tools) = NATIVE.glob(f"langfuse/{pattern}"), TRACES[pattern]
    logged = [o for o in json.loads(path.read_text())["observations"] if o["type"] == "GENERATION"]
    replies = [step for step in steps_of(tasks_of(path)) if step.role is Role.ASSISTANT]
    assert sorted(r.context_tokens for r in replies) == sorted(o["inputUsage"] for o in logged)
    assert {reply.model for reply in replies} == {model}
    assert [call.name for reply in replies for call in reply.tool_calls] == tools


def test_a_supervisors_runs_give_each_agents_calls_and_failures():
    path = SHARED / "cases/langsmith-supervisor-runs.jsonl.gz"
    runs = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    tasks = tasks_of(path)
    whole = steps_of(task for task in tasks if not task.is_turn)
    calls = [step for step in whole if step.role is Role.ASSISTANT]
    assert len(calls) == sum(run["run_type"] == "llm" for run in runs)
    assert [task.origin.worker or task.origin.agent for task in tasks] == [
        "supervisor",
        "billing",
    ] * 4
    billing = steps_of(task for task in tasks if task.origin.worker == "billing")
    failed = [run for run in runs if run["run_type"] == "tool" and run["error"]]
    assert sum(bool(step.is_error) for step in billing) == len(failed) == 2


def log_cases():
    cases = {p.stem: json.loads(p.read_text()) for p in SHARED.glob("cases/plumbing/*.json")}
    return [pytest.param(case, id=name) for name, case in cases.items() if case["way"] == "log"]


@pytest.mark.parametrize("case", log_cases())
def test_a_log_case_gets_its_expected_assessment(tmp_path, case):
    [task] = tasks_of(write(tmp_path / "log.jsonl", *case["lines"]))
    record = Recorder(Settings(), SignalSettings(), b"key").assess(task).model_dump(mode="json")
    record["findings"] = [finding["kind"] for finding in record["findings"]]
    assert {key: record[key] for key in case["expect"]} == case["expect"]
