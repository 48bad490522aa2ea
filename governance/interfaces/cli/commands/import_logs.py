"""Assess logs into the store."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import typer
from filelock import FileLock

from governance.features.tasks.operations import TaskIds, known_tasks
from governance.interfaces.cli.logs import Agent, Category, LogPaths, LogRun, PolicyName, Release
from governance.interfaces.client import Client, connect
from governance.interfaces.rendering.output import AsJson, print_json_lines, terminal
from governance.interfaces.rendering.summary import Summary
from sidecar.delivery.publisher import Publisher
from sidecar.keys import private_folder
from sidecar.policy import GuardSettings
from sidecar.recording import Recorder
from sidecar.settings import Settings
from sidecar.signals import fetch_encoder
from sidecar.task import CapturedTask
from sidecar.text import counted
from sidecar.transcript import Step

app = typer.Typer()

_BATCH_TASKS = 1000
_BATCH_CHARACTERS = 16 << 20


@app.command()
def import_logs(
    paths: LogPaths,
    agent: Agent = None,
    category: Category = None,
    release: Release = None,
    policy: PolicyName = None,
    as_json: AsJson = False,
) -> None:
    """Assess logs into the store, with their redacted transcripts.

    Reads what `analyze` reads. Tasks that the store already holds are skipped, so importing
    twice changes nothing. Exits with 2, after doing the rest, if a record is broken.
    """
    settings = Settings.load()
    recorder = Recorder.load(settings, GuardSettings.load(policy=policy))
    run = LogRun(paths, agent, category, release)
    fetch_encoder()
    summary = Summary(recorder.redactor)
    known_count = 0
    with (
        # Two imports at once would each find the same task new, and date it differently.
        FileLock(private_folder(settings.private_dir) / "import.lock"),
        connect(settings) as client,
        closing(Publisher(settings, is_live=False)) as publisher,
    ):
        for batch in _batches(run.tasks(recorder.signals.finishing_tools, "Importing")):
            known = _known_ids(client, batch)
            known_count += len(known)
            new = [task for task in batch if task.id not in known]
            stops = [recorder.whole_task(task, keep_all=True) for task in new]
            publisher.emit([item for stop in stops for item in stop.items])
            for task, stop in zip(new, stops, strict=True):
                summary.add(stop.record, task.transcript, stop.cause_title)
            if as_json:
                print_json_lines(stop.record for stop in stops)
        _known_ids(client, [])  # Any call drains the spool, so the next command needn't.

    console = terminal(stderr=as_json)
    if summary.task_count and not as_json:
        summary.print("Imported")
        console.print("\nSee them with `sidecar tasks`, `sidecar rates` or `sidecar console`.")
    if summary.undated_count:
        undated = counted(summary.undated_count, "task")
        console.print(f"No readable time in {undated}: dated now, and kept out of drift.")
    if known_count:
        news = "" if summary.task_count else "Nothing new. "
        console.print(f"{news}Skipped {counted(known_count, 'task')} that the store already holds.")
    run.finish()


def _known_ids(client: Client, tasks: list[CapturedTask]) -> set[str]:
    return set(client.call(known_tasks, TaskIds(task_ids=[task.id for task in tasks])).task_ids)


def _batches(tasks: Iterable[CapturedTask]) -> Iterator[list[CapturedTask]]:
    batch, characters, earlier = [], 0, list[Step]()
    for task in tasks:
        batch.append(task)
        # The tasks of one conversation hold the same steps as their history.
        steps, known = task.transcript.steps, len(earlier)
        shared = known if 0 < known <= len(steps) and steps[known - 1] is earlier[-1] else 0
        characters += 20 * shared + sum(len(step.text) + 200 for step in steps[shared:])
        earlier = steps
        if len(batch) >= _BATCH_TASKS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
