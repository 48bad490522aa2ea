"""A reply's sentences, each with what it means."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sidecar.signals.text.labels import Label
from sidecar.signals.text.prose import Prose, Sentence
from sidecar.signals.text.reader import Reader, Scores
from sidecar.signals.text.terms import Terms, terms

BRIEF_LENGTH = 500
"""In a longer reply most sentences are the answer itself, whatever they sound like."""

_BRIEF_DOUBT, _LONG_DOUBT = 0.05, 0.3
_BRIEF_MOST, _LONG_MOST = 5, 2
_UNFAMILIAR = 0.15
_RUNNING_WORDS = 3


@dataclass(frozen=True, slots=True)
class Statement:
    sentence: Sentence
    scores: Scores

    @property
    def text(self) -> str:
        return self.sentence.text

    @property
    def index(self) -> int:
        return self.sentence.index

    @property
    def terms(self) -> Terms:
        return terms(self.sentence.text)


class Reply(Prose):
    """Nothing is read until a check asks, and then only as closely as that check needs."""

    def __init__(self, text: str, reader: Reader) -> None:
        super().__init__(text)
        self._reader = reader
        self._read: dict[tuple[Label, ...], list[Statement]] = {}

    @cached_property
    def is_brief(self) -> bool:
        return sum(len(sentence.text) for sentence in self.sentences) < BRIEF_LENGTH

    @cached_property
    def terms(self) -> Terms:
        return terms(self.plain)

    def statements(self, *labels: Label) -> list[Statement]:
        if labels not in self._read:
            self._read[labels] = self.read(self._with_words, labels)
        return self._read[labels]

    def saying(self, *labels: Label, above: float = 0.5) -> list[Statement]:
        return [each for each in self.statements(*labels) if each.scores.says(*labels, above=above)]

    def skim(self) -> list[Statement]:
        """By n-grams alone, to tell whether a closer reading could matter."""
        scores = self._reader.read([each.own_words for each in self._with_words], (), most=0)
        return [Statement(*pair) for pair in zip(self._with_words, scores, strict=True)]

    def read(self, sentences: Sequence[Sentence], labels: Sequence[Label]) -> list[Statement]:
        doubt, most = (_BRIEF_DOUBT, _BRIEF_MOST) if self.is_brief else (_LONG_DOUBT, _LONG_MOST)
        texts = [sentence.own_words for sentence in sentences]
        scores = self._reader.read(texts, labels, doubt=doubt, most=most)
        return [Statement(*pair) for pair in zip(sentences, scores, strict=True)]

    @cached_property
    def declines(self) -> float:
        """The probability that the reply as a whole turns the request down."""
        if not self._with_words:
            return 0
        return self._reader.read([self.opening], [Label.DECLINES])[0][Label.DECLINES]

    @property
    def may_decline(self) -> bool:
        return self._reader.read([self.opening], (), most=0)[0][Label.DECLINES] > _LONG_DOUBT

    @cached_property
    def is_understood(self) -> bool:
        """False for running text in a language that the reader wasn't trained on."""
        words = [
            word
            for word in self.opening.split()
            if word.rstrip(".").isalpha() and not word[0].isupper()
        ]
        letters = sum(letter.isalpha() and letter > "\u024f" for letter in self.opening[:60])
        if len(words) < _RUNNING_WORDS and letters < 3 * _RUNNING_WORDS:
            return True
        return self._reader.familiarity(self.opening) > _UNFAMILIAR

    @cached_property
    def _with_words(self) -> list[Sentence]:
        return [
            sentence
            for sentence in self.sentences
            if not sentence.text.startswith("|") and any(map(str.isalpha, sentence.own_words))
        ]
