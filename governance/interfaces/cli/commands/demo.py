"""See the whole loop on a simulated fleet."""

import os
import shlex
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from governance.features.alerts.operations import (
    AlertsRequest,
    ChartRequest,
    alert_chart,
    list_alerts,
)
from governance.features.tasks.operations import (
    TaskRequest,
    TasksRequest,
    list_rates,
    list_tasks,
    show_task,
)
from governance.features.tasks.rates import RatesRequest
from governance.interfaces.client import Client, connect
from governance.interfaces.console import run_console
from governance.interfaces.demo.experiment import run_experiment
from governance.interfaces.demo.history import DAYS, simulated_history
from governance.interfaces.demo.isolation import demo_settings
from governance.interfaces.demo.live import send_live_traffic
from governance.interfaces.demo.model import answer_tool, model_server
from governance.interfaces.demo.scripts import UPGRADED_AGENT
from governance.interfaces.rendering.alerts import print_incident
from governance.interfaces.rendering.output import plain, terminal
from governance.interfaces.rendering.rates import DEFAULT_RATES, rate_table
from governance.interfaces.rendering.tasks import print_task, task_table
from governance.interfaces.rendering.trend import trend_table
from sidecar.delivery.spool import Spool
from sidecar.process.serving import run
from sidecar.recording import Recorder
from sidecar.signals import severity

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
    console.print("Everything here is simulated: three scripted agents and their model.\n")
    with console.status("Sending the agents' calls through the proxy"), model_server() as url:
        run(send_live_traffic(settings, url))
    with console.status(f"Simulating {DAYS} days"), closing(Spool(settings.spool_dir)) as spool:
        spool.append(list(simulated_history(Recorder.load(settings), started)))
    with connect(settings) as client:
        _show_live_tasks(console, client, started)
        _show_history(console, client)
        _show_alert(console, client)
        with console.status("Replaying stored tasks on both models"):
            results = run_experiment(settings, client)
    console.rule("The experiment that explains it", align="left")
    for finding in results.findings:
        if finding.significant and finding.metric == results.metric:
            console.print(plain(f"• {finding.sentence}"))
    if review and sys.stdin.isatty() and sys.stdout.isatty():
        with suppress(EOFError), model_server() as url:
            os.environ["SIDECAR_CASES_ENDPOINT"] = f"{url}/v1"
            os.environ["SIDECAR_CASES_STUB"] = f"{answer_tool.__module__}:{answer_tool.__name__}"
            os.environ["SIDECAR_CASES_RUNS_DIR"] = str(settings.data_dir / "runs")
            console.input("\nPress Enter to review it all in the console, where ? shows the keys. ")
            run_console(settings)
    where = f"--data-dir {shlex.quote(str(settings.data_dir))}"
    console.rule("Look further", align="left")
    for command in ("tasks --review", "rates --by context_bucket", "alerts", "cases", "console"):
        console.print(f"sidecar {command} {where}", soft_wrap=True)


def _show_live_tasks(console: Console, client: Client, since: datetime) -> None:
    records = client.call(list_tasks, TasksRequest(since=since)).rows
    records.sort(key=severity, reverse=True)
    console.rule(
        f"{len(records)} simulated tasks, sent as real HTTP through the proxy", align="left"
    )
    console.print(task_table(records, console.width))
    console.rule("The worst of them", align="left")
    print_task(console, client.call(show_task, TaskRequest(task_id=records[0].task_id)), full=False)


def _show_history(console: Console, client: Client) -> None:
    console.rule(f"{DAYS} simulated days, ending in a model upgrade", align="left")
    by_model = client.call(list_rates, RatesRequest(by=["agent", "model"])).rows
    console.print(rate_table(by_model, DEFAULT_RATES))
    console.print(f"\nThe {UPGRADED_AGENT} agent, by context length:")
    over_time = RatesRequest(by=["context_bucket", "time"], agent=[UPGRADED_AGENT])
    console.print(trend_table(client.call(list_rates, over_time).rows, ["stop"]))


def _show_alert(console: Console, client: Client) -> None:
    for incident in client.call(list_alerts, AlertsRequest()).rows:
        console.rule("The alert that finds it", align="left")
        chart = client.call(alert_chart, ChartRequest(incident_id=incident.incident_id))
        print_incident(console, incident, chart)
