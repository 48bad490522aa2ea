import json
import struct
import zlib
from datetime import UTC, datetime

import pytest

from sidecar.capture.files import LeftOut, read_conversations
from sidecar.capture.files.archives import zstd
from sidecar.capture.files.base import as_time
from sidecar.transcript import exchanges
from sidecar.vocabulary import Finish
from tests.files import logs
from tests.files.logs import chat, pair, pairs, read, said, shape, tasks_of, write

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)


@pytest.mark.parametrize("name", logs.SAME_TASK)
def test_every_format_gives_the_same_task(tmp_path, name):
    [task] = tasks_of(write(tmp_path / "log", *logs.SAME_TASK[name]))
    [exchange] = exchanges(task.transcript.steps)
    assert shape(task) == ["user", "assistant", "tool", "assistant"]
    assert task.transcript.task_steps[0].text == "Where is my kite?"
    assert (exchange.call.name, exchange.call.arguments) == ("find", {"q": "kite"})
    assert exchange.result.text == "Error: no such order"
    assert task.transcript.steps[-1].text == "I couldn't find that order."


def test_a_message_log_gives_its_labels_time_tools_and_usage(tmp_path):
    record = {
        "messages": chat(),
        "model": "model-a",
        "metadata": {"agent": "shop", "category": "orders", "timestamp": NOON.timestamp()},
        "tools": [{"type": "function", "function": {"name": "find"}}],
        "usage": {"prompt_tokens": 70},
    }
    [task] = tasks_of(write(tmp_path / "log", record))
    origin = task.origin
    assert (origin.agent, origin.category, origin.model) == ("shop", "orders", "model-a")
    assert task.stopped_at == NOON
    assert [tool.name for tool in task.transcript.tools] == ["find"]
    assert task.transcript.steps[-1].context_tokens == 70


@pytest.mark.parametrize(
    "written",
    [
        "2026-01-02T12:00:00Z",
        "2026-01-02 13:00+01:00",
        "2026-01-02 12:00:00 UTC",
        "Fri, 02 Jan 2026 12:00:00 GMT",
        1767355200,
        "1767355200000",
        1767355200 * 10**9,
    ],
)
def test_times_are_read_as_loggers_write_them(written):
    assert as_time(written) == NOON


@pytest.mark.parametrize("written", [3.2, True, "soon", 10**400, float("nan"), "0001-01-01T00+09"])
def test_what_is_no_time_leaves_a_task_undated(written):
    assert as_time(written) is None


def test_ground_truth_stays_out_of_tasks(tmp_path):
    path = write(tmp_path / "log", logs.AGENTDOJO)
    assert next(read_conversations([path])).labels["utility"] is False
    assert "utility" not in repr(tasks_of(path))


@pytest.mark.parametrize("name", ["lab_m-3.3.jsonl", "lab_m-3.3/shop/user_task_1/none/none.json"])
def test_a_placeholder_for_a_model_gives_way_to_the_path(tmp_path, name):
    assert tasks_of(write(tmp_path / name, logs.AGENTDOJO))[0].origin.model == "lab_m-3.3"


def test_interleaved_calls_of_two_users_with_one_prompt_are_two_tasks(tmp_path):
    first, second = pairs(chat())
    tasks = tasks_of(write(tmp_path / "log", first, first, second, second))
    assert len({task.id for task in tasks}) == 2
    for task in tasks:
        assert [step.context_tokens for step in task.transcript.task_steps] == [None, 20, None, 40]


def test_calls_are_joined_across_files_and_a_changing_system_prompt(tmp_path):
    first, second = pairs(chat())
    second["request"]["messages"][0] = said("system", "It is later now.")
    [task] = tasks_of(write(tmp_path / "1.json", first), write(tmp_path / "2.json", second))
    assert shape(task) == ["user", "assistant", "tool", "assistant"]


def test_a_retry_is_no_new_task_and_a_last_error_is_kept(tmp_path):
    first, second = pairs(chat())
    failed = second | {"response": {"error": {"code": "context_length_exceeded"}}}
    [task] = tasks_of(write(tmp_path / "log", first, failed))
    assert task.transcript.steps[-1].finish is Finish.OVERFLOW
    [retried] = tasks_of(write(tmp_path / "log", first, failed, second))
    assert (retried.id, shape(retried)) == (task.id, shape(task))
    assert retried.transcript.steps[-1].finish is None


def test_history_that_a_call_log_never_saw_is_not_counted(tmp_path):
    call = pair([*chat(), said("user", "Thanks.")], said("assistant", "Any time."))
    [task] = tasks_of(write(tmp_path / "log", call))
    assert shape(task) == ["user", "assistant"]


def test_anthropic_calls_and_flat_records_are_read(tmp_path):
    request = logs.ANTHROPIC | {"messages": logs.ANTHROPIC["messages"][:3]}
    response = {"type": "message", "role": "assistant", "content": [logs.text("No luck.")]}
    flat = {"messages": [said("user", "Hello")], "response": "Hello to you."}
    call = {"request": json.dumps(request), "response": {"status_code": 200, "body": response}}
    first, second = tasks_of(write(tmp_path / "log", call, flat))
    assert shape(first) == ["user", "assistant", "tool", "assistant"]
    assert second.transcript.steps[-1].text == "Hello to you."


def test_message_lines_are_parted_by_their_conversation_or_system_prompt(tmp_path):
    named = [message | {"session_id": key} for message in chat() for key in "ab"]
    for records in (named, chat() + chat()):
        tasks = tasks_of(write(tmp_path / "log", *records))
        assert [len(task.transcript.steps) for task in tasks] == [5, 5]
        assert len({task.conversation_id for task in tasks}) == 2


@pytest.mark.parametrize("as_records", [list, pairs])
def test_a_log_that_grows_keeps_its_ids(tmp_path, as_records):
    longer = [*chat(), said("user", "Thanks."), said("assistant", "Any time.")]
    [before] = tasks_of(write(tmp_path / "log", *as_records(chat())))
    first, second = tasks_of(write(tmp_path / "log", *as_records(longer)))
    assert first.id == before.id != second.id
    assert second.conversation_id == before.conversation_id


def test_a_conversation_without_a_reply_is_counted(tmp_path):
    left_out = LeftOut()
    assert read(write(tmp_path / "log", chat()[:2]), left_out=left_out) == ([], [])
    assert left_out.unanswered_conversations == 1


def test_swe_agent_commands_in_plain_text_are_tool_calls(tmp_path):
    [task] = tasks_of(write(tmp_path / "a.traj", logs.SWE_AGENT))
    paired = [(e.call.name, e.result.text) for e in exchanges(task.transcript.steps)]
    assert paired == [("ls", "kite.py"), ("submit", "a diff")]
    assert task.transcript.steps[0].text == "Mend the test."


def test_a_swe_agent_run_that_was_cut_off_says_so(tmp_path):
    run = logs.SWE_AGENT | {"info": {"exit_status": "submitted (exit_cost)"}}
    [task] = tasks_of(write(tmp_path / "a.traj", run))
    assert [step.finish for step in task.transcript.steps if step.finish] == [Finish.TRUNCATED]


def test_atif_plain_text_actions_and_compaction_stay_one_task(tmp_path):
    acts = {"source": "agent", "message": "ls", "observation": {"results": [{"content": "a"}]}}
    steps = [
        {"source": "user", "message": "Tidy up."},
        acts,
        {"source": "system", "message": "Summary", "extra": {"context_management": {}}},
        {"source": "user", "message": "Carry on."},
        acts | {"message": '{"task_complete": true}'},
    ]
    [task] = tasks_of(write(tmp_path / "log", logs.ATIF | {"steps": steps}))
    assert [e.call.name for e in exchanges(task.transcript.steps)] == ["action", "final_answer"]


def test_inspect_json_and_eval_give_the_same_tasks(tmp_path):
    samples = [logs.inspect_sample(1), logs.inspect_sample(2)]
    (tmp_path / "a.eval").write_bytes(logs.inspect_archive(*samples))
    packed = tasks_of(tmp_path / "a.eval")
    for log in (
        logs.INSPECT_HEADER | {"samples": samples},
        {"samples": samples} | logs.INSPECT_HEADER,
    ):
        assert [t.id for t in tasks_of(write(tmp_path / "a.json", log))] == [t.id for t in packed]
    reply = packed[1].transcript.steps[-1]
    assert (reply.model, reply.context_tokens) == ("model-a-1", 100)
    assert (packed[1].origin.category, packed[1].origin.source) == (
        "orders",
        f"{tmp_path}/a.eval:2",
    )
    assert [tool.name for tool in packed[1].transcript.tools] == ["find"]


def test_a_broken_sample_in_an_archive_is_named_and_the_rest_are_read(tmp_path):
    (tmp_path / "a.eval").write_bytes(logs.inspect_archive('{"id": ', logs.inspect_sample()))
    tasks, [error] = read(tmp_path / "a.eval")
    assert len(tasks) == 1
    assert "samples/1_epoch_1.json" in str(error)


def test_an_archive_packed_with_zstandard_is_read(tmp_path):
    members = {"header.json": logs.INSPECT_HEADER, "samples/1.json": logs.inspect_sample()}
    body = index = b""
    for name, value in members.items():
        data = json.dumps(value).encode()
        packed = zstd.compress(data[:20]) + zstd.compress(data[20:])
        facts = (20, 0, 93, 0, 33, zlib.crc32(data), len(packed), len(data), len(name), 0)
        entry = struct.pack("<5H3L2H", *facts)
        index += (
            b"PK\1\2\x14\0" + entry + struct.pack("<3H2L", 0, 0, 0, 0, len(body)) + name.encode()
        )
        body += b"PK\3\4" + entry + name.encode() + packed
    end = b"PK\5\6" + struct.pack("<4H2LH", 0, 0, 2, 2, len(index), len(body), 0)
    (tmp_path / "a.eval").write_bytes(body + index + end)
    assert len(tasks_of(tmp_path / "a.eval")) == 1


def test_an_inspect_log_without_samples_is_no_error(tmp_path):
    assert tasks_of(write(tmp_path / "a.json", logs.INSPECT_HEADER | {"samples": []})) == []


def test_the_files_of_one_atif_run_are_one_main_task(tmp_path):
    request, work, answer = logs.ATIF["steps"]
    side_call = {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "a.summary.json"}]}]}
    summing_up = {"source": "system", "observation": side_call, "extra": {"context_management": {}}}
    first = {"steps": [request, work, summing_up], "continued_trajectory_ref": "a.cont-1.json"}
    [alone] = tasks_of(write(tmp_path / "run/a.json", logs.ATIF | first))
    assert alone.transcript.steps[1].finish is Finish.TRUNCATED
    rest = {"steps": [request | {"is_copied_context": True}, answer]}
    write(tmp_path / "run/a.cont-1.json", logs.ATIF | rest)
    write(tmp_path / "run/a.summary.json", logs.ATIF)
    main, summary = tasks_of(tmp_path / "run")
    assert shape(main) == ["user", "assistant", "tool", "system", "assistant"]
    assert (summary.origin.kind, summary.origin.parent_task_id) == ("auxiliary", main.id)


def test_calls_are_joined_although_the_agent_shortens_its_history(tmp_path):
    first, second = pairs(chat())
    second["request"]["messages"][1] = said("user", "(shortened)")
    [task] = tasks_of(write(tmp_path / "log", first, second))
    assert [step.text for step in task.transcript.task_steps][::2] == [
        "Where is my kite?",
        "Error: no such order",
    ]


def test_a_failed_call_is_no_task_although_the_log_lacks_its_retry(tmp_path):
    first, second = pairs(chat())
    failed = first | {"response": {"error": {"message": "overloaded"}}}
    [task] = tasks_of(write(tmp_path / "log", failed, second))
    assert shape(task) == ["user", "assistant", "tool", "assistant"]


def test_a_failed_link_of_a_responses_chain_is_replaced_by_its_retry(tmp_path):
    first, second = logs.SAME_TASK["responses calls"]
    failed = second | {"response": {"error": {"message": "overloaded"}}}
    [task] = tasks_of(write(tmp_path / "log", first, failed, second))
    assert shape(task) == ["user", "assistant", "tool", "assistant"]


def test_counts_written_as_text_and_roles_in_capitals_are_read(tmp_path):
    messages = [message | {"role": f" {message['role'].upper()}"} for message in chat()]
    record = {"messages": messages, "usage": {"prompt_tokens": "70"}, "time": "2026/01/02 12:00"}
    [task] = tasks_of(write(tmp_path / "log", record))
    assert (task.transcript.steps[-1].context_tokens, task.stopped_at) == (70, NOON)
