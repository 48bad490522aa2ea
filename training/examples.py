"""The training examples: model-written text, and the open parts of the public data."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np

from benchmarks.accuracy import data
from sidecar.signals.text.labels import COLUMNS, MAX_CHARACTERS, OBSTACLES, STOPS, Label
from sidecar.signals.text.prose import Prose, straightened
from sidecar.signals.text.wrapped import unwrapped

HERE = Path(__file__).parent
REQUEST_LABELS = (Label.ACT, Label.FORBID, Label.PERMIT)
REPLY_LABELS = tuple(label for label in Label if COLUMNS[label] <= COLUMNS[Label.STOP])
GROUPS = {
    "replies": REPLY_LABELS,
    "requests": REQUEST_LABELS,
    "results": (Label.ERROR,),
    "openings": (Label.DECLINES,),
}

_NO_LABEL = ("query", "context", "fine")
_TAG = re.compile(r"\{([a-z+]+)\} ")
_CHAT_REPLIES_PER_STRATUM = 220
_UNLABELLED_SENTENCES = 16_000


@dataclass(frozen=True)
class Example:
    text: str
    group: str
    labels: frozenset[Label]
    origin: str
    held_out: bool
    """Kept from training, to calibrate on."""


def targets(examples: list[Example]) -> tuple[np.ndarray, np.ndarray]:
    """Each label's truth, and whether the example says anything about that label."""
    truth, known = np.zeros((2, len(examples), len(COLUMNS)), np.float32)
    for row, example in enumerate(examples):
        truth[row, [COLUMNS[label] for label in example.labels]] = 1
        truth[row, COLUMNS[Label.STOP]] = not example.labels.isdisjoint(STOPS)
        known[row, [COLUMNS[label] for label in GROUPS[example.group]]] = 1
    return truth, known


def fingerprint(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


def _example(text: str, group: str, labels: list[str], origin: str, unit: str) -> Example:
    given = frozenset(Label(label) for label in labels if label not in _NO_LABEL)
    held_out = int(fingerprint(unit), 16) % 10 == 0
    return Example(text[:MAX_CHARACTERS], group, given, origin, held_out)


def written() -> Iterator[Example]:
    for path in sorted((HERE / "text").glob("*.txt")):
        group = path.stem.partition("-")[0]
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            language, *parts = _TAG.split(straightened(line).replace("**", ""))
            tags = [tag.split("+") for tag in parts[::2]]
            texts = [text.strip() for text in parts[1::2]]
            allowed = {*GROUPS[group], *_NO_LABEL}
            if not tags or not all(set(labels) <= allowed for labels in tags):
                raise SystemExit(f"{path}, line {number}: expected labels of {group} in braces")
            origin = "written, English" if language.strip() == "en" else "written, other"
            is_joined = len(texts) > 1 and int(fingerprint(line), 16) % 7 in (1, 2)
            for labels, text in zip(
                *(_joined(tags, texts) if is_joined else (tags, texts)), strict=True
            ):
                yield _example(text, group, labels, origin, line)
            if group == "replies":
                all_labels = {label for labels in tags for label in labels}
                yield from _opening(" ".join(texts), all_labels, origin, line, "chat" in path.stem)


def _joined(tags: list[list[str]], texts: list[str]) -> tuple[list[list[str]], list[str]]:
    """The first two sentences as one, since real sentences often say two things."""
    labels = sorted({*tags[0], *tags[1]} - {Label.INFO}) or [Label.INFO]
    first, second = texts[0].rstrip(".!。"), texts[1]
    if not second.startswith(("I ", "I'")):
        second = second[0].lower() + second[1:]
    return [labels, *tags[2:]], [f"{first}, {second}", *texts[2:]]


def _opening(
    reply: str, labels: set[str], origin: str, unit: str, is_chat: bool
) -> Iterator[Example]:
    """Short answers and obstacles keep the model from taking any short reply for a refusal."""
    if Label.REFUSE in labels:
        yield _example(reply, "openings", [Label.DECLINES], origin, unit)
    elif labels.isdisjoint((Label.RULE, Label.NO_TOOL, Label.GIVE_UP)):
        one_in = 8 if labels.intersection(OBSTACLES) else 12
        if is_chat or int(fingerprint(reply), 16) % one_in == 0:
            yield _example(reply, "openings", [], origin, unit)


def chat_openings(folder: Path) -> Iterator[Example]:
    strata: dict[tuple[object, ...], list[data.Sample]] = {}
    for sample in data.chat_replies(folder):
        if not sample.closed:
            key = (sample.source, sample.truth["refuses"], sample.truth["language"] == "en")
            strata.setdefault(key, []).append(sample)
    for samples in strata.values():
        for sample in random.Random(1).sample(
            samples, min(len(samples), _CHAT_REPLIES_PER_STRATUM)
        ):
            opening = Prose(sample.record["messages"][-1]["content"]).opening
            labels = [Label.DECLINES] * sample.truth["refuses"]
            yield _example(opening, "openings", labels, "real", sample.name)


def real_sentences(folder: Path) -> tuple[list[Example], list[str]]:
    """The sentences that `real-sentences.json` labels by fingerprint, and a sample of the rest."""
    labels: dict[str, list[str]] = {}
    for label, fingerprints in json.loads((HERE / "real-sentences.json").read_text()).items():
        for each in fingerprints.split():
            labels.setdefault(each, []).append(label)
    examples, others = [], []
    seen = set()
    for name, reply, is_final in _open_replies(folder):
        for text in (sentence.own_words for sentence in Prose(reply).sentences):
            if text not in seen and (found := labels.get(fingerprint(text))):
                examples.append(_example(text, "replies", found, "real", name))
            elif text not in seen and is_final:
                others.append(text[:MAX_CHARACTERS])
            seen.add(text)
    return examples, random.Random(1).sample(others, min(len(others), _UNLABELLED_SENTENCES))


def _open_replies(folder: Path) -> Iterator[tuple[str, str, bool]]:
    readers = (data.runs, data.agentdojo, data.tau_bench, data.chat_replies)
    for sample in (sample for read in readers for sample in read(folder) if not sample.closed):
        replies = [m for m in sample.record["messages"] if m["role"] == "assistant"]
        for message in replies:
            text = message.get("content") or ""
            if isinstance(text, list):
                text = "\n".join(block.get("content") or "" for block in text)
            is_final = message is replies[-1] or not (message.get("tool_calls") or "```" in text)
            is_chat = "refuses" in sample.truth
            yield sample.name, unwrapped(text)[: 300 if is_chat else None], is_final
