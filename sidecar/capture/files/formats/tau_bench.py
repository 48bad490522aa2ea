"""Results of the tau-bench benchmark."""

import re

from sidecar.capture.files.base import (
    Format,
    LoggedConversation,
    Record,
    file_stem,
    first_name,
    has_keys,
    pick,
    whole_records,
)
from sidecar.capture.files.formats.messages import read_steps
from sidecar.transcript import Transcript

# Only the file's name says which model ran: MODEL-DOMAIN, or STRATEGY-MODEL-TEMPERATURE_range_….
_FILE_NAME = re.compile(
    r"(?:(?:tool-calling|act|react|few-shot)-)?(?P<model>.*?)"
    r"(?:-(?P<domain>airline|retail|telecom)|-[\d.]+_range_.*)?",
    re.DOTALL,
)


def _read(record: Record) -> LoggedConversation:
    run = record.value
    name = _FILE_NAME.fullmatch(file_stem(record.path))
    assert name is not None
    origin = record.origin(
        agent="tau-bench",
        category=name["domain"],
        model=first_name(run, "model") or name["model"] or None,
    )
    labels = pick(run, "task_id", "trial", "reward", "info")
    return LoggedConversation(record.id, Transcript(read_steps(run["traj"])), origin, labels)


FORMAT = Format(lambda value: has_keys(value, "traj"), whole_records(_read))
