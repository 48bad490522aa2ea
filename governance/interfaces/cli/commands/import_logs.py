"""Assess logs into the store."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import typer
from filelock import FileLock

from governance.features.tasks.operations import TaskIds, known_tasks, task_records
from governance.interfaces.cli.logs import (
    Agent,
    Category,
    Full,
    LogPaths,
    LogRun,
    PolicyName,
    Release,
)
from governance.interfaces.cli.policy_trial import PolicyTrial
from governance.interfaces.client import Client, connect
from governance.interfaces.rendering.output import AsJson, print_json_lines, terminal
from governance.interfaces.rendering.summary import Summary
from sidecar.delivery.publisher import Publisher
from sidecar.events import Content, TaskLabels, TaskRecord, new_event
from sidecar.keys import private_folder
from sidecar.policy import GuardSettings
from sidecar.recording import RecordedStop, Recorder
from sidecar.settings import Settings
from sidecar.signals import fetch_encoder
from sidecar.task import CapturedTask
from sidecar.text import counted
from sidecar.transcript import Step
from sidecar.vocabulary import Via

app = typer.Typer()

_BATCH_TASKS = 1000
_BATCH_CHARACTERS = 16 << 20
_AS_STORED = {"dated", "source", "content_kept", "keep_probability"}


@app.command()
def import_logs(
    paths: LogPaths,
    agent: Agent = None,
    category: Category = None,
    release: Release = None,
    policy: PolicyName = None,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Assess logs into the store, with their redacted transcripts.

    Reads what `analyze` reads. Tasks that the store already holds are skipped, so importing
    twice changes nothing, but --policy is applied to them too. Exits with 2, after doing the
    rest, if a record is broken.
    """
    settings = Settings.load()
    recorder = Recorder.load(settings, GuardSettings.load(policy=policy))
    run = LogRun(paths, agent, category, release)
    fetch_encoder()
    summary = Summary(recorder.redactor)
    trial = None if recorder.has_policy or as_json else PolicyTrial(recorder.signals)
    skipped = judged_again = 0
    with (
        # Two imports at once would each find the same task new, and date it differently.
        FileLock(private_folder(settings.private_dir) / "import.lock"),
        connect(settings) as client,
        closing(Publisher(settings, is_live=False)) as publisher,
    ):
        for batch in _batches(run.tasks(recorder.signals.finishing_tools, "Importing")):
            known = _known_ids(client, batch)
            stored = _stored_records(client, known) if recorder.has_policy else {}
            stops = []
            for task in batch:
                if task.id not in known:
                    stop = recorder.whole_task(task, keep_all=True)
                elif task.id in stored and (
                    again := _under_policy(recorder, task, stored[task.id])
                ):
                    stop, judged_again = again, judged_again + 1
                else:
                    skipped += 1
                    continue
                stops.append(stop)
                summary.add(stop.record, task.transcript, stop.cause_title)
                if trial:
                    trial.add(stop.record, task.transcript)
            publisher.emit([item for stop in stops for item in stop.items])
            if as_json:
                print_json_lines(stop.record for stop in stops)
        _known_ids(client, [])  # Any call drains the spool, so the next command needn't.

    notes = _notes(summary, skipped, judged_again)
    if trial and (suggestion := trial.suggestion()):
        notes.append(suggestion)
    if summary.task_count and not as_json:
        notes.append(
            "Next: `sidecar causes`, `sidecar tasks`, `sidecar rates` or `sidecar console`."
        )
        summary.print("Imported", notes, full=full)
    elif notes:
        terminal(stderr=as_json).print("\n".join(notes))
    run.finish()


def _notes(summary: Summary, skipped: int, judged_again: int) -> list[str]:
    notes = []
    if judged_again:
        notes.append(f"Applied the policy to {counted(judged_again, 'task')} that the store held.")
    if summary.undated_count and not judged_again:
        undated = counted(summary.undated_count, "task")
        notes.append(f"No readable time in {undated}: dated now, and kept out of drift.")
    if skipped:
        news = "" if summary.task_count else "Nothing new. "
        notes.append(f"{news}Skipped {counted(skipped, 'task')} that the store already holds.")
    return notes


def _under_policy(recorder: Recorder, task: CapturedTask, old: TaskRecord) -> RecordedStop | None:
    """A correction of the stored record, unless the policy says the same as before."""
    task = replace(
        task,
        origin=replace(task.origin, agent=task.origin.agent if task.origin.worker else old.agent),
        stopped_at=old.stopped_at,
        revision=old.revision + 1,
    )
    stop = recorder.stop(task, old.model_dump(include={*TaskLabels.model_fields}), keep_all=True)
    new = stop.record.model_copy(update=old.model_dump(include=_AS_STORED))
    # Where the log has grown since, the record would cite steps that the stored transcript lacks.
    if new.calls != old.calls or (new.outcome, new.policy_rules) == (old.outcome, old.policy_rules):
        return None
    titles = [item for item in stop.items if isinstance(item, Content) and item.kind == "cause"]
    event = new_event(new, new.stopped_at, new.task_id, new.revision)
    return replace(stop, record=new, items=[*titles, event])


def _stored_records(client: Client, task_ids: set[str]) -> dict[str, TaskRecord]:
    """Those of earlier imports. A live task has the policy that it ran under."""
    rows = client.call(task_records, TaskIds(task_ids=[*task_ids])).rows
    return {record.task_id: record for record in rows if record.via is Via.FILE}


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
