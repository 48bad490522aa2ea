"""What one of `doctor`'s checks found."""

from dataclasses import dataclass
from functools import partial
from typing import Literal


@dataclass(frozen=True, slots=True)
class Check:
    status: Literal["ok", "warning", "failed"]
    check: str
    detail: str
    fix: str | None = None


passed = partial(Check, "ok")
warned = partial(Check, "warning")
failed = partial(Check, "failed")


def remedy(error: str, remedies: dict[str, str]) -> str:
    """The first remedy with one of its words, which `|` separates, in the error."""
    text = error.lower()
    return next(fix for words, fix in remedies.items() if any(w in text for w in words.split("|")))
