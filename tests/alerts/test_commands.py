"""The `alerts` command, as a user runs it."""

import json
import shlex
import subprocess
import sys

import pytest

from governance.features.alerts.operations import AlertsRequest, list_alerts
from governance.interfaces.cli.app import root_command
from tests.alerts.history import write_upgrade
from tests.support.processes import running_up, wait_for
from tests.support.store import local_client

NAME = "[red]it's\x1b[2J"


def test_up_finds_the_incident_and_the_commands_show_it_and_act_on_it(data_dir, capsys):
    def sidecar(*arguments):
        with pytest.raises(SystemExit) as done:
            root_command()(arguments, prog_name="sidecar")
        assert done.value.code == 0
        return capsys.readouterr().out

    with local_client(data_dir) as client:
        write_upgrade(client.service.store, agent=NAME)
    with running_up(data_dir) as up:
        (incident,) = wait_for(lambda: up.api.call(list_alerts, AlertsRequest()).rows)
        short = incident.incident_id[:8]
        for shown in (sidecar("alerts"), sidecar("alerts", "show", short)):
            assert r"[red]it's\x1b[2J agent: refusals" in shown and "\x1b" not in shown
        assert "sidecar cases show" in shown
        tasks = sidecar(*shlex.split(incident.command)[1:], "--json").splitlines()
        assert len(tasks) == incident.after.hits
        assert "silenced until" in sidecar(
            "alerts", "silence", short, "--for", "2h", "--reason", "x"
        )
        assert json.loads(sidecar("alerts", "--json"))["state"] == "silenced"
        assert "1 opened, and 1 paged" in sidecar("alerts", "backtest", "--since", "5d")


def test_operations_and_jobs_load_without_numpy():
    code = "import sys; from governance.features.alerts import operations, jobs"
    code += "; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "scipy"} & set(loaded)
