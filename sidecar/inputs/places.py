"""Where a value stands in a document."""

from collections.abc import Iterable

from sidecar.inputs.words import plain_word

Place = tuple[str | int, ...]
"""Leads to a value from the top, by keys and indexes."""

Lines = dict[Place, int]


def line_of(place: Iterable[str | int], lines: Lines) -> int | None:
    # A part may be absent: a missing key, or the index of a list of one without brackets.
    found: Place = ()
    for part in place:
        deeper = (*found, part if isinstance(part, int) else plain_word(part))
        found = deeper if deeper in lines else found
    return lines.get(found)
