"""Recordings in a file of their own, so that a regression suite runs without the store."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from offline_eval.replay.recordings import Recording
from offline_eval.spec import Spec
from offline_eval.task import Stored
from sidecar.errors import InputError, describe_invalid
from sidecar.events import TaskRecord
from sidecar.inputs.text import read_text
from sidecar.transcript import Transcript

VERSION = 1
MAX_BYTES = 512 << 20
_EXAMPLES_OF_A_TOOL = 3


class _Row(Stored):
    version: int
    replay: bool
    """False for a task that only supplies tools and their results."""
    record: TaskRecord
    transcript: Transcript


def write_exported(path: Path, recordings: list[Recording]) -> None:
    rows = (
        _Row(
            version=VERSION,
            replay=bool(each.weight),
            record=each.record.model_copy(update={"source": None}),
            transcript=each.transcript,
        )
        for each in _needed(recordings)
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (row.model_dump_json(exclude_defaults=True) + "\n" for row in rows)
        path.write_text("".join(lines), "utf-8")
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None


def _needed(recordings: list[Recording]) -> Iterable[Recording]:
    """The tasks to replay, and as few others as show each tool at work."""
    recordings = sorted(recordings, key=lambda each: each.record.task_id)
    chosen = [each for each in recordings if each.weight]
    yield from chosen
    subjects = {each.record.subject for each in chosen}
    examples: dict[str, int] = {}
    others = (each for each in recordings if not each.weight and each.record.subject in subjects)
    for each in sorted(others, key=lambda each: each.record.tool_errors):
        tools = {call.name for step in each.transcript.task_steps for call in step.tool_calls}
        if any(examples.get(tool, 0) < _EXAMPLES_OF_A_TOOL for tool in tools):
            examples |= {tool: examples.get(tool, 0) + 1 for tool in tools}
            yield each


def read_exported(spec: Spec) -> list[Recording]:
    assert spec.tasks.exported
    path = spec.document.find(spec.tasks.exported, "tasks", "exported")
    recordings = {}
    for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = _Row.model_validate_json(line)
        except ValidationError as error:
            cause = f"isn't a task that `cases export --suite` wrote: {describe_invalid(error)}"
            raise InputError(cause, path, number) from None
        if row.version > VERSION:
            raise InputError("a newer version wrote this: upgrade to open it", path, number)
        recordings[row.record.task_id] = Recording(row.record, row.transcript, float(row.replay))
    return list(recordings.values())
