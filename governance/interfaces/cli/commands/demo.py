"""Trace an alert to its cause and fix, on a simulated fleet."""

import os
import shlex
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from governance.features.alerts.operations import AlertsRequest, list_alerts
from governance.features.cases.queries import SHORT_ID
from governance.interfaces.client import connect
from governance.interfaces.console import run_console
from governance.interfaces.demo.history import DAYS, simulated_history
from governance.interfaces.demo.isolation import demo_settings
from governance.interfaces.demo.live import send_live_traffic
from governance.interfaces.demo.model import model_server
from governance.interfaces.demo.scripts import UPGRADED_AGENT
from governance.interfaces.rendering.investigation import evidence_view, result_view
from governance.interfaces.rendering.output import plain, terminal
from governance.interfaces.workflows import investigation
from sidecar.delivery.spool import Spool
from sidecar.process.serving import run
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import fetch_encoder

app = typer.Typer()


@app.command(help=__doc__)
def demo(
    folder: Annotated[
        Path | None,
        typer.Option("--dir", help="A new folder for the demo's data, else a temporary one."),
    ] = None,
    review: Annotated[
        bool, typer.Option("--console/--no-console", help="End in the console, on a terminal.")
    ] = True,
) -> None:
    settings, console, started = demo_settings(folder), terminal(), datetime.now(UTC)
    fetch_encoder()
    console.print(f"Everything here is simulated: {DAYS} days of three agents, and their model.")
    with model_server() as url:
        os.environ["SIDECAR_CASES_ENDPOINT"] = f"{url}/v1"
        os.environ["SIDECAR_CASES_RUNS_DIR"] = str(settings.data_dir / "runs")
        with console.status("Sending the agents' calls through the proxy"):
            run(send_live_traffic(settings, url))
        with console.status(f"Simulating {DAYS} days"), closing(Spool(settings.spool_dir)) as spool:
            spool.append(list(simulated_history(Recorder.load(settings), started)))
        case_id = _investigate(console, settings)
        _show_next_steps(console, settings, case_id)
        if review and sys.stdin.isatty() and sys.stdout.isatty():
            with suppress(EOFError):
                console.input("Press Enter for the console, where i investigates and ? helps. ")
                run_console(settings)


def _investigate(console: Console, settings: Settings) -> str:
    """Take the steps of `sidecar investigate ALERT --yes`, and return the case's id."""
    options = investigation.Options()
    with connect(settings) as client:
        with console.status("Looking for drift"):
            alert = client.call(list_alerts, AlertsRequest(agent=[UPGRADED_AGENT])).rows[0]
            inquiry = investigation.compare(client, alert.incident_id, options)
        console.rule("What broke, and what changed with it", align="left")
        console.print(evidence_view(inquiry.comparison, inquiry.report, is_brief=True))
        with console.status("Replaying the bad tasks, with changes reverted in halves"):
            investigation.search(inquiry, options, settings, lambda progress: None)
        console.rule("The culprit, the fix and its proof", align="left")
        console.print(result_view(inquiry.report, is_brief=True))
        return investigation.record(client, inquiry).case_id[:SHORT_ID]


def _show_next_steps(console: Console, settings: Settings, case_id: str) -> None:
    where = f"--data-dir {shlex.quote(str(settings.data_dir))}"
    console.rule("Try next", align="left")
    of_case = [f"cases {verb} {case_id} {where}" for verb in ("show", "report")]
    for command in (*of_case, f"console {where}", "analyze YOUR_LOGS"):
        console.print(plain(f"sidecar {command}", "cyan"), soft_wrap=True)
