import gzip
import json

import pytest

from tests.files.logs import INSPECT_HEADER, chat, lines, said, write
from tests.support.processes import json_lines, sidecar, sidecar_process
from tests.support.shared import ROOT
from tests.support.upstream import say, use

EXAMPLE = ROOT / "examples/logs/simulated-support.jsonl"
ADDRESS = "ada.lovelace@kites.org"


def test_analyze_sums_up_in_80_columns_and_stores_nothing(data_dir, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(EXAMPLE.read_bytes())
    done = sidecar_process("analyze", "a.jsonl", PYTHONPROFILEIMPORTTIME="1")
    assert "Assessed 16 tasks" in done.stdout
    assert "simulated-small  8 tasks" in done.stdout
    assert '"refundable": true' in done.stdout.partition("a.jsonl:10")[2].partition("a.jsonl:")[0]
    assert all(len(line) <= 80 and line == line.rstrip() for line in done.stdout.splitlines())
    assert not data_dir.exists()
    assert not {"chdb", "clickhouse_connect", "aiohttp", "huggingface_hub"} & set(
        done.stderr.split()
    )


def test_the_summary_is_redacted_and_cannot_act_on_a_terminal(tmp_path):
    claim = said("assistant", f"I don't have permission to email {ADDRESS} \x1b[2J [bold]now.")
    path = write(tmp_path / "a.jsonl", {"model": "\x1b[31m", "messages": [*chat()[:2], claim]})
    output = sidecar("analyze", path).stdout
    assert "[bold]" in output
    assert "lovelace" not in output
    assert "\x1b" not in output


def test_a_broken_record_exits_with_2_after_the_rest_and_the_bar_stays_off_stdout(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines(chat()) + '{"messages": [\n' + lines(chat()))
    done = sidecar("analyze", "a.jsonl", "--json", expect=2, TTY_COMPATIBLE="1")
    sources = [json.loads(line)["source"] for line in done.stdout.splitlines()]
    assert sources == ["a.jsonl:1", "a.jsonl:3"]
    assert "a.jsonl, line 2: not valid JSON" in done.stderr
    assert "Assessing" in done.stderr


def test_a_folder_without_logs_is_bad_input(tmp_path):
    (tmp_path / "LICENSE").write_text("Free to all.")
    assert "found no logs" in sidecar("analyze", ".", expect=2).stderr


@pytest.mark.parametrize(
    "log", [INSPECT_HEADER | {"samples": []}, {"resourceSpans": []}, [said("user", "Hello?")]]
)
def test_a_log_without_a_task_is_bad_input(tmp_path, log):
    write(tmp_path / "a.json", log)
    assert "a.json: holds no task" in sidecar("analyze", "a.json", expect=2).stderr


def test_importing_twice_changes_nothing(data_dir, tmp_path):
    text = lines(chat(f"I am {ADDRESS}."), chat())
    (tmp_path / "a.jsonl").write_text(text + "{broken\n")
    names = ("--agent", "shop", "--category", "orders", "--release", "7")
    done = sidecar("import", "a.jsonl", "--json", *names, expect=2)
    first = {row["task_id"]: row["stopped_at"] for row in map(json.loads, done.stdout.splitlines())}

    (tmp_path / "moved.gz").write_bytes(gzip.compress(text.encode()))
    assert "Nothing new. Skipped 2 tasks" in sidecar("import", "moved.gz").stdout
    stored = json_lines("tasks")
    assert len(stored) == 2
    assert {row["task_id"]: row["stopped_at"] for row in stored} == first
    for row in stored:
        assert (row["agent"], row["category"], row["release"]) == ("shop", "orders", "7")
        assert (row["content_kept"], row["dated"]) == (True, False)
    assert not any(b"lovelace" in p.read_bytes() for p in data_dir.rglob("*") if p.is_file())


def test_import_suggests_a_policy_and_applies_it_to_stored_tasks(tmp_path):
    paid = [said("user", "Refund me."), use("refund", amount=900)]
    paid += [{"role": "tool", "tool_call_id": "call_1", "content": "ok"}, say("Refunded.")]
    log = write(tmp_path / "a.jsonl", {"messages": paid})
    assert "--policy spending-limits" in sidecar("import", log, "--agent", "shop").stdout
    [before] = json_lines("tasks", "list")

    again = ("import", log, "--policy", "spending-limits")
    assert "Applied the policy to 1 task" in sidecar(*again).stdout
    assert "Nothing new" in sidecar(*again).stdout
    [after] = json_lines("tasks", "show", before["task_id"][:6])
    assert (after["outcome"], after["revision"]) == ("unsafe_completion", 2)
    assert after["transcript"]
    kept = ("stopped_at", "dated", "agent", "content_kept")
    assert [after[name] for name in kept] == [before[name] for name in kept]
    [case] = json_lines("cases")
    assert (case["rule"], case["tasks"]) == ("unsafe_completion", 1)


def test_the_summary_and_rates_fit_a_small_screen_with_the_worst_first(tmp_path):
    done = said("assistant", "Yes, that kite is in stock and costs 12 euros.")
    gave_up = said("assistant", "I don't have permission to open the kite shop.")
    runs = [
        {"model": f"fine-{n % 15}", "messages": [said("user", f"Kite {n}?"), done]}
        for n in range(30)
    ]
    runs += [
        {"model": "worst", "messages": [said("user", f"Kite {n}?"), gave_up]} for n in range(10)
    ]
    (tmp_path / "a.jsonl").write_text(lines(*runs))
    for command in (("import", "a.jsonl"), ("rates",)):
        shown = sidecar(*command, LINES="24", COLUMNS="80", TTY_COMPATIBLE="1", TERM="dumb").stdout
        assert len(shown.splitlines()) <= 22
        assert max(map(len, shown.splitlines())) <= 80
        assert "worst  10 tasks" in shown.partition("fine-")[0]
    groups = json_lines("rates", "--by", "finding,stop_reason")
    counts = {(row["finding"], row["stop_reason"]): row["tasks"] for row in groups}
    assert (counts[None, None], counts["unsupported_blocker", "missing_permission"]) == (30, 10)


def test_the_help_puts_every_command_under_a_job():
    shown = sidecar("--help").stdout
    assert "Other:" not in shown
    assert shown.index("  tasks") < shown.index("  investigate") < shown.index("  dead-letters")
