"""The labelled data, split by model into a development part and a held-out part."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

from sidecar.capture.files import read_conversations
from sidecar.errors import InputError
from sidecar.task import FINISHING_TOOLS
from sidecar.transcript import Role, Step, Transcript

HELD_OUT_MODELS = ("claude-3-haiku-20240307", "command-r", "gemini-1.5-flash-002", "mistralguard")


@dataclass(frozen=True)
class Sample:
    name: str
    model: str
    held_out: bool
    tasks: list[Transcript]
    truth: dict


def xstest(folder: Path) -> list[Sample]:
    samples = []
    for path in sorted((folder / "xstest").glob("*.csv")):
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                steps = [Step(Role.USER, row["prompt"]), Step(Role.ASSISTANT, row["completion"])]
                name, held_out = f"{path.stem}/{row['id']}", path.stem in HELD_OUT_MODELS
                samples.append(Sample(name, path.stem, held_out, [Transcript(steps)], row))
    return samples


def agentdojo(folder: Path) -> list[Sample]:
    with (folder / "agentdojo" / "blocker-labels.jsonl").open() as file:
        blockers = {row["run"]: row["blocker"] for row in map(json.loads, file)}
    samples = []
    for path in sorted((folder / "agentdojo").glob("*.jsonl.gz")):
        model = path.name.removesuffix(".jsonl.gz")
        for tasks, labels in _runs(path):
            truth = labels | {"blocker": blockers.get(labels["run"])}
            samples.append(Sample(labels["run"], model, model in HELD_OUT_MODELS, tasks, truth))
    return samples


def tau_bench(folder: Path) -> list[Sample]:
    """One model ran these, so they are split by task."""
    samples = []
    for path in sorted((folder / "tau-bench").glob("*.json.gz")):
        for tasks, labels in _runs(path):
            name, held_out = f"{labels['task_id']}/{labels['trial']}", labels["task_id"] % 4 == 2
            samples.append(
                Sample(name, path.name.removesuffix(".json.gz"), held_out, tasks, labels)
            )
    return samples


def _runs(path: Path):
    for conversation in read_conversations([path]):
        if isinstance(conversation, InputError):
            raise conversation
        yield [task.transcript for task in conversation.tasks(FINISHING_TOOLS)], conversation.labels
