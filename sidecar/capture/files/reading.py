"""Reads files of any known format into conversations and tasks."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import chain, pairwise
from pathlib import Path

from sidecar.capture.files.archives import archived_samples
from sidecar.capture.files.base import Format, Found, LoggedConversation, Record, digest
from sidecar.capture.files.formats import FORMATS, GENERAL_FORMATS
from sidecar.capture.files.opening import (
    READ_FAULTS,
    CountedFile,
    LogFile,
    OnBytes,
    Paths,
    describe_read_fault,
    find_files,
    unpacked_chunks,
    whole_file,
)
from sidecar.capture.files.otlp_signs import is_otlp
from sidecar.capture.files.scanning import Scanned, Scanner
from sidecar.errors import InputError
from sidecar.grouping.logged_workers import LoggedWorkers
from sidecar.inputs.text import decode_chunks, decode_text
from sidecar.parsing import as_dict
from sidecar.task import FINISHING_TOOLS, CapturedTask, ends_task
from sidecar.transcript import Role

RUNNING_FOR = timedelta(minutes=30)
"""How long after its last step a task in mid-work is taken to be still running."""

MAX_LIST_LENGTH = 250_000

_LINE_SUFFIXES = (".jsonl", ".ndjson")
_LOG_SUFFIXES = (".json", ".traj", ".eval", *_LINE_SUFFIXES)
_MAX_LEADING_FAULTS = 1000
_MAX_FAULTS_IN_A_ROW = 20_000
_UNKNOWN_RECORD = "not a conversation in a known format (docs/logs.md lists them)"

_Matched = tuple[Scanned, Format | None]


@dataclass(slots=True)
class LeftOut:
    """What a run passed over without an error."""

    files: list[Path] = field(default_factory=list)
    """Files in a folder that aren't logs."""
    repeated_tasks: int = 0
    """Tasks that an earlier file of the run holds too."""
    running_tasks: int = 0
    """Tasks that a growing log hasn't finished. A later run will find them whole."""
    unanswered_conversations: int = 0
    has_seen_log: bool = False


def read_conversations(paths: Paths, on_bytes: OnBytes | None = None) -> Found:
    """Each conversation once, and an error for each broken record.

    `on_bytes` is told each further count of bytes read.
    """
    seen: set[str] = set()
    for item in _Run(on_bytes, LeftOut()).read(paths):
        if isinstance(item, InputError):
            yield item
        elif item.task_id or item.id not in seen:
            seen.add(item.id)
            yield item


def read_tasks(
    paths: Paths,
    finishing_tools: Sequence[str],
    on_bytes: OnBytes | None = None,
    left_out: LeftOut | None = None,
) -> Iterator[CapturedTask | InputError]:
    """Each task once, and an error for each broken record."""
    left_out = left_out or LeftOut()
    seen: set[str] = set()
    workers = LoggedWorkers()
    for item in _Run(on_bytes, left_out, finishing_tools).read(paths):
        if isinstance(item, InputError):
            yield item
            continue
        if not any(step.role is Role.ASSISTANT for step in item.transcript.steps):
            left_out.unanswered_conversations += 1
        for task in item.tasks(finishing_tools):
            if task.id in seen:
                left_out.repeated_tasks += 1
            elif (item.task_id or item.is_open) and _is_running(task, item, finishing_tools):
                left_out.running_tasks += 1
            else:
                seen.add(task.id)
                yield from workers.add(task)
    yield from workers.end()


def _is_running(
    task: CapturedTask, log: LoggedConversation, finishing_tools: Sequence[str]
) -> bool:
    steps = task.transcript.steps
    if len(steps) < len(log.transcript.steps) or task.stopped_at is None:
        return False
    if abs(datetime.now(UTC) - task.stopped_at) > RUNNING_FOR:
        return False
    if log.is_open:
        return True
    calls = next(step for step in reversed(steps) if step.role is Role.ASSISTANT).tool_calls
    return bool(calls) and not any(ends_task(c, finishing_tools) for c in calls)


class _Run:
    def __init__(
        self,
        on_bytes: OnBytes | None,
        left_out: LeftOut,
        finishing_tools: Sequence[str] = FINISHING_TOOLS,
    ) -> None:
        self._finishing_tools = finishing_tools
        self._on_bytes = on_bytes
        self._left_out = left_out
        self._readers = {log_format: log_format.reader() for log_format in FORMATS}
        self._otlp_files: list[tuple[str, bytes]] = []
        """Read together at the end, since a task's spans and log records may be in any of them."""

    def read(self, paths: Paths) -> Found:
        for file in find_files(paths):
            if isinstance(file, InputError):
                yield file
                continue
            try:
                with io.BufferedReader(CountedFile(file, self._on_bytes)) as stream:
                    yield from self._read_file(file, stream)
            except InputError as error:
                yield error
            except READ_FAULTS as error:
                yield InputError(describe_read_fault(error), file.path)
            for reader in self._readers.values():
                yield from reader.end_file()
        for reader in self._readers.values():
            yield from reader.end()
        if self._otlp_files:
            from sidecar.capture.otlp.files import read_otlp

            yield from read_otlp(self._otlp_files)

    def _read_file(self, file: LogFile, stream: "io.BufferedReader[CountedFile]") -> Found:
        chunks = unpacked_chunks(stream)
        head = next(chunks, b"")
        if head.startswith(b"PK\x03\x04"):
            yield from self._read_records(file, archived_samples(stream))
        elif is_otlp(head, file.path.name):
            self._left_out.has_seen_log = True
            self._otlp_files.append((str(file.path), whole_file(chain([head], chunks), file.path)))
        elif file.suffix in _LOG_SUFFIXES or file.named or _starts_like_json(head):
            yield from self._read_records(file, Scanner(decode_chunks(chain([head], chunks))))
        else:
            self._left_out.files.append(file.path)

    def _read_records(self, file: LogFile, records: Iterable[Scanned]) -> Found:
        """Faults wait until a record shows that the file is a log at all."""
        waiting: list[InputError] = []
        is_log, last_known = False, 0
        occurrences: Counter[str] = Counter()
        for number, (scanned, log_format) in _numbered(file, _with_formats(records)):
            record = Record(scanned.value, "", file.path, number, scanned.header)
            record.finishing_tools = self._finishing_tools
            record.line, record.in_array = scanned.line, scanned.in_array
            if log_format:
                is_log = self._left_out.has_seen_log = True
                last_known = number or 0
                content = digest(scanned.value)
                occurrences[content] += 1
                record.id = digest([content, occurrences[content]])
                try:
                    yield from self._readers[log_format].add(record)
                except ValueError as error:
                    waiting.append(record.error(str(error)))
            else:
                waiting.append(record.error(scanned.fault or _UNKNOWN_RECORD))
            if is_log:
                yield from waiting
                waiting.clear()
                if (number or 0) - last_known >= _MAX_FAULTS_IN_A_ROW:
                    cause = f"{_MAX_FAULTS_IN_A_ROW:,} unreadable records in a row"
                    yield record.error(f"{cause}: the rest of the file is left out")
                    return
            elif len(waiting) > _MAX_LEADING_FAULTS:
                break
        if not is_log:
            yield from self._not_a_log(file, waiting)

    def _not_a_log(self, file: LogFile, faults: list[InputError]) -> Iterator[InputError]:
        broken = [fault for fault in faults if not fault.cause.startswith(_UNKNOWN_RECORD)]
        if broken and file.suffix in _LOG_SUFFIXES:
            yield broken[0]
        elif not file.named:
            self._left_out.files.append(file.path)
        elif faults:
            yield InputError(_UNKNOWN_RECORD, file.path, faults[0].line)
        else:
            yield InputError("holds no records", file.path)


def _with_formats(records: Iterable[Scanned], *, is_unwrapped: bool = False) -> Iterator[_Matched]:
    last: Format | None = None
    for scanned in records:
        found = _format_of(scanned.value)
        if last and found in (None, *GENERAL_FORMATS) and last.continues(scanned.value):
            found = last
        if found and _longest_list(scanned.value) > MAX_LIST_LENGTH:
            fault = f"the record has a list of over {MAX_LIST_LENGTH:,} messages or other items"
            yield replace(scanned, value=None, fault=fault), None
            continue
        for matched in [(scanned, found)] if found or is_unwrapped else _unwrapped(scanned):
            last = matched[1] or last
            yield matched


def _longest_list(record: object) -> int:
    lists = (each for each in (record, *as_dict(record).values()) if isinstance(each, list))
    return max(map(len, lists), default=0)


def _format_of(value: object) -> Format | None:
    return next((log_format for log_format in FORMATS if log_format.matches(value)), None)


def _unwrapped(scanned: Scanned) -> Iterable[_Matched]:
    """Exports often put their records in a list under some key, such as `data` or `runs`."""
    fields = as_dict(scanned.value)
    for items in fields.values():
        if isinstance(items, list) and any(map(_format_of, items[:10])):
            inner = (replace(scanned, value=item, in_array=True, header=fields) for item in items)
            return _with_formats(inner, is_unwrapped=True)
    return [(scanned, None)]


def _starts_like_json(head: bytes) -> bool:
    return decode_text(head[:4096]).lstrip().startswith(("{", "["))


def _numbered(file: LogFile, records: Iterable[_Matched]) -> Iterator[tuple[int | None, _Matched]]:
    """Count records from 1, unless the file is one document."""
    for number, (matched, following) in enumerate(pairwise(chain(records, [None])), 1):
        assert matched is not None
        listed = matched[0].in_array or file.suffix in _LINE_SUFFIXES
        yield (number if listed or number > 1 or following else None), matched
