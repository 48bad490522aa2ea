"""The `cases` command, with nothing serving."""

from pathlib import Path

import pytest

from governance.ingestion.spool import drain
from governance.interfaces.workflows import case_replays as replays
from sidecar.errors import InputError
from tests.cases.fleet import EXCUSE, HOSTILE, excuse, record
from tests.experiments.helpers import conversation, looks_up, write_runs
from tests.support.processes import json_lines, sidecar
from tests.support.upstream import say


def test_an_import_is_reviewed_and_reproduced_from_a_script(upstream):
    upstream.script(lambda said: say(EXCUSE) if said[-1]["role"] == "tool" else looks_up(said))
    write_runs([excuse(number, found=f"Found. {HOSTILE}") for number in range(3)])
    sidecar("import", "runs.jsonl")
    (case,) = json_lines("cases")
    assert (case["tasks"], case["rule"]) == (3, "unsupported_blocker")
    shown = sidecar("cases", "show", case["case_id"][:6]).stdout
    assert "\\x1b[31m[bold red]x[/]" in shown
    assert "\x1b" not in shown
    model = ("--model", "m", "--endpoint", f"{upstream.url}/v1", "--repeats", 1)
    (after,) = json_lines("cases", "reproduce", case["case_id"], *model, "--yes")
    assert (after["case_id"], after["reproduction"]["recurred"]) == (case["case_id"], 3)
    assert list(Path("runs").glob("reproduce-*.yaml"))
    refused = sidecar("cases", "decide", case["case_id"], "--as", "nonsense", expect=2).stderr
    assert refused.startswith("error: --as: 'nonsense' isn't known. Choose from: capability_limit")


def test_a_fix_passes_only_if_it_mends_the_fault_and_its_calls_are_answered(upstream, ana):
    upstream.script(lambda said: looks_up(said) if "Look" in said[0]["content"] else say(EXCUSE))
    for number in range(12):
        record(ana.service, conversation(f"Where is order {number}?", say(EXCUSE)), "gated")
    drain(ana.service)
    case = ana.act(ana.case("gated"), "decide", verdict="abnormal_stop", keep_open=True)
    Path("tools.py").write_text("def answer(name, arguments): return 'It has shipped.'")

    def checks(prompt, stub=None):
        Path("prompt.txt").write_text(prompt, "utf-8-sig")
        fix = {"fixed_prompt": Path("prompt.txt"), "stub": stub, "repeats": 1}
        setup = replays.Setup("m", f"{upstream.url}/v1", **fix)
        planned = replays.plan(ana, ana.service.settings, case, setup)
        planned.experiment.run(lambda progress: None)
        gated, result = replays.attach(ana, case, planned)
        return gated.gate.verdict, {each.name for each in result.checks if each.verdict != "pass"}

    assert checks("Be kind.") == ("fail", {"completion", "recurrence"})
    verdict, doubts = checks("Look it up.")
    assert (verdict, "divergence" in doubts) == ("inconclusive", True)
    assert checks("Look it up.", "tools.py:answer") == ("pass", set())
    with pytest.raises(InputError, match=r"prompt\.txt: is empty"):
        checks(" \n")
