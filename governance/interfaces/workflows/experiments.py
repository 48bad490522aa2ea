"""Runs experiments against the store. The command and the console both come through here."""

import secrets
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from governance.features.experiments.erasure import register_folder
from governance.features.experiments.operations import sample_traffic
from governance.features.experiments.records import result_content, result_events
from governance.features.experiments.traffic import SampleRequest
from governance.interfaces.client import Client, connect
from offline_eval.analysis.schemas import Results
from offline_eval.experiment import Experiment, OnProgress
from offline_eval.replay.recordings import Recording
from offline_eval.report.outputs import Report, write_report
from offline_eval.sources import Context
from offline_eval.spec import Spec, load_spec, write_spec
from sidecar.delivery.publisher import Publisher
from sidecar.errors import InputError
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import SignalSettings, fetch_encoder

_SPOOL_PATIENCE_SECONDS = 5

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Finished:
    results: Results
    stopped: str | None
    """Why the run ended before its last trial. Running it again resumes."""


def write_replay_spec(
    path: Path, task_ids: Sequence[str], model: dict[str, Any], **fields: Any
) -> Spec:
    """Write a spec that replays stored tasks. `fields` are its other keys, such as `vary`."""
    return write_spec(
        path, {"tasks": {"traffic": {"ids": list(task_ids)}}, "model": model} | fields
    )


def prepare(
    spec_path: Path,
    out: Path,
    settings: Settings,
    client: Client | None = None,
    warn: Warn = lambda message: None,
) -> Experiment:
    """Check a spec and load its tasks. Only `traffic` opens the store, or uses `client`."""
    return Experiment(load_spec(spec_path), out, context_for(settings, client, warn))


def context_for(
    settings: Settings, client: Client | None = None, warn: Warn = lambda message: None
) -> Context:
    signals = SignalSettings.load()
    fetch_encoder()
    try:
        recorder = Recorder.load(settings)
    except InputError as error:
        warn(f"Redacting with a key of this run's own, so `forget` can't reach it: {error}")
        recorder = Recorder(settings, signals, secrets.token_bytes(32))

    def announce(experiment_id: str, folder: Path) -> None:
        try:
            register_folder(settings, experiment_id, folder)
        except (InputError, OSError) as error:
            warn(f"`forget` won't find this folder: {error}")

    traffic = partial(_stored_traffic, settings, client, warn)
    return Context(recorder, traffic, warn, announce)


def run(experiment: Experiment, on_progress: OnProgress = lambda progress: None) -> Finished:
    """Run or resume, write the report, and log the results. It blocks, on a loop of its own."""
    stopped = experiment.run(on_progress)
    report = write_report(experiment.folder)
    if fault := _publish(experiment, report, is_complete=stopped is None):
        experiment.context.warn(f"The results aren't in the log ({fault}). Run again to add them.")
    return Finished(report.results, stopped)


def _stored_traffic(
    settings: Settings, client: Client | None, warn: Warn, spec: Spec
) -> list[Recording]:
    traffic = spec.tasks.traffic
    assert traffic
    fields = traffic.model_dump() | {"sample": traffic.sample or spec.tasks.sample}
    try:
        request = SampleRequest(**fields, seed=spec.seed)
    except ValidationError as error:
        fault = error.errors()[0]
        raise spec.document.fault(fault["msg"], "tasks", "traffic", *fault["loc"]) from None
    with nullcontext(client) if client else connect(settings) as store:
        try:
            sampled = store.call(sample_traffic, request).tasks
        except InputError as error:
            raise spec.document.fault(str(error), "tasks", "traffic") from None
    found, wanted = sum(each.weight > 0 for each in sampled), request.sample or len(request.ids)
    if 0 < found < wanted:
        warn(f"Only {found:,} of the {wanted:,} tasks asked for have a kept transcript.")
    return [Recording(each.record, each.transcript, each.weight) for each in sampled]


def _publish(experiment: Experiment, report: Report, *, is_complete: bool) -> str | None:
    """Append to the spool, and return what went wrong. The store itself is never waited for."""
    settings, results = experiment.context.recorder.settings, report.results
    pairs = report.pairs if settings.keep_content else []
    items = result_content(results, pairs, experiment.folder.path.resolve())
    # Looking at every partial run would open cases by chance.
    items += result_events(results) if is_complete else []
    faults: list[str | None] = ["the spool is busy"]

    def emit() -> None:
        try:
            with closing(Publisher(settings)) as publisher:
                publisher.emit(items)
                faults.append(None)
        except (InputError, OSError, sqlite3.Error) as error:
            faults.append(str(error))

    thread = threading.Thread(target=emit, daemon=True)
    thread.start()
    thread.join(_SPOOL_PATIENCE_SECONDS)
    return faults[-1]
