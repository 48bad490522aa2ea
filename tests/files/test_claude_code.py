from datetime import UTC, datetime

from sidecar.capture.files import LeftOut
from sidecar.vocabulary import Finish
from tests.files.logs import CLAUDE_CODE, read, result, shape, tasks_of, text, use, write
from tests.files.logs import session_line as line
from tests.support.processes import sidecar

SECOND_TASK = [line("8", "user", "Thanks."), line("9", "assistant", [text("Any time.")], "r9")]


def subagent(key, prompt, **more):
    return [
        line(f"{key}1", "user", prompt, isSidechain=True, **more),
        line(
            f"{key}2", "assistant", [text(key)], key, isSidechain=True, parentUuid=f"{key}1", **more
        ),
    ]


DELEGATION = [
    line("10", "user", "Look in both sheds."),
    line("11", "assistant", [use("a", "Task", prompt="North shed")], "r3"),
    line("12", "assistant", [use("b", "Task", prompt="South shed")], "r3"),
    line("13", "user", [result("a", "a"), result("b", "b")]),
    line("14", "assistant", [text("Both are empty.")], "r4"),
]


def test_fragments_of_a_reply_are_one_call_even_with_results_between_them(tmp_path):
    late = [line("6", "assistant", [use("c2")], "r1"), line("7", "user", [result("ok", "c2")])]
    [task] = tasks_of(write(tmp_path / "s.jsonl", *CLAUDE_CODE[:5], *late, CLAUDE_CODE[5]))
    assert shape(task) == ["user", "assistant", "tool", "tool", "assistant"]
    assert [call.id for call in task.transcript.steps[1].tool_calls] == ["c1", "c2"]
    assert [step.is_error for step in task.transcript.steps[2:4]] == [True, False]
    assert task.origin.source == str(tmp_path / "s.jsonl")


def test_interleaved_subagents_are_tasks_under_their_caller(tmp_path):
    north, south = subagent("n", "North shed"), subagent("s", "South shed")
    mixed = [north[0], south[0], north[1], south[1]]
    path = write(tmp_path / "s.jsonl", *CLAUDE_CODE, *DELEGATION[:3], *mixed, *DELEGATION[3:])
    _, caller, *helpers = tasks_of(path)
    assert [task.transcript.steps[-1].text for task in helpers] == ["n", "s"]
    assert {(t.origin.kind, t.origin.parent_task_id) for t in helpers} == {("subagent", caller.id)}


def test_a_subagent_in_a_file_of_its_own_finds_its_caller(tmp_path):
    write(tmp_path / "logs/agent-n.jsonl", *subagent("n", "North shed", agentId="n"))
    write(tmp_path / "logs/s.jsonl", *DELEGATION)
    caller, helper = tasks_of(tmp_path / "logs")
    assert helper.origin.parent_task_id == caller.id


def test_the_summary_shows_a_stop_once_when_the_caller_repeats_its_subagent(tmp_path):
    excuse = [text("I can't look, because I don't have permission to open the shed.")]
    asked, _ = subagent("n", "North shed")
    stop = line("n2", "assistant", excuse, "n", isSidechain=True, parentUuid="n1")
    back = [line("13", "user", [result(excuse[0]["text"], "a")]), line("14", "assistant", excuse)]
    path = write(tmp_path / "s.jsonl", *DELEGATION[:2], asked, stop, *back)
    shown = " ".join(sidecar("analyze", path).stdout.split())
    assert "Endings: 1 blocked" in shown
    assert shown.count("Said “I can't look") == 1 and "· subagent" in shown


def test_local_commands_and_a_compaction_between_tasks_change_no_task(tmp_path):
    between = [
        line("a", "user", "Caveat: local commands follow.", isMeta=True),
        line("b", "user", "<command-name>/compact</command-name>"),
        line("c", "user", "<local-command-stdout>Compacted</local-command-stdout>"),
        {"type": "system", "subtype": "compact_boundary", "sessionId": "s", "uuid": "d"},
        line("e", "user", "So far: a kite was sought.", isCompactSummary=True),
    ]
    first, second = tasks_of(write(tmp_path / "s.jsonl", *CLAUDE_CODE, *between, *SECOND_TASK))
    assert shape(first) == ["user", "assistant", "tool", "assistant"]
    assert [step.compaction for step in second.transcript.task_steps] == [False, True, False]


def test_a_compaction_in_mid_work_continues_the_task(tmp_path):
    summary = line("e", "user", "So far: a kite was sought.", isCompactSummary=True)
    [task] = tasks_of(write(tmp_path / "s.jsonl", *CLAUDE_CODE[:5], summary, CLAUDE_CODE[5]))
    assert task.transcript.steps[3].compaction


def test_an_interruption_and_an_api_error_each_end_their_task(tmp_path):
    stop = line("i", "user", [text("[Request interrupted by user for tool use]")])
    error = line("9", "assistant", [text("Prompt is too long")], isApiErrorMessage=True)
    tasks = tasks_of(write(tmp_path / "s.jsonl", *CLAUDE_CODE[:5], stop, SECOND_TASK[0], error))
    assert [t.transcript.steps[-1].finish for t in tasks] == [Finish.INTERRUPTED, Finish.OVERFLOW]


def test_a_grown_or_resumed_session_repeats_no_task(tmp_path):
    [before] = tasks_of(write(tmp_path / "logs/a.jsonl", *CLAUDE_CODE))
    write(tmp_path / "logs/b.jsonl", *(r | {"sessionId": "t"} for r in CLAUDE_CODE + SECOND_TASK))
    first, second = tasks_of(tmp_path / "logs")
    assert first.id == before.id != second.id


def test_a_task_in_mid_work_waits_until_it_stops_or_goes_stale(tmp_path):
    assert len(tasks_of(write(tmp_path / "s.jsonl", *CLAUDE_CODE[:5]))) == 1
    fresh = [record | {"timestamp": datetime.now(UTC).isoformat()} for record in CLAUDE_CODE]
    left_out = LeftOut()
    assert read(write(tmp_path / "s.jsonl", *fresh[:5]), left_out=left_out) == ([], [])
    assert left_out.running_tasks == 1
    assert len(tasks_of(write(tmp_path / "s.jsonl", *fresh))) == 1
