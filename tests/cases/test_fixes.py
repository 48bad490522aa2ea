"""A case's fix at the gate, and the case as a regression suite on another machine."""

import json
import shutil
from pathlib import Path

import pytest
from rich.console import Console

from governance.features.cases.detail import CaseDetail
from governance.interfaces.rendering.cases import case_view
from tests.experiments.helpers import write_runs
from tests.experiments.test_gate import EXCUSE, FIXES, agent, healthy, refund
from tests.support.processes import json_lines, sidecar
from tests.support.upstream import say


@pytest.fixture
def case_id(upstream):
    upstream.script(agent)
    failed = [refund(number, say(EXCUSE)) for number in range(12)]
    failed[0][1]["content"] = "I am jo@example.com. " + failed[0][1]["content"]
    write_runs([*failed, healthy(99)])
    sidecar("import", "runs.jsonl")
    (case,) = json_lines("cases")
    sidecar("cases", "decide", case["case_id"], "--as", "abnormal_stop", "--keep-open")
    return case["case_id"]


def test_both_commands_give_one_verdict_and_a_failure_is_red_and_first(case_id, upstream):
    model = ("--model", "m", "--endpoint", f"{upstream.url}/v1", "--repeats", 1, "--yes")
    for fix in ("real", "refusing", "polite", "lying"):
        code, verdict = (0, "PASS") if fix == "real" else (1, "FAIL")
        done = sidecar(
            "cases", "regress", case_id, "--added-prompt", FIXES[fix], *model, expect=code
        )
        folder = Path(done.stderr.rpartition("Report: ")[2].strip()).parent
        gated = sidecar("eval", "gate", folder, expect=code).stdout
        assert gated.startswith(verdict)
        assert done.stdout.startswith(gated)
    assert "gate failed" in sidecar("cases").stdout
    (detail,) = json_lines("cases", "show", case_id)
    console = Console(width=120)
    lines = console.render_lines(case_view(CaseDetail.model_validate(detail), 120))
    warning = lines[1][0]
    assert warning.text.startswith("The fix FAILED its gate on recurrence, false success")
    assert warning.style.color.name == "red"


def test_an_exported_case_runs_without_the_store(case_id, upstream, tmp_path):
    Path("repo").mkdir()
    Path("repo/prompt.txt").write_text(FIXES["real"])
    model = ("--model", "m", "--endpoint", f"{upstream.url}/v1")
    suite = ("--suite", "repo/tests/refunds.yaml", "--prompt", "repo/prompt.txt")
    sidecar("cases", "export", case_id[:8], *suite, *model)
    exported = Path("repo/tests/refunds.tasks.jsonl").read_text()
    assert "jo@example.com" not in exported
    assert str(tmp_path) not in exported
    assert [json.loads(line)["replay"] for line in exported.splitlines()] == [True] * 12 + [False]
    shutil.move("repo", "checkout")
    clean = {"SIDECAR_DATA_DIR": str(tmp_path / "clean")}

    for fix, prompt in FIXES.items():
        Path("checkout/prompt.txt").write_text(prompt, "utf-8-sig")
        ran = sidecar("eval", "run", "checkout/tests/refunds.yaml", "--out", fix, **clean).stdout
        gated = sidecar("eval", "gate", fix, expect=int(fix != "real"), **clean).stdout
        verdict = "PASS" if fix == "real" else "FAIL"
        assert (ran.split()[1], gated[:4]) == (verdict, verdict)
    assert not (tmp_path / "clean" / "store").exists()

    Path("checkout/tests/refunds.tasks.jsonl").write_text(exported + "<<<<<<< HEAD\n")
    refused = sidecar("eval", "run", "checkout/tests/refunds.yaml", expect=2, **clean).stderr
    assert "refunds.tasks.jsonl, line 14: isn't a task" in " ".join(refused.split())
