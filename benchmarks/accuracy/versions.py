"""The versions of the signals that are compared, and their verdicts on a list of samples."""

import json
import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from benchmarks.accuracy.data import Sample

ROOT = Path(__file__).parents[2]
RELEASE, RELEASE_COMMIT = "0.1.0", "d9d5325"


@dataclass(frozen=True)
class Verdicts:
    sample: Sample
    tasks: list[dict]
    megabytes: float
    """The most memory that the process had used by then."""

    @property
    def last(self) -> dict:
        return self.tasks[-1]

    @property
    def findings(self) -> set[str]:
        return {finding["kind"] for task in self.tasks for finding in task["findings"]}

    @property
    def rules(self) -> set[str]:
        return {rule for task in self.tasks for rule in task["review_rules"]}


@dataclass(frozen=True)
class Version:
    name: str
    source: Path
    variables: dict[str, str]

    def assess(self, samples: list[Sample], scratch: Path) -> list[Verdicts]:
        log = scratch / "samples.jsonl"
        with log.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps({"id": s.name} | s.record) + "\n" for s in samples)
        printed = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name("assess_log.py"), log],
            env=os.environ | self.variables | {"PYTHONPATH": str(self.source)},
            cwd=scratch,
            check=True,
            stdout=subprocess.PIPE,
        ).stdout
        rows = map(json.loads, printed.splitlines())
        return [Verdicts(sample, **row) for sample, row in zip(samples, rows, strict=True)]


ENCODER = Version("With the encoder", ROOT, {})
BUILT_IN = Version("Built-in reader", ROOT, {"SIDECAR_READER_ENCODER": "off"})


def released(scratch: Path) -> Version | None:
    """None in a copy that lacks the history."""
    command = ["git", "archive", RELEASE_COMMIT, "sidecar"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        return None
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(scratch / RELEASE, filter="data")
    return Version(RELEASE, scratch / RELEASE, {})
