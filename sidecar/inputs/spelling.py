"""Numbers that remember how they were typed."""

from typing import Any


class _Spelled:
    """A number that keeps its spelling where text is wanted: the id 1.10 isn't 1.1."""

    spelling = ""

    def __str__(self) -> str:
        return self.spelling


class SpelledInt(_Spelled, int):
    pass


class SpelledFloat(_Spelled, float):
    pass


def without_spelling(value: Any) -> Any:
    """With Python's own numbers, for where a number is data."""
    if isinstance(value, list):
        return [without_spelling(item) for item in value]
    if isinstance(value, dict):
        return {key: without_spelling(item) for key, item in value.items()}
    return value.real if isinstance(value, SpelledInt | SpelledFloat) else value
