import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.capture.files import LeftOut, opening, read_conversations, scanning, total_bytes
from tests.files.logs import chat, lines, read, said, tasks_of, write

RECORDS = [{"messages": chat(f"Where is kite {n}?"), "score": 1.0} for n in range(3)]
LAYOUTS = {
    "lines": lines(*RECORDS),
    "array": json.dumps(RECORDS),
    "compact array": json.dumps(RECORDS, separators=(",", ":")),
    "indented array": json.dumps(RECORDS, indent=2),
    "array of lines": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
    "documents": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}
_LOOSE = json.dumps(RECORDS, ensure_ascii=False, sort_keys=True, indent=1).replace("1.0", "1")
ENCODINGS = {
    **{name: text.encode() for name, text in LAYOUTS.items()},
    **{name: _LOOSE.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "crlf and blank lines": LAYOUTS["lines"].replace("\n", "\r\n\r\n").encode(),
    "fence and comments": f"```json\n# Monday\n// all\n{LAYOUTS['lines']}```".encode(),
    "gzip": gzip.compress(LAYOUTS["lines"].encode()),
    "joined gzip": b"".join(gzip.compress(lines(record).encode()) for record in RECORDS),
}


def requests(tasks):
    return [task.transcript.steps[1].text[-2] for task in tasks]


@pytest.mark.parametrize("name", ENCODINGS)
def test_ids_come_from_the_content_alone(tmp_path, name):
    expected = [task.id for task in tasks_of(write(tmp_path / "a.jsonl", *RECORDS))]
    (tmp_path / "moved").write_bytes(ENCODINGS[name])
    tasks = tasks_of(tmp_path / "moved")
    assert [task.id for task in tasks] == expected
    assert [task.origin.source for task in tasks] == [f"{tmp_path}/moved:{n}" for n in (1, 2, 3)]


def test_equal_records_count_in_one_file_but_not_in_its_copy(tmp_path):
    paths = [write(tmp_path / name, chat(), chat()) for name in ("a.jsonl", "b.jsonl")]
    left_out = LeftOut()
    tasks, _ = read(*paths, left_out=left_out)
    assert (len({task.id for task in tasks}), left_out.repeated_tasks) == (2, 2)


def test_lines_may_end_in_a_carriage_return(tmp_path):
    (tmp_path / "a").write_bytes(LAYOUTS["lines"].replace("1?", '"').replace("\n", "\r").encode())
    tasks, [error] = read(tmp_path / "a")
    assert (requests(tasks), error.line) == (["0", "2"], 2)


@pytest.mark.parametrize("is_whole", [True, False])
def test_keys_may_be_in_another_case_but_arguments_keep_theirs(tmp_path, is_whole):
    call = {"Id": "c1", "Function": {"Name": "find", "Arguments": {"orderId": 7}}}
    messages = [
        {"Role": "user", "Content": "Find it.", "Model": "m"},
        {"role": "assistant", "content": None, "toolCalls": [call]},
        {"role": "tool", "toolCallId": "c1", "content": "Shipped."},
        {"role": "assistant", "Content": [{"Type": "text", "Text": "It has shipped."}]},
    ]
    records = [{"Model": "m", "Messages": messages}] if is_whole else messages
    (task,) = tasks_of(write(tmp_path / "a.jsonl", *records))
    _, asked, result, reply = task.transcript.steps
    assert (asked.tool_calls[0].name, asked.tool_calls[0].arguments) == ("find", {"orderId": 7})
    assert (task.origin.model, result.call_id, reply.text) == ("m", "c1", "It has shipped.")


def test_a_single_document_is_named_by_its_path(tmp_path):
    assert tasks_of(write(tmp_path / "a.json", chat()))[0].origin.source == f"{tmp_path}/a.json"


@pytest.mark.parametrize("broken", [0, 1, 2])
@pytest.mark.parametrize("damage", ['kite {}?" oops', "kite {}?"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_broken_record_is_placed_and_the_rest_are_read(tmp_path, layout, damage, broken):
    text = LAYOUTS[layout].replace(f'kite {broken}?"', damage.format(broken))
    (tmp_path / "a.json").write_text(text)
    tasks, [error] = read(tmp_path / "a.json")
    kept = [n for n in range(3) if n != broken]
    assert requests(tasks) == [str(n) for n in kept]
    assert [task.origin.source[-1] for task in tasks] == [str(n + 1) for n in kept]
    line = text[: text.index(f"kite {broken}")].count("\n") + 1
    assert error.path == tmp_path / "a.json"
    # An open string is noticed only at the next quotation mark.
    assert error.line == line if "oops" in damage else line <= error.line <= line + 3


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"messages": [{"role": "user", "content": "cut', "cut short"),
        ('{"messages": [', "cut short"),
        ('[{"role": "us', "cut short"),
        ("Exported on Monday", "not valid JSON"),
        ('"a string"', "known format"),
        ("[1, 2]", "known format"),
        ('{"messages": 7}', "known format"),
        (json.dumps([said("user", "Hello"), said("oracle", "Hi")]), "message 2: a message's role"),
        ('{"a":' * 300 + "1" + "}" * 300, "nested more than 200 deep"),
        ("[" * 50_000, "nested more than 200 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_each_bad_line_is_one_error(tmp_path, bad, cause):
    (tmp_path / "a.jsonl").write_text(
        f"{bad}\n{lines(RECORDS[0])}\n{bad}\n{bad}\n{lines(RECORDS[1])}"
    )
    tasks, errors = read(tmp_path / "a.jsonl")
    assert requests(tasks) == ["0", "1"]
    assert [error.line for error in errors] == [1, 4, 5]
    assert all(cause in error.cause for error in errors)


@pytest.mark.parametrize("name", ["array", "indented array", "gzip"])
@pytest.mark.parametrize("lost", [1, 12])
def test_a_file_that_is_cut_short_gives_what_it_has(tmp_path, name, lost):
    (tmp_path / "a.json").write_bytes(ENCODINGS[name][:-lost])
    tasks, errors = read(tmp_path / "a.json")
    assert requests(tasks)[:2] == ["0", "1"]
    assert errors


def test_a_folder_skips_what_is_no_log_but_reports_a_broken_one(tmp_path):
    folder = tmp_path / "logs"
    write(folder / "deep/run.txt", chat())
    write(folder / ".git/run.json", chat("Hidden"))
    write(folder / "labels.jsonl", *({"run": n, "good": True} for n in range(2000)))
    (folder / "LICENSE").write_text("Free to all.")
    (folder / "notes.ini").write_text("[section]")
    (folder / "cut.json").write_text(json.dumps(chat(), indent=1)[:-30])
    left_out, counts = LeftOut(), []
    tasks, [error] = read(folder, left_out=left_out, on_bytes=counts.append)
    assert (len(tasks), error.path.name) == (1, "cut.json")
    assert [path.name for path in left_out.files] == ["LICENSE", "labels.jsonl", "notes.ini"]
    assert sum(counts) == total_bytes([folder])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such file"), (b"", "no records"), (b"a,b\n1,2\n", "known format")],
)
def test_a_named_file_that_is_no_log_is_one_error(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.csv").write_bytes(content)
    _, [error] = read(tmp_path / "a.csv")
    assert cause in error.cause
    assert "a.csv" in str(error)


def test_a_record_past_the_limit_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MAX_RECORD_BYTES", 1 << 20)
    tasks, [error] = read(write(tmp_path / "a.jsonl", chat("x" * (5 << 20)), RECORDS[1]))
    assert (requests(tasks), error.line) == (["1"], 1)
    assert "larger than 1 MB" in error.cause


def test_a_gzip_bomb_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MAX_RECORD_BYTES", 1 << 20)
    (tmp_path / "a.gz").write_bytes(gzip.compress(lines(RECORDS[0]).encode() + b" " * (20 << 20)))
    tasks, [error] = read(tmp_path / "a.gz")
    assert len(tasks) == 1
    assert "expands more than 500 times" in error.cause


def test_a_large_array_streams(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"messages": chat("x" * 100_000)}] * 300))
    tracemalloc.start()
    count = sum(1 for _ in read_conversations([tmp_path / "a.json"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300
    assert peak < (tmp_path / "a.json").stat().st_size / 3


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(st.lists(_VALUES, min_size=1, max_size=4), st.integers(1, 9), st.sampled_from([None, 1]))
def test_where_chunks_end_makes_no_difference(values, size, indent):
    records = [{"value": value} for value in values]
    text = json.dumps(records, indent=indent)
    chunks = (text[start : start + size] for start in range(0, len(text), size))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "_LOOKAHEAD", 8)
        assert [found.value for found in scanning.Scanner(chunks)] == records


def test_an_otlp_file_is_read_beside_logs_up_to_its_limit(tmp_path, monkeypatch):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "traced"}
    span = {
        "traceId": "a" * 32,
        "spanId": "b" * 16,
        "startTimeUnixNano": "1700000000000000000",
        "endTimeUnixNano": "1700000001000000000",
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }
    write(tmp_path / "logs/a.json", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    write(tmp_path / "logs/b.json", chat())
    assert [task.origin.requested_model for task in tasks_of(tmp_path / "logs")] == [None, "traced"]
    monkeypatch.setattr(opening, "MAX_RECORD_BYTES", 100)
    tasks, [error] = read(tmp_path / "logs")
    assert (len(tasks), error.path.name) == (1, "a.json")
