"""Assess logs and store nothing."""

import secrets

import typer

from governance.interfaces.cli.logs import (
    Agent,
    Category,
    Full,
    LogPaths,
    LogRun,
    PolicyName,
    Release,
)
from governance.interfaces.rendering.output import AsJson, print_json_lines
from governance.interfaces.rendering.summary import Summary
from sidecar.keys import hash_key
from sidecar.policy import GuardSettings
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings, fetch_encoder

app = typer.Typer()


@app.command()
def analyze(
    paths: LogPaths,
    agent: Agent = None,
    category: Category = None,
    release: Release = None,
    policy: PolicyName = None,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Assess logs and store nothing: the top causes, rates by model, and the worst stops.

    General formats: logs of messages or of model calls, ATIF and OTLP.
    Coding agents: Claude Code, Codex CLI, Copilot CLI, Gemini CLI, OpenCode, pi,
    OpenHands, SWE-agent and mini-swe-agent.
    Tracing tools: LangSmith, Langfuse and Phoenix.
    Benchmarks: Inspect, AgentDojo, tau-bench and tau2.

    Exits with 2, after doing the rest, if a record is broken.
    """
    settings = Settings.load()
    # The stored key would have to be written first, so placeholders get one that lasts this run.
    key = hash_key(settings) if settings.hash_key else secrets.token_bytes(32)
    recorder = Recorder(
        settings, SignalSettings.load(), key, guard=GuardSettings.load(policy=policy)
    )
    run = LogRun(paths, agent, category, release)
    fetch_encoder()
    summary = Summary(recorder.redactor)
    for task in run.tasks(recorder.signals.finishing_tools, "Assessing"):
        record, title = recorder.assess_with_title(task)
        if as_json:
            print_json_lines([record])
        else:
            summary.add(record, task.transcript, title)
    if summary.task_count:
        notes = (
            []
            if full
            else ["--full shows more, with intervals. `sidecar import` stores the tasks."]
        )
        summary.print("Assessed", notes, full=full)
    run.finish()
