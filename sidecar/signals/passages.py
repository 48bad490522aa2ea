"""Picks the passage of a long tool result that bears on what the agent said."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from sidecar.signals.text.terms import Terms

_LONGEST_SEARCHED = 1_000_000
"""Of a longer result, half of this is searched at each end."""
_LONGEST_LINE = 120
_MOST_TERMS = 40
_MOST_HITS = 50
_ERROR_LINES = (
    (6.0, re.compile(r"(?:error|exception|fatal|panic)\\?\"?: ?[^\s{\[]|\b[1-9]\d{0,6} failed")),
    (3.0, re.compile(r"\bfail(?:ed|ure)?\b|denied|not found|no such|timed out|cannot |invalid")),
)
_EXIT_CODE = re.compile(r"(?:exit|return) ?(?:code|status)\W{1,3}[1-9]")
_ESCAPED_BREAK = re.compile(r"\\{1,4}n")
_ESCAPED_QUOTE = re.compile(r"""\\{1,4}(?=['"])""")
_NO_MESSAGE = ("null", "none", "false", "true", '""', "0")


def deciding_passage(text: str, subject: Terms, length: int, *, failed: bool) -> str:
    """At most `length` characters on one line, with `…` where text is left out.

    It starts at the line that states a failure, or that shares the rarest words with `subject`.
    """
    if len(text) > _LONGEST_SEARCHED:
        text = f"{text[: _LONGEST_SEARCHED // 2]}\n…\n{text[-_LONGEST_SEARCHED // 2 :]}"
    if "\n" not in text.strip() and text.count("\\n") > 2:  # Lines that JSON has escaped.
        text = _ESCAPED_QUOTE.sub("", _ESCAPED_BREAK.sub("\n", text))
    text = "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))
    # A narrow pane shows only the start of a passage, so even a short result may be cut.
    start = _best_line(text, subject, failed) if len(text) > length // 2 else 0
    return passage_at(text, start if start > length // 6 else 0, length)


def passage_at(text: str, start: int, length: int) -> str:
    line = ("…" if start else "") + " ".join(text[start : start + 8 * length].split())
    is_whole = len(line) <= length and not text[start + 8 * length :].strip()
    return line if is_whole else line[: length - 1].rstrip() + "…"


def _best_line(text: str, subject: Terms, failed: bool) -> int:
    # The dotted capital I is the one letter whose lower case is longer.
    lowered = text.replace("İ", "i").lower()
    scores: dict[int, dict[str, float]] = defaultdict(dict)
    firsts: dict[int, int] = {}
    for position, name, weight in _hits(lowered, subject, failed):
        line = lowered.rfind("\n", max(position - _LONGEST_LINE, 0), position) + 1
        if not line and position > _LONGEST_LINE:  # Within a long line, such as one of JSON.
            line = position - position % _LONGEST_LINE
            nearby = lowered.find(" ", position - 30, position) + 1 or position
            firsts[line] = min(firsts.get(line, nearby), nearby)
        scores[line][name] = max(weight, scores[line].get(name, 0))
    # A run reports its failure last. Elsewhere the first mention is the plainest.
    order = 1 if failed else -1
    best = max(scores, key=lambda at: (sum(scores[at].values()), order * at), default=0)
    return firsts.get(best, best)


def _hits(text: str, subject: Terms, failed: bool) -> Iterator[tuple[int, str, float]]:
    """Where each word or sign of failure stands, and its weight. Rare words weigh more."""
    for term in sorted(subject, key=lambda term: (-len(term), term))[:_MOST_TERMS]:
        stem = term.removesuffix("i") if len(term) > 4 else term  # `policy` is stemmed to `polici`.
        if stem not in text:
            continue
        edge = r"\b" if len(stem) < 4 and stem.isascii() else ""
        found = re.finditer(f"{re.escape(stem)}{edge}", text)
        starts = [each.start() for each in islice(found, _MOST_HITS)]
        for start in starts:
            if not (stem.isascii() and text[start - 1 : start].isalnum()):
                yield start, term, 1 / math.sqrt(len(starts))
    if failed and _EXIT_CODE.search(text[-30:]):  # What it printed last says the most.
        yield max(len(text) - _LONGEST_LINE // 2, 0), "", 2.0
    for weight, pattern in _ERROR_LINES if failed else ():
        for match in pattern.finditer(text):
            if not text.startswith(_NO_MESSAGE, match.end() - 1):
                yield match.start(), "", weight
