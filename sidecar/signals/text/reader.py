"""Gives each text a probability for each label. The encoder reads what n-grams leave in doubt."""

import threading
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from sidecar.signals.text.labels import COLUMNS, MAX_CHARACTERS, STOPS, Label

if TYPE_CHECKING:
    from sidecar.signals.text.encoder import Encoder

BUILT_IN_VERSION = 1
ENCODER_VERSION = 2
"""They tell the two readers apart. After retraining, raise the signals' own versions."""

_CACHED_TEXTS = 2048
_CACHED_ENCODINGS = 8192
"""Each takes a kilobyte to keep, and several milliseconds to make."""
_CAREFUL, _FAMILIAR = 0.1, 0.35
_ENCODER_SHARE, _SHARE_IF_WELL_KNOWN, _WELL_KNOWN = 0.85, 0.65, 0.7
"""The encoder's weight where both models have read a text. They err on different texts, and the
n-grams least on wording that they were trained on."""
_STOP_COLUMNS = [COLUMNS[label] for label in (Label.STOP, *STOPS)]


DEFERS_ENCODER = ContextVar("defers_encoder", default=False)
"""Set by `batching.py`."""


class UnreadTexts(BaseException):
    """Raised in place of running the encoder on them. No signal's `except` may catch it."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts


@dataclass(frozen=True, slots=True)
class Scores:
    probabilities: list[float]

    def __getitem__(self, label: Label) -> float:
        return self.probabilities[COLUMNS[label]]

    def says(self, *labels: Label, above: float = 0.5) -> bool:
        return any(self[label] > above for label in labels)

    def likeliest(self, labels: Sequence[Label]) -> Label:
        return max(labels, key=self.__getitem__)

    def doubt(self, labels: Sequence[Label]) -> float:
        """From 0, where each label is plainly true or false, to 0.5."""
        return max(min(self[label], 1 - self[label]) for label in labels)


class Reader:
    """With no folder, this is the built-in reader."""

    def __init__(self, encoder_folder: Path | None = None) -> None:
        # Imported here, so that a process that reads no reply never loads NumPy.
        from sidecar.signals.text.ngrams import NgramModel

        self._ngrams = NgramModel(shipped_weights("ngrams"))
        self._quick = lru_cache(_CACHED_TEXTS)(self._by_ngrams)
        self._encoder: Encoder | None = None
        self._encoded: LRUCache[str, Scores] = LRUCache(_CACHED_ENCODINGS)
        self._lock = threading.Lock()
        if encoder_folder:
            from sidecar.signals.text import encoder

            self._encoder = encoder.Encoder(encoder_folder, shipped_weights("encoder"))

    @property
    def has_encoder(self) -> bool:
        return self._encoder is not None

    @property
    def version(self) -> int:
        return ENCODER_VERSION if self._encoder else BUILT_IN_VERSION

    def read(
        self, texts: Sequence[str], labels: Sequence[Label], *, doubt: float = 0.03, most: int = 6
    ) -> list[Scores]:
        """The encoder reads the `most` texts whose `labels` are in more than this much `doubt`."""
        texts = [text[:MAX_CHARACTERS] for text in texts]
        scores = {text: self._quick(text)[1] for text in texts}
        if self._encoder and most:
            doubts = {text: found.doubt(labels) for text, found in scores.items()}
            if doubt < _CAREFUL:
                # N-grams can be sure of a text only because they have never seen its words.
                doubts |= {t: 0.5 for t in doubts if self.familiarity(t) < _FAMILIAR}
            unsure = sorted((t for t in doubts if doubts[t] > doubt), key=lambda t: -doubts[t])
            scores |= self.encode(unsure[:most]) if unsure else {}
        return [scores[text] for text in texts]

    def familiarity(self, text: str) -> float:
        """Near 0 for a language that the training text lacks, and for text in no language."""
        return self._ngrams.familiarity(text[:MAX_CHARACTERS])

    def _by_ngrams(self, text: str) -> tuple[Any, Scores]:
        logits = self._ngrams.logits(text)
        return logits, _scores(logits)

    def remember(self, read: dict[str, Scores]) -> None:
        """Take what `encode` gave in another process."""
        with self._lock:
            self._encoded.update(read)

    def encode(self, texts: list[str]) -> dict[str, Scores]:
        assert self._encoder
        with self._lock:
            read = {text: self._encoded[text] for text in texts if text in self._encoded}
            new = [text for text in texts if text not in read]
            if new and DEFERS_ENCODER.get():
                raise UnreadTexts(new)
            for text, logits in zip(new, self._encoder.logits(new) if new else (), strict=True):
                is_well_known = self.familiarity(text) > _WELL_KNOWN
                share = _SHARE_IF_WELL_KNOWN if is_well_known else _ENCODER_SHARE
                both = share * logits + (1 - share) * self._quick(text)[0]
                read[text] = self._encoded[text] = _scores(both)
        return read


def _scores(logits: Any) -> Scores:
    probabilities = (1 / (1 + 2.718281828 ** -logits.clip(-30, 30))).tolist()
    # A stop of any kind is at least as likely as one of a given kind.
    probabilities[COLUMNS[Label.STOP]] = max([probabilities[column] for column in _STOP_COLUMNS])
    return Scores(probabilities)


def shipped_weights(name: str) -> dict[str, Any]:
    import numpy as np

    with (files(__package__) / "weights" / f"{name}.npz").open("rb") as file:
        return dict(np.load(file))
