"""Keys and names as people type them."""

from collections.abc import Iterable
from difflib import get_close_matches


def plain_word(word: object) -> str:
    return str(word).strip().lower().replace("-", "_").replace(" ", "_")


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    guess = get_close_matches(word, known, n=1)
    return f"Did you mean {guess[0]}?" if guess else f"Choose from: {', '.join(known)}."
