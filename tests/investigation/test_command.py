"""`sidecar investigate` on imported logs, against a simulated model on a real socket."""

import json
from pathlib import Path

import pytest
from aiohttp import web

from benchmarks.investigate.regressions import EXCUSE, Regression
from offline_eval.investigation.changes import ToolChange, describe
from sidecar.transcript import ToolSpec
from tests.experiments.helpers import result
from tests.support.processes import json_lines, sidecar
from tests.support.upstream import completion, say, use


def imported(upstream, kind, reply=None, releases=("v1", "v2")):
    """Undated logs of both releases. Returns the regression, and the id of its case."""
    regression = Regression(kind, 0, (0, 0.9))
    for release, name in zip(("v1", "v2"), releases, strict=True):
        lines = (
            json.dumps(regression.conversation(release, n) | {"subject": "ada"}) for n in range(16)
        )
        Path(f"{release}.jsonl").write_text("\n".join(lines))
        sidecar("import", f"{release}.jsonl", "--agent", "support", "--release", name)

    async def answer(request, seen):
        message = (reply and reply(seen.json)) or regression.reply(seen.json)
        is_error = isinstance(message, web.Response)
        return message if is_error else web.json_response(completion(message))

    upstream.answer = answer
    if kind == "outage":  # Its stops are honest, so only a sample makes cases of them.
        sidecar("cases", "sample", "--size", 40)
        return regression, None
    (case,) = json_lines("cases", "--source", "escalation")
    return regression, case["case_id"][:8]


def run(upstream, case_id, *flags, expect=0):
    words = ("investigate", case_id, "--endpoint", f"{upstream.url}/v1", "--tasks", 8, *flags)
    (line,) = sidecar(*words, "--yes", "--json", expect=expect).stdout.splitlines()
    return json.loads(line)


def test_a_line_is_found_fixed_gated_and_recorded(upstream):
    regression, case_id = imported(upstream, "line")
    ((_, line),) = regression.culprits

    shown = " ".join(sidecar("investigate", case_id, "--price", "3/15").stdout.split())
    assert "of release v2" in shown and "sim-1 → sim-2" in shown and "It is slow." in shown
    assert line in shown and EXCUSE in shown and "customer's number" not in shown
    assert "model calls and at most 1,500" in shown and "That is" in shown
    (dry,) = json_lines("investigate", case_id)
    assert (dry["outcome"], dry["culprits"], len(dry["differences"])) == ("not_run", [], 33)
    assert not upstream.seen and not Path("runs").exists()

    found = run(upstream, case_id)
    assert found["culprits"] == [{"kind": "prompt", "text": line}]
    assert found["confirmation"]["drop_interval"][0] > 0.3
    assert found["calls"] == len(upstream.seen)
    checks = {check["name"]: check["verdict"] for check in found["gate"]["checks"]}
    assert (found["gate"]["verdict"], checks["healthy"]) == ("pass", "pass")
    (prompt,) = map(Path, found["fix"]["files"])
    now = regression.conversation("v2", 0)["messages"][0]["content"]
    assert (line in prompt.read_text()) != (line in now)
    assert line in Path(found["fix"]["diff_file"]).read_text()
    assert json_lines("eval", "gate", prompt.parent / "gate")[0]["verdict"] == "pass"

    (detail,) = json_lines("cases", "show", case_id)
    case = detail["case"]
    assert (case["investigation"]["outcome"], case["remedy"]) == ("cause_found", "prompt")
    assert case["gate"]["verdict"] == "pass" and line in detail["history"][-1]["note"]
    assert not json_lines("cases", "--source", "experiment")
    assert run(upstream, case["cause_id"][:8], "--budget", 3, expect=1)["outcome"] == "inconclusive"
    (report,) = json_lines("cases", "report", case_id)
    assert line in report["diagnosis"]["culprits"]
    assert "monitoring" in sidecar("cases", "monitor", case_id).stdout

    assert not json_lines("forget", "--subject", "ben")[0]["experiment_folders"]
    (done,) = json_lines("forget", "--subject", "ada")
    assert done["experiment_folders"] == [str(prompt.parent.resolve())]
    assert not list(prompt.parent.iterdir())


@pytest.mark.parametrize(("kind", "file"), [("tool", "tools.json"), ("context", "context.txt")])
def test_other_culprits_get_a_fix_that_passes(upstream, kind, file):
    _, case_id = imported(upstream, kind, releases=("same", "same") if kind == "tool" else "ab")
    found = run(upstream, case_id)
    assert [each["kind"] for each in found["culprits"]] == [kind]
    assert [Path(name).name for name in found["fix"]["files"]] == [file]
    assert found["gate"]["verdict"] == "pass", found["gate"]["checks"]
    said = "It is slow.”" if kind == "tool" else "Context: Drop the oldest turns"
    page = Path(found["report"]).read_text("utf-8")
    assert said in found["gate"]["varied"][0] and said in page and "system prompt" not in page


def test_a_long_tool_is_shown_by_the_part_that_changed():
    old, new = (ToolSpec("find", "Finds it. " * 90 + end, {"type": "object"}) for end in "AB")
    edits = list(describe(ToolChange("find", old, new)).edits(100))
    assert [(sign, text[:19], text[-5:]) for sign, text in edits] == [
        ("-", "find description: …", "it. A"),
        ("+", "find description: …", "it. B"),
    ]


def case_of(*filters):
    (task, *_) = json_lines("tasks", *filters)
    (case,) = json_lines("cases", "--search", task["task_id"])
    return case["case_id"]


def test_an_outage_is_named_and_a_sound_task_has_nothing_to_replay(upstream):
    imported(upstream, "outage")
    found = run(upstream, case_of("--ending", "completed"))
    assert (found["outcome"], found["culprits"]) == ("nothing_to_replay", [])
    assert not upstream.seen
    found = run(upstream, case_of("--ending", "blocked"))
    assert (found["outcome"], found["culprits"], found["fix"]) == ("outside_fault", [], None)
    assert "get_order failed" in found["sentence"] and "timed out" in found["sentence"]


def test_a_fix_that_harms_healthy_tasks_fails_its_gate(upstream):
    def reply(request):
        """The old model can't do what the new one does well."""
        is_healthy = request["messages"][1]["content"] in healthy
        if request["model"] == "sim-1" and is_healthy:
            return say(EXCUSE)
        return careful.reply(request | {"model": "sim-1"}) if is_healthy else None

    careful = Regression("model", 0, (0, 0.9))
    _, case_id = imported(upstream, "model", reply)
    # Requests that only the good release saw.
    healthy = {f"Where is order {2000 + n}?" for n in range(40)}
    Path("more.jsonl").write_text(
        "\n".join(json.dumps(careful.conversation("v1", 1000 + n)) for n in range(40))
    )
    sidecar("import", "more.jsonl", "--agent", "support", "--release", "v1")
    found = run(upstream, case_id, "--tasks", 14, expect=1)
    checks = {check["name"]: check["verdict"] for check in found["gate"]["checks"]}
    assert (found["gate"]["verdict"], checks["healthy"]) == ("fail", "fail")
    assert found["fix"]["diff"].endswith("-sim-2\n+sim-1\n")
    assert found["gate"]["varied"] == ["Model: sim-1 in place of sim-2"]


def test_a_retired_model_a_spent_budget_and_a_wrong_endpoint(upstream):
    def reply(request):
        if request["model"] != "sim-2":
            return web.json_response({"error": "no such model"}, status=404)
        return None

    _, case_id = imported(upstream, "model", reply)
    found = run(upstream, case_id)
    assert (found["outcome"], found["culprits"], found["fix"]) == ("no_change_explains", [], None)
    assert "sim-1, wasn't tested" in found["notes"][0]

    before = len(upstream.seen)
    found = run(upstream, case_id, "--budget", 12, expect=1)
    assert (found["outcome"], len(upstream.seen) - before) == ("inconclusive", 12)

    words = ("investigate", case_id, "--yes")
    assert "give the model's endpoint" in sidecar(*words, expect=2).stderr
    wrong = sidecar(*words, "--endpoint", f"{upstream.url}/v1", "--model", "other", expect=2)
    assert "no such model" in wrong.stderr
    assert "no alert or case" in sidecar("investigate", "zz", expect=2).stderr


def test_errors_from_a_new_schema_are_blamed_on_it_and_not_on_an_outage(upstream):
    def reply(request):
        last, tool = request["messages"][-1], request["tools"][0]["function"]
        if last["role"] == "tool":
            has_failed = last["content"].startswith("Error")
            return say("I couldn't look it up: the id is invalid." if has_failed else "It shipped.")
        return use("get_order", order="#" * ("#" in tool["description"]) + last["content"][-4:])

    for release, about in (("v1", "Takes a number."), ("v2", "Takes a number such as #1042.")):
        tools = [{"type": "function", "function": {"name": "get_order", "description": about}}]
        lines = []
        for number in range(1000, 1008):
            messages = [{"role": "user", "content": f"Find order {number}"}]
            request = {"model": "m", "tools": tools, "messages": messages}
            messages.append(reply(request))
            messages.append(result("Error: invalid id" if "#" in about else "Shipped."))
            messages.append(reply(request))
            lines.append(json.dumps(request))
        Path("runs.jsonl").write_text("\n".join(lines))
        sidecar("import", "runs.jsonl", "--release", release)

    async def answer(request, seen):
        return web.json_response(completion(reply(seen.json)))

    upstream.answer = answer
    sidecar("cases", "sample", "--size", 16)
    found = run(upstream, case_of("--release", "v2"))
    assert found["tool_errors"][0]["tool"] == "get_order"
    assert found["culprits"] == [{"kind": "tool", "text": "get_order"}]
