"""Lets several assessments share the encoder's passes, which halves the cost of each text."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sidecar.signals.text.reader import DEFERS_ENCODER, Reader, Scores, UnreadTexts

Result = TypeVar("Result")

_ROUNDS = 4
_TEXTS_AT_ONCE = 24
"""More no longer fit the processor's cache."""


def run_together(
    reader: Reader, jobs: Sequence[Callable[[], Result]]
) -> tuple[list[Result], dict[str, Scores]]:
    """Each job's result, and what the encoder read for them.

    A job that needs the encoder is broken off, and run again once all that the jobs ask for has
    been read. So it must change nothing until it has read its last text.
    """
    results: dict[int, Result] = {}
    read: dict[str, Scores] = {}
    for remaining in reversed(range(_ROUNDS)):
        waiting = [index for index in range(len(jobs)) if index not in results]
        wanted: list[str] = []
        token = DEFERS_ENCODER.set(remaining > 0 and len(waiting) > 1)
        try:
            for index in waiting:
                try:
                    results[index] = jobs[index]()
                except UnreadTexts as unread:
                    wanted += unread.texts
        finally:
            DEFERS_ENCODER.reset(token)
        wanted = list(dict.fromkeys(wanted))
        for start in range(0, len(wanted), _TEXTS_AT_ONCE):
            read |= reader.encode(wanted[start : start + _TEXTS_AT_ONCE])
    return [results[index] for index in range(len(jobs))], read
