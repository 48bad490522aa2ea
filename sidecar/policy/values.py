"""How rules and approvals read tools' names and arguments."""

import math
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any


def fits(text: str, pattern: str) -> bool:
    """Whether a text fits a pattern with `*` and `?`, in any letter case."""
    return fnmatchcase(text.lower(), pattern.lower())


def number(value: object) -> float:
    """A finite number, also where it is written as text. Raises ValueError."""
    try:
        if not isinstance(value, bool) and isinstance(value, int | float | str):
            amount = float(value)
            if math.isfinite(amount):
                return amount
    except (ValueError, OverflowError):
        pass
    raise ValueError("not a number")


def argument(arguments: Mapping[str, Any], path: str) -> Any:
    """The value at a name such as `amount` or `payment.amount`, or None."""
    if path in arguments:
        return arguments[path]
    value: Any = arguments
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def has_arguments(arguments: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(argument(arguments, path) == value for path, value in wanted.items())


def leaves(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text and number in a value, as text, with the nearest key above it."""
    waiting = [(key, value)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += reversed([(str(name), item) for name, item in value.items()])
        elif isinstance(value, list | tuple):
            waiting += [(key, item) for item in reversed(value)]
        elif value is not None and not isinstance(value, bool):
            yield key, str(value)
