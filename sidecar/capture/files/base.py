"""What a log format must supply, and the helpers that formats share."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from sidecar.errors import InputError
from sidecar.parsing import as_count, as_dict, as_name
from sidecar.task import FINISHING_TOOLS, CapturedTask, Origin, split_tasks
from sidecar.transcript import Role, Step, Transcript, share
from sidecar.vocabulary import Finish, Via


@dataclass(slots=True)
class LoggedConversation:
    id: str
    transcript: Transcript
    """Tasks that end before its `start` are history, which the log doesn't record as its own."""
    origin: Origin
    labels: dict[str, Any] = field(default_factory=dict)
    """The source's ground truth and run names. For benchmarks: no task carries them."""
    time: datetime | None = None
    """Dates the tasks whose steps have no time."""
    task_id: Callable[[Transcript], str] | None = None
    """Names a task in a log that grows, where the conversation's content can't."""
    is_one_task: bool = False
    """Its calls were grouped already, and the task begins at the transcript's `start`."""
    is_open: bool = False
    """The log says that its last task hasn't ended, so the task may still be running."""

    def id_of_task(self, index: int) -> str:
        return digest([self.id, index])

    def tasks(self, finishing_tools: Sequence[str]) -> Iterator[CapturedTask]:
        whole = self.transcript
        parts = [whole] if self.is_one_task else split_tasks(whole, finishing_tools)
        for index, part in enumerate(parts):
            share(part.steps if index else [])
            if len(part.steps) > self.transcript.start:
                task_id = self.task_id(part) if self.task_id else self.id_of_task(index)
                time = max((step.time for step in part.task_steps if step.time), default=self.time)
                yield CapturedTask(task_id, self.id, part, replace(self.origin), time)


Found = Iterator[LoggedConversation | InputError]


@dataclass(slots=True)
class Record:
    """One JSON value of a log."""

    value: Any
    id: str
    """A hash of the value and of how many equal ones came before it in the file."""
    path: Path
    number: int | None
    """Its place in the file, from 1. None where the file is this one document."""
    header: dict[str, Any] = field(default_factory=dict)
    """The other fields of the object that holds the file's list of records."""
    finishing_tools: Sequence[str] = FINISHING_TOOLS
    """The run's setting, for formats whose records are grouped into tasks as they are read."""
    line: int | None = None
    in_array: bool = False

    def error(self, cause: str) -> InputError:
        if self.in_array and self.line:  # A whole array may stand on one line.
            cause += f" (record {self.number})"
        return InputError(cause, self.path, self.line)

    def origin(self, *, whole_file: bool = False, **known: Any) -> Origin:
        path = str(self.path).encode(errors="replace").decode()
        source = path if whole_file or self.number is None else f"{path}:{self.number}"
        return Origin(Via.FILE, source=source, **known)


class FormatReader:
    """Turns the records of one format into conversations. It sees all files of a run in turn."""

    def add(self, record: Record) -> Iterable[LoggedConversation | InputError]:
        """Raises ValueError on a broken record."""
        raise NotImplementedError

    def end_file(self) -> Iterable[LoggedConversation | InputError]:
        return ()

    def end(self) -> Iterable[LoggedConversation | InputError]:
        return ()


@dataclass(frozen=True, slots=True)
class Format:
    matches: Callable[[Any], bool]
    """Whether a JSON value is a record of this format."""
    reader: Callable[[], FormatReader]
    continues: Callable[[Any], bool] = lambda value: False
    """Whether a value that follows this format's records in a file is one too, such as a line that
    only the file's header tells from another format's."""
    sign: str | None = None
    """For records that resemble saved OTLP: a pattern that the start of this format's files has."""


def whole_records(read: Callable[[Record], LoggedConversation]) -> Callable[[], FormatReader]:
    """The reader of a format in which each record is a whole conversation."""

    class WholeRecords(FormatReader):
        def add(self, record: Record) -> Iterable[LoggedConversation]:
            return [read(record)]

    return WholeRecords


def end_with(steps: list[Step], finish: Finish) -> None:
    """Mark a run that its harness stopped, without adding a call that was never made."""
    if reply := next((step for step in reversed(steps) if step.role is Role.ASSISTANT), None):
        reply.finish = finish


def has_keys(value: object, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


_SPEAKERS = ("system", "developer", "user", "assistant")
_STRUCTURE_KEYS = ("message", "tool_calls", "function", "function_call", "usage", "metadata")


def with_plain_keys(value: Any) -> Any:
    """`toolCalls` and `Content` as the APIs spell them. Arguments and results stay as they are."""
    if isinstance(value, list):
        return [with_plain_keys(item) for item in value]
    if not isinstance(value, dict) or "".join(map(str, value)).islower():
        return value
    plain = {snake_case(str(key)): item for key, item in value.items()}
    plain |= pick(value, *plain)
    inner = [*_STRUCTURE_KEYS, *(["content"] if word(plain.get("role")) in _SPEAKERS else [])]
    return plain | {key: with_plain_keys(plain[key]) for key in inner if key in plain}


@lru_cache(maxsize=1024)
def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()


def digest(value: object) -> str:
    """A hash that spacing, key order, escapes and `1.0` for `1` don't change."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    text = text.replace(".0,", ",").replace(".0]", "]").replace(".0}", "}")
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def word(value: object) -> str:
    """A role or a type, whatever its case and the blanks around it."""
    return str(value).strip().lower()


def token_count(value: object) -> int | None:
    """Exports from tables write numbers as text."""
    is_written = isinstance(value, str) and value.isdecimal() and len(value) < 11
    return as_count(int(str(value)) if is_written else value)


def pick(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: fields[key] for key in keys if key in fields}


def first_name(fields: dict[str, Any], *keys: str) -> str | None:
    """The first of these keys that holds a name, in a record or in its `metadata`."""
    places = (fields, as_dict(fields.get("metadata")))
    return next((name for at in places for key in keys if (name := as_name(at.get(key)))), None)


_PLACEHOLDERS = {"local", "default", "model", "unknown", "none", "custom", "vllm", "vllm_parsed"}
_ENDINGS = (".gz", ".json", ".jsonl", ".ndjson", ".traj")


def real_model(name: object) -> str | None:
    """A model's name, unless it only says how the model was served."""
    model = as_name(name)
    return model if model and model.lower() not in _PLACEHOLDERS else None


def file_stem(path: Path) -> str:
    """The name without its endings. `Path.stem` would cut `llama-3.3` at the dot."""
    while path.suffix.lower() in _ENDINGS:
        path = path.with_suffix("")
    return path.name


_TIME_KEYS = ("timestamp", "created_at", "created", "time", "start_time", "date")


def logged_time(fields: dict[str, Any]) -> datetime | None:
    places = (fields, as_dict(fields.get("metadata")))
    times = (as_time(at[key]) for at in places for key in _TIME_KEYS if key in at)
    return next((time for time in times if time), None)


def as_time(value: object) -> datetime | None:
    """Read ISO 8601, an HTTP date or Unix time in any usual unit. No zone means UTC."""
    try:
        if isinstance(value, str) and not value.strip().replace(".", "", 1).isdigit():
            time = _written_time(value.strip())
        elif isinstance(value, str | int | float):
            seconds = float(value)
            for _ in ("milli", "micro", "nano"):
                seconds = seconds / 1000 if seconds > 1e11 else seconds
            time = datetime.fromtimestamp(seconds, UTC)
        else:
            return None
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None
    # Anything else is a duration or a counter that shares a time's key.
    return time if 2000 <= time.year < 2100 else None


def _written_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.upper().removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        return parsedate_to_datetime(text)
