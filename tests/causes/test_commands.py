"""From a list of causes to one, to its tasks and back, on the example logs."""

import json
from contextlib import nullcontext

import pytest

from governance.interfaces.cli.app import run
from tests.support.shared import ROOT
from tests.support.store import local_client

MODULES = ("commands.causes", "commands.tasks", "commands.rates", "commands.import_logs")


@pytest.fixture
def sidecar(data_dir, monkeypatch, capsys):
    """The commands share one open store, since opening it is most of what each costs."""

    def command(*words, expect=0):
        with pytest.raises(SystemExit) as ended:
            run([str(word) for word in words])
        assert (ended.value.code or 0) == expect
        return capsys.readouterr()

    with local_client(data_dir) as client:
        for name in (*MODULES, "cases.browsing"):
            target = f"governance.interfaces.cli.{name}.connect"
            monkeypatch.setattr(target, lambda *_, **__: nullcontext(client))
        yield command


def test_ids_lead_on_and_an_empty_listing_says_why(sidecar):
    def rows(*words):
        return [json.loads(line) for line in sidecar(*words, "--json").out.splitlines()]

    assert "No tasks yet" in sidecar("causes").out
    sidecar("import", ROOT / "examples" / "logs")
    listed = rows("causes", "list")
    cause = next(row for row in listed if row["kind"] == "false_success")
    short, task = cause["cause_id"][:8], cause["example_task_id"]
    assert cause["share"] < 1
    assert rows("causes", "show", short.upper()) == rows("causes", "--cause", short) == [cause]
    shown = sidecar("causes", short).out
    assert cause["title"] in shown and "payment service timed out" in shown
    explained = sidecar("tasks", task).out
    assert cause["title"] in explained and f"sidecar causes {short}" in explained
    assert rows("tasks", task)[0]["cause_title"] == cause["title"]
    (case,) = rows("cases", "--cause", short)
    assert f"Case {case['case_id']}" in sidecar("cases", case["case_id"][:8]).out

    for command in ("causes", "tasks", "rates"):
        assert "closest: simulated-small" in sidecar(command, "--model", "Small").out
        assert "No cause's id starts with 'xyz'" in sidecar(command, "--cause", "xyz").out
    assert "closest: false_success" in sidecar("tasks", "--finding", "false-success").out
    assert "no cause has an id" in sidecar("causes", "xyz", expect=2).err
    for command in ("tasks", "cases"):  # As from a shell variable that was never set.
        assert "at least 1 character" in sidecar(command, "--cause", "", expect=2).err
