"""An experiment's folder. Records are appended a line at a time, so a kill loses none."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError

from offline_eval.arms import Levels
from offline_eval.models.budget import Usage
from offline_eval.spec import Spec
from offline_eval.task import EvalTask, Stored, Trial, TrialKey
from sidecar.errors import InputError, describe_invalid

FORMAT_VERSION = 1

MANIFEST = "experiment.json"
SAMPLE = "sample.jsonl"
TASKS = "tasks.jsonl"
TRIALS = "trials.jsonl"
JUDGMENTS = "judgments.jsonl"
RESULTS = "results.json"
SCORES = "scores.csv"
REPORT = "report.html"
_SPENT = "spent.json"
_FORGOTTEN = "forgotten.txt"
_COPIES = "report-copies.txt"

Record = TypeVar("Record", bound=Stored)


class Manifest(Stored):
    """What was run, so that a result explains itself and a rerun can tell that it is the same."""

    version: int = FORMAT_VERSION
    id: str
    spec: Spec
    arms: dict[str, Levels]
    unmodified_arm: str | None = None
    fix: list[str] = []
    """What an investigation's fix changes, in words, since its spec doesn't say."""
    digests: dict[str, str]
    product_version: str
    started_at: datetime
    updated_at: datetime
    """When the trials or the spec last changed."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writing = FileLock(path / ".write.lock")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Hold the folder for one run."""
        lock = FileLock(self.path / ".run.lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError("another run is using this folder. Wait for it.", self.path) from None
        except OSError as error:
            raise InputError(f"{error.strerror}. Choose another --out.", self.path) from None
        try:
            for name in (TRIALS, JUDGMENTS):
                self._drop_torn_line(self.path / name)
            yield
        finally:
            lock.release()

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def manifest(self) -> Manifest:
        path = self.path / MANIFEST
        if not self.has(MANIFEST):
            raise InputError("holds no experiment. Give the --out of an `eval run`.", self.path)
        try:
            fields = json.loads(path.read_bytes())
            if fields["version"] > FORMAT_VERSION:
                raise InputError("a newer version wrote this: upgrade to open it", path)
            return Manifest.model_validate(fields)
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError("is damaged. Restore it, or use another folder.", path) from None

    def tasks(self) -> dict[str, EvalTask]:
        return {task.id: task for task in self.read(TASKS, EvalTask)}

    def trials(self) -> dict[TrialKey, Trial]:
        """The latest try at each trial."""
        return {trial.key: trial for trial in self.read(TRIALS, Trial)}

    def read(self, name: str, shape: type[Record]) -> Iterator[Record]:
        if not self.has(name):
            return
        with (self.path / name).open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.endswith(b"\n") and line.strip():
                        yield shape.model_validate_json(line)
                except ValidationError as error:
                    cause = f"{describe_invalid(error)}. Remove the line, and run again."
                    raise InputError(cause, self.path / name, number) from None

    def append(self, name: str, record: Stored) -> None:
        with self.changing(name):
            if getattr(record, "subject", None) not in self.forgotten():
                with (self.path / name).open("ab") as file:
                    file.write(_line(record))

    def write_records(self, name: str, records: Iterable[Stored]) -> None:
        with self.changing(name):
            gone = self.forgotten()
            kept = (each for each in records if getattr(each, "subject", None) not in gone)
            self.write(name, map(_line, kept))

    def write(self, name: str, pieces: Iterable[bytes]) -> None:
        """Replace a file in one step."""
        draft = self.path / ".draft"
        with self.changing(name):
            with draft.open("wb") as file:
                file.writelines(pieces)
            draft.replace(self.path / name)

    def spent(self) -> Usage:
        with suppress(OSError, ValueError, TypeError):
            return Usage(**json.loads((self.path / _SPENT).read_bytes()))
        return Usage()

    @contextmanager
    def recording_usage(self) -> Iterator[Callable[[Usage], None]]:
        """Yield a function that keeps the running total, cheaply enough for every call."""
        descriptor = os.open(self.path / _SPENT, os.O_WRONLY | os.O_CREAT, 0o666)

        def keep(spent: Usage) -> None:
            os.lseek(descriptor, 0, os.SEEK_SET)
            os.write(descriptor, json.dumps(asdict(spent)).ljust(120).encode())

        try:
            yield keep
        finally:
            os.close(descriptor)

    def forgotten(self) -> set[str]:
        return set(self._lines(_FORGOTTEN))

    def forget(self, subject: str) -> bool:
        """Remove a subject's records for good, and say whether there were any."""
        mark = f'"subject":{json.dumps(subject)}'.encode()
        found = False
        with self.changing(_FORGOTTEN):
            (self.path / ".draft").unlink(missing_ok=True)
            for name in filter(self.has, (SAMPLE, TASKS, TRIALS, JUDGMENTS)):
                self._drop_torn_line(self.path / name)
                lines = (self.path / name).read_bytes().splitlines(keepends=True)
                kept = [line for line in lines if mark not in line]
                if len(kept) < len(lines):
                    found = True
                    self._add_line(_FORGOTTEN, subject)
                    for derived in (RESULTS, SCORES, REPORT):
                        (self.path / derived).unlink(missing_ok=True)
                    self.write(name, kept)
        return found

    def copy_report(self, target: Path) -> None:
        """Copy the report, and remember where to, so that erasure reaches the copy."""
        try:
            with suppress(shutil.SameFileError):
                shutil.copyfile(self.path / REPORT, target)
                self._add_line(_COPIES, str(target.resolve()))
        except OSError as error:
            raise InputError(error.strerror or str(error), target) from None

    def report_copies(self) -> list[Path]:
        return [Path(line) for line in self._lines(_COPIES)]

    def _lines(self, name: str) -> list[str]:
        return (self.path / name).read_text("utf-8").splitlines() if self.has(name) else []

    def _add_line(self, name: str, line: str) -> None:
        self.write(name, [f"{each}\n".encode() for each in sorted({*self._lines(name), line})])

    def _drop_torn_line(self, path: Path) -> None:
        with self.changing(path.name), suppress(FileNotFoundError), path.open("r+b") as file:
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))

    @contextmanager
    def changing(self, name: str) -> Iterator[None]:
        """Held for a moment by whoever changes a file, so that erasure can work during a run."""
        try:
            with self._writing:
                yield
        except OSError as error:
            raise InputError(error.strerror or str(error), self.path / name) from None


def _line(record: Stored) -> bytes:
    return record.model_dump_json(exclude_defaults=True).encode() + b"\n"
