"""The `cases` command, with nothing serving."""

from pathlib import Path

from tests.cases.fleet import EXCUSE, HOSTILE, excuse
from tests.experiments.helpers import looks_up, write_runs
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
