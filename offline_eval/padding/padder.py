"""Cuts a stream of filler to a number of tokens."""

import itertools
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from random import Random

from offline_eval.padding import generators
from offline_eval.padding.tokenizer import Tokenizer
from offline_eval.spec import Spec
from offline_eval.task import EvalTask
from sidecar.inputs.text import check_decoded, decode_text, read_bytes

_TOLERANCE = 0.005
_MAX_COUNTS = 30
_MAX_FOLDER_CHARACTERS = 64_000_000


class Padder:
    def __init__(self, spec: Spec, tasks: list[EvalTask], tokenizer: Tokenizer) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._tokenizer = tokenizer
        folders = spec.vary.padding.folders if spec.vary.padding else {}
        self._passages = {kind: _read_folder(spec, kind, name) for kind, name in folders.items()}
        # The arms of one task and repeat run close together, and share their padding.
        self._cached = lru_cache(maxsize=32)(self._make)
        self._making = threading.Lock()

    def padding(self, task: EvalTask, kind: str, tokens: int, seed: int) -> tuple[str, int]:
        """The text, and its length as counted."""
        with self._making:
            return self._cached(task.id, kind, tokens, seed)

    def _make(self, task_id: str, kind: str, tokens: int, seed: int) -> tuple[str, int]:
        stream = self._stream(self._tasks[task_id], kind, Random(f"{seed} {kind}"))
        return cut_to_length(stream, tokens, self._tokenizer.count)

    def _stream(self, task: EvalTask, kind: str, random: Random) -> Iterator[str]:
        if passages := self._passages.get(kind):
            start = random.randrange(len(passages))
            return itertools.cycle(passages[start:] + passages[:start])
        if kind == "relevant":
            return generators.relevant(random, task.topic or task.request)
        if kind == "tasks":
            others = [
                other.request
                for other in self._tasks.values()
                if other.unit != task.unit
                and other.request != task.request
                and other.subject in (None, task.subject)
                and other.expected == "help"
            ]
            return generators.other_tasks(random, others)
        return generators.BY_KIND[kind](random)


def cut_to_length(
    stream: Iterator[str], tokens: int, count: Callable[[str], int]
) -> tuple[str, int]:
    """Search for the cut, guessing each time from the characters per token seen so far."""
    text = ""

    def start(length: int) -> str:
        nonlocal text
        pieces, size = [text], len(text)
        while size < length:
            pieces.append(next(stream))
            size += len(pieces[-1])
        text = "".join(pieces)
        return text[:length]

    length = min(tokens * 4, 40_000)
    too_short, too_long = 0, None
    tried: dict[int, int] = {}
    for _ in range(_MAX_COUNTS):
        counted = tried[length] = count(start(length))
        if abs(counted - tokens) <= tokens * _TOLERANCE:
            break
        too_short, too_long = (length, too_long) if counted < tokens else (too_short, length)
        guess = min(round(length * tokens / max(counted, 1)), length * 200, tokens * 50)
        length = max(guess, too_short + 1)
        if too_long is not None and length >= too_long:
            length = (too_short + too_long) // 2
        if length in tried or not length:
            break
    best = min(tried, key=lambda each: abs(tried[each] - tokens))
    return start(best), tried[best]


def _read_folder(spec: Spec, kind: str, name: str) -> list[str]:
    """The paragraphs of every text file, in order."""
    place = ("vary", "padding", "folders", kind)
    root = spec.document.find(name, *place)
    passages: list[str] = []
    size = 0
    for path in [root] if root.is_file() else sorted(root.rglob("*")):
        if size < _MAX_FOLDER_CHARACTERS and _is_visible_file(path, root):
            text = decode_text(read_bytes(path, 256 << 20))
            if "\0" not in text:
                check_decoded(text, path)
                passages += [f"{part}\n\n" for part in text.split("\n\n") if part.strip()]
                size += len(text)
    if not passages:
        raise spec.document.fault(f"{root} holds no text. Put text files in it.", *place)
    return passages


def _is_visible_file(path: Path, root: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
    return path.is_file() and not is_hidden
