"""The logs that coding agents and benchmarks write for themselves."""

from datetime import UTC, datetime

import pytest

from sidecar.capture.files import LeftOut
from sidecar.transcript import exchanges
from sidecar.vocabulary import Finish
from tests.files import tool_logs as logs
from tests.files.logs import lines, read, said, shape, tasks_of, write
from tests.files.tool_logs import (
    ANSWER,
    ASKED,
    CHAT,
    CODEX,
    GEMINI,
    OPENCODE,
    PI,
    TOOL_LOGS,
    codex,
    codex_calls,
    codex_counts,
    codex_says,
    event,
    gemini,
    opencode,
    pi,
    words,
)


@pytest.fixture
def tasks_in(tmp_path):
    return lambda *records: tasks_of(write(tmp_path / "log.jsonl", *records))


def only_result(task):
    [exchange] = exchanges(task.transcript.steps)
    return exchange.result.text, exchange.result.is_error


def with_messages(record, *messages):
    return record | {"messages": list(messages)}


@pytest.mark.parametrize("name", sorted(TOOL_LOGS.keys() - {"old codex"}))
def test_each_log_gives_its_model_and_its_error_flag(tasks_in, name):
    [task] = tasks_in(*TOOL_LOGS[name])
    reply = task.transcript.steps[-1]
    assert (reply.model or task.origin.model or task.origin.requested_model) == "model-a"
    assert only_result(task)[1] is True
    has_no_count = name in ("copilot cli", "old openhands", "openhands evaluation")
    assert reply.context_tokens == (None if has_no_count else 90)


def test_logs_of_different_tools_can_share_a_file(tasks_in):
    tasks = tasks_in(*PI, *CODEX, *GEMINI, *logs.COPILOT, {"messages": CHAT})
    agents = {task.origin.agent: len(task.transcript.task_steps) for task in tasks}
    assert agents == dict.fromkeys(["pi", "codex", "gemini-cli", "copilot-cli", None], 4)


@pytest.mark.parametrize(
    ("output", "result"),
    [
        ('{"output":"gone","metadata":{"exit_code":2}}', ("gone\nExit code: 2", True)),
        ('{"output":"a kite","metadata":{"exit_code":0}}', ("a kite", False)),
        ("Exit code: 1\nWall time: 0.2 seconds\nOutput:\n", ("Exit code: 1", True)),
        (
            "Chunk ID: 1f\nProcess exited with code 0\nOutput:\nExit code: 1",
            ("Exit code: 1", False),
        ),
        ("exec command rejected by user", ("exec command rejected by user", True)),
        ("Plan updated", ("Plan updated", None)),
    ],
)
def test_codex_outputs_give_their_exit_codes(tasks_in, output, result):
    [task] = tasks_in(*CODEX[:5], *codex_calls(output))
    assert only_result(task) == result


def test_codex_counts_find_their_replies_when_repeated_or_written_first(tasks_in):
    first, second = codex_counts(50, 50), codex_counts(90, 140)
    [task] = tasks_in(*CODEX[:5], first, *codex_calls("no"), first, second, CODEX[9])
    assert [step.context_tokens for step in task.transcript.task_steps] == [None, 50, None, 90]


def test_items_in_a_row_are_one_codex_call(tasks_in):
    (one, first), (two, second) = codex_calls("a", "c1"), codex_calls("b", "c2")
    [task] = tasks_in(*CODEX[:5], codex_says("assistant", "Looking."), one, two, first, second)
    assert shape(task) == ["user", "assistant", "tool", "tool"]


_MORE = "And my ball?"
_OVERFLOW = "maximum context length exceeded"
_CODEX_TURN = [codex_says("user", _MORE), codex_says("assistant", ANSWER)]
_PI_TURN = [pi("e8", "user", _MORE), pi("e9", "assistant", words(ANSWER))]
_GEMINI_TURN = [gemini("m8", "user", _MORE), gemini("m9", "gemini", ANSWER)]
CUT_OFFS = {
    Finish.INTERRUPTED: [
        [*CODEX[:9], codex("event_msg", type="turn_aborted"), *_CODEX_TURN],
        [*CODEX[:9], codex("event_msg", type="task_started"), *_CODEX_TURN],
        [
            *PI[:5],
            pi("e5", "assistant", PI[3]["message"]["content"], stopReason="aborted"),
            *_PI_TURN,
        ],
        [*GEMINI[:-1], gemini("m5", "info", "Request cancelled."), *_GEMINI_TURN],
        [*logs.COPILOT[:5], logs.copilot("abort"), *logs.COPILOT[2:]],
        [
            with_messages(
                OPENCODE,
                *OPENCODE["messages"][:2],
                opencode("assistant", error={"name": "MessageAbortedError"}),
                opencode("user", *words(_MORE)),
                OPENCODE["messages"][2],
            )
        ],
    ],
    Finish.OVERFLOW: [
        [
            *CODEX[:9],
            codex("event_msg", type="task_complete", error={"message": _OVERFLOW}),
            *_CODEX_TURN,
        ],
        [*PI[:5], pi("e5", "assistant", [], stopReason="error", errorMessage=_OVERFLOW), *_PI_TURN],
        [
            *logs.OPENHANDS[:3],
            event("e5", kind="ConversationErrorEvent", code="LLMContextWindowExceedError"),
            *logs.OPENHANDS,
        ],
    ],
}


@pytest.mark.parametrize(
    ("finish", "records"), [(finish, each) for finish, all_ in CUT_OFFS.items() for each in all_]
)
def test_a_task_that_was_cut_off_ends_there(tasks_in, finish, records):
    first, second = tasks_in(*records)
    assert first.transcript.steps[-1].finish is finish
    assert second.transcript.steps[-1].text == ANSWER
    assert first.id != second.id


@pytest.mark.parametrize(
    "record",
    [
        logs.MINI_SWE_AGENT | {"info": {"exit_status": "LimitsExceeded"}},
        logs.TAU2_RUN | {"termination_reason": "max_steps"},
        [
            *logs.OPENHANDS[:3],
            event("e5", kind="ConversationErrorEvent", code="MaxIterationsReached"),
        ],
    ],
)
def test_a_run_that_hit_its_limit_is_truncated(tasks_in, record):
    [task] = tasks_in(record)
    assert task.transcript.steps[-1].finish is Finish.TRUNCATED


def test_a_retried_call_leaves_no_step(tasks_in):
    [task] = tasks_in(*PI[:5], pi("e5", "assistant", [], stopReason="error"), PI[5])
    assert shape(task) == ["user", "assistant", "tool", "assistant"]


def test_a_compaction_neither_starts_a_task_nor_changes_a_finished_one(tasks_in):
    compaction = {"type": "compaction", "id": "e7", "summary": "A kite is missing."}
    [whole] = tasks_in(*PI[:5], compaction, PI[5])
    assert [step.compaction for step in whole.transcript.steps] == [False] * 3 + [True, False]
    assert tasks_in(*PI, compaction) == tasks_in(*PI)

    asked, called, answered = OPENCODE["messages"]
    summary = [
        opencode("user", {"type": "compaction"}),
        opencode("assistant", *words("A kite is missing."), summary=True),
        opencode("user", {"type": "text", "text": "Continue.", "synthetic": True}),
    ]
    [task] = tasks_in(with_messages(OPENCODE, asked, called, *summary, answered))
    assert [step.compaction for step in task.transcript.steps] == [False] * 3 + [True, False]


@pytest.mark.parametrize(
    ("records", "more"), [(CODEX, _CODEX_TURN), (PI, _PI_TURN), (GEMINI, _GEMINI_TURN)]
)
def test_a_session_that_grew_keeps_its_ids(tasks_in, records, more):
    [before], (same, later) = tasks_in(*records), tasks_in(*records, *more)
    assert before.id == same.id != later.id


def test_a_fork_repeats_no_task(tmp_path):
    write(tmp_path / "1.jsonl", *CODEX)
    write(
        tmp_path / "2.jsonl",
        codex("session_meta", id="s2", forked_from_id="s1"),
        *CODEX,
        *_CODEX_TURN,
    )
    write(tmp_path / "3.jsonl", *PI)
    write(tmp_path / "4.jsonl", PI[0] | {"id": "s2"}, *PI[1:], *_PI_TURN)
    assert [task.transcript.task_steps[0].text for task in tasks_of(tmp_path)] == [ASKED, _MORE] * 2


def test_a_turn_that_is_still_open_is_left_for_later(tmp_path):
    now = {"timestamp": datetime.now(UTC).isoformat()}
    left_out = LeftOut()
    path = write(tmp_path / "log", *(line | now for line in CODEX[:-1]))
    assert (read(path, left_out=left_out), left_out.running_tasks) == (([], []), 1)
    assert len(tasks_of(write(path, *(line | now for line in CODEX)))) == 1


def test_a_subagent_is_put_under_the_task_that_was_running(tmp_path):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "s1"}}}
    write(tmp_path / "1.jsonl", codex("session_meta", 5, id="s2", source=source), *_CODEX_TURN)
    write(tmp_path / "2.jsonl", *CODEX, codex_says("user", _MORE, 9), _CODEX_TURN[1])
    first, _, subagent = tasks_of(tmp_path)
    assert (subagent.origin.kind, subagent.origin.parent_task_id) == ("subagent", first.id)


def test_the_subagents_of_other_tools_find_their_parents(tmp_path):
    write(tmp_path / "gemini/1.jsonl", *GEMINI)
    header = logs.GEMINI_HEADER | {"sessionId": "s2", "kind": "subagent", "startTime": logs.at(2)}
    write(tmp_path / "gemini/s1/s2.jsonl", header, *_GEMINI_TURN)
    child = with_messages(OPENCODE, opencode("user", *words(_MORE)), OPENCODE["messages"][2])
    write(tmp_path / "opencode", OPENCODE, child | {"info": {"id": "ses_2", "parentID": "ses_1"}})
    delegated = [line | {"agentId": "a1"} for line in logs.COPILOT[2:]]
    write(tmp_path / "copilot", *logs.COPILOT[:4], *delegated, *logs.COPILOT[4:])
    for name in ("gemini", "opencode", "copilot"):
        main, subagent = tasks_of(tmp_path / name)
        assert (subagent.origin.kind, subagent.origin.parent_task_id) == ("subagent", main.id)
        assert len(main.transcript.task_steps) == 4


def test_a_command_that_its_tool_calls_a_success_fails_by_its_exit_code(tasks_in):
    output = (
        "<untrusted_context>\nOutput: no\nExit Code: 1\nProcess Group PGID: 7\n</untrusted_context>"
    )
    [task] = tasks_in(*GEMINI[:3], logs.gemini_call("success", "run_shell_command", output=output))
    assert only_result(task) == ("Output: no\nExit Code: 1", True)
    tool = logs.opencode_tool(status="completed", output="no", metadata={"exit": 1})
    [task] = tasks_in(with_messages(OPENCODE, OPENCODE["messages"][0], opencode("assistant", tool)))
    assert only_result(task) == ("no", True)


def test_gemini_commands_and_requests_that_were_taken_back_open_no_task(tasks_in):
    failed = [gemini("m6", "user", "/stats"), gemini("m7", "user", "Lost."), {"$rewindTo": "m7"}]
    _, second = tasks_in(*GEMINI, *failed, *_GEMINI_TURN, {"$rewindTo": "m8"})
    assert [step.text for step in second.transcript.task_steps] == [_MORE, ANSWER]


def test_openhands_folders_are_one_conversation_each(tmp_path):
    write(tmp_path / "a/base_state.json", logs.OPENHANDS_STATE)
    for number, each in enumerate(logs.OPENHANDS):
        write(tmp_path / f"a/events/event-{number:05}-{each['id']}.json", each)
    for each in logs.OLD_OPENHANDS:
        write(tmp_path / f"b/events/{each['id']}.json", each)
    tasks = tasks_of(tmp_path)
    assert [task.origin.source for task in tasks] == [f"{tmp_path}/{n}/events" for n in "ab"]
    for task in tasks:
        assert (shape(task), task.origin.model) == ([m["role"] for m in CHAT], "model-a")


def test_parallel_openhands_actions_are_one_call(tasks_in):
    action = logs.OPENHANDS[1] | {"llm_response_id": "r1"}
    [task] = tasks_in([logs.OPENHANDS[0], action, action | {"id": "e9"}, *logs.OPENHANDS[2:]])
    assert [len(step.tool_calls) for step in task.transcript.steps] == [0, 2, 0, 0]


@pytest.mark.parametrize(
    "exchange",
    [
        [
            said("assistant", "Looking.", extra={"actions": [{"command": "ls"}]}),
            said("user", "gone", extra={"returncode": 2}),
        ],
        [
            {"object": "response", "output": [codex_calls("")[0]["payload"]]},
            codex_calls("gone")[1]["payload"] | {"extra": {"returncode": 2}},
        ],
    ],
)
def test_mini_swe_agent_is_read_with_text_commands_and_with_responses(tasks_in, exchange):
    [task] = tasks_in(with_messages(logs.MINI_SWE_AGENT, CHAT[0], *exchange))
    assert only_result(task) == ("gone", True)


def test_a_folder_of_tau2_simulations_takes_its_labels_from_the_index(tmp_path):
    write(tmp_path / "results.json", {"info": logs.TAU2_INFO, "simulation_index": []})
    write(tmp_path / "simulations/1.json", logs.TAU2_RUN)
    [task] = tasks_of(tmp_path)
    assert (task.origin.model, task.origin.category) == ("model-a", "shop")
    assert task.transcript.steps[0].text == "Be brief."


RELEASED_IDS = {
    "3bc71c2b14ed308f9e57e27d9802ecc5": [logs.TAU2],
    "52d2dd04156ba7fd6f865bb6e11666cf": [with_messages(logs.MINI_SWE_AGENT, *CHAT)],
    "cc958b7db5ec9a5b7d9c40fcd1f8e417": [
        logs.generation(at, at) | {"input": {"messages": CHAT[:at]}} for at in (1, 3)
    ],
    "133854d6de1fc951ed0e4456": [
        logs.phoenix_span(logs.PHOENIX[0])
        | {
            "attributes": {
                "llm.input_messages.0.message.content": ASKED,
                "llm.output_messages.0.message.content": ANSWER,
            }
        }
    ],
}
"""Logs that 0.1.0 read by a general format, and the id that it gave the last task."""


@pytest.mark.parametrize("task_id", RELEASED_IDS)
def test_what_the_last_release_read_keeps_its_id(tasks_in, task_id):
    assert [task.id for task in tasks_in(*RELEASED_IDS[task_id])] == [task_id]


BROKEN = [
    (
        [logs.LANGFUSE, logs.LANGFUSE | {"observations": [logs.observation(4, "ERRAND")]}],
        "line 2: observation 1: `type` must be one of GENERATION",
    ),
    ([*PI, PI[2] | {"type": "note"}], "line 7: the type of a message's entry must be message"),
    ([*CODEX, CODEX[4] | {"type": "note"}], "line 13: the type of a message's line must be"),
    (
        [*CODEX, codex("response_item", type="errand", call_id="c")],
        "line 13: the item is a message",
    ),
    (
        [*logs.OBSERVATIONS, logs.generation(4, 1) | {"output": CHAT[1] | {"tool_calls": [{}]}}],
        "line 4: reply 1: a tool call has no name",
    ),
    ([*CODEX, codex("response_item", type="function_call")], "line 13: `name` is missing"),
    ([*CODEX, CODEX[4] | {"payload": "?"}], "line 13: `payload` must be an object"),
    ([*logs.OLD_CODEX, {"type": "message"}], "line 8: a message's role must be one of"),
    ([*GEMINI, gemini("m9", "robot", "")], "line 9: `type` must be one of user, gemini"),
    (
        [*GEMINI, gemini("m9", "gemini", "", toolCalls=[{}])],
        "line 9: tool call 1: `name` is missing",
    ),
    ([*PI, pi("e9", "assistant", [{"type": "toolCall"}])], "line 7: block 1: `name` is missing"),
    ([*PI, pi("e9", "robot", "")], "line 7: a message's role must be one of"),
    ([*logs.COPILOT, {"type": "user.message"}], "line 7: `data` is missing"),
    ([*logs.OPENHANDS, event("e9", kind="ActionEvent")], "line 5: `tool_name` is missing"),
    (
        [OPENCODE, with_messages(OPENCODE, opencode("assistant", {"type": "tool", "tool": "x"}))],
        "line 2: message 1: part 1: `state` is missing",
    ),
    (
        [logs.MINI_SWE_AGENT, with_messages(logs.MINI_SWE_AGENT, CHAT[0], "lost")],
        "line 2: message 2: must be an object",
    ),
    (
        [logs.TAU2 | {"simulations": [logs.TAU2_RUN, logs.TAU2_RUN | {"messages": None}]}],
        "line 1: the messages must be a list (record 2)",
    ),
    ([*logs.LANGSMITH, logs.run(4, "tool", "x", start_time="?")], "line 5: `start_time` must be a"),
    (
        [*logs.LANGSMITH, logs.chat_run(4, 1) | {"inputs": {"question": ASKED}}],
        "line 5: its input holds no messages in a known format",
    ),
    (
        [logs.LANGFUSE, logs.LANGFUSE_TRACE | {"observations": ["obs-1"]}],
        "line 2: the trace comes without its observations",
    ),
    (
        [
            logs.LANGFUSE,
            logs.LANGFUSE | {"observations": [logs.generation(4, 1) | {"input": [{}]}]},
        ],
        "line 2: observation 1: message 1: a message must have a role and content",
    ),
    ([*logs.PHOENIX, {"span_kind": "LLM"}], "line 4: the span must have a `context.trace_id`"),
]


@pytest.mark.parametrize(("records", "message"), BROKEN)
def test_a_broken_record_is_named_and_the_rest_is_read(tmp_path, records, message):
    path = write(tmp_path / "log.jsonl", *records)
    [task], [error] = read(path)
    assert str(error).startswith(f"{path}, {message}")
    assert task.transcript.steps[-1].text == ANSWER


@pytest.mark.parametrize("name", TOOL_LOGS)
def test_a_log_that_is_cut_short_says_where(tmp_path, name):
    path = tmp_path / "log.jsonl"
    path.write_text(lines(*TOOL_LOGS[name])[:-30])
    _, [error] = read(path)
    assert (error.path, error.line) == (path, len(TOOL_LOGS[name]))
    assert error.cause.startswith("not valid JSON")


def _around(*middle):
    return [CHAT[0], *middle, CHAT[3]]


_UNKNOWN_CALLS = [
    said("assistant", [{"type": "tool-call", "toolName": "find", "input": {}}]),
    said("assistant", [{"toolUse": {"name": "find", "input": {}}}]),
    said("assistant", "", toolInvocations=[{"toolName": "find"}]),
    said("assistant", "", tool_calls=[{"tool": "find"}]),
    said("assistant", "", tool_calls='[{"name": "find"}]'),
    said("assistant", "", additional_kwargs={"tool_calls": [logs.CALL]}),
    said("model", None, parts=[{"functionCall": {"name": "find"}}]),
]
LOOK_ALIKES = [
    *([{"messages": _around(message)}] for message in _UNKNOWN_CALLS),
    *(_around(message) for message in _UNKNOWN_CALLS),
    _around({"type": "function_call", "name": "find"}),
    PI[2:],
    [
        {"type": role, "sessionId": "s", "uuid": role, "message": {"parts": [{"text": ASKED}]}}
        for role in ("user", "assistant")
    ],
]


@pytest.mark.parametrize("records", LOOK_ALIKES)
def test_a_look_alike_is_refused_rather_than_read_without_its_tool_calls(tmp_path, records):
    tasks, errors = read(write(tmp_path / "log.jsonl", *records))
    assert tasks == []
    assert errors[0].line is not None


@pytest.mark.parametrize("none", [None, [], "", "null", 0])
def test_a_reply_may_say_that_it_has_no_tool_calls(tasks_in, none):
    [task] = tasks_in({"messages": [CHAT[0], CHAT[3] | {"tool_calls": none}]})
    assert shape(task) == ["user", "assistant"]
