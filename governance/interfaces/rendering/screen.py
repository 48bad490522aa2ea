"""Fits an overview on one screen, so that its first lines don't scroll away."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from rich.console import Console, RenderableType
from rich.text import Text

_PROMPT_LINES = 2

Section = Callable[[int], Iterable[RenderableType]]
"""Shows up to so many of its items."""


def screen_lines(console: Console, *, in_a_pipe: int = sys.maxsize) -> int:
    has_screen = console.is_terminal or "LINES" in os.environ
    return console.height - _PROMPT_LINES if has_screen else in_a_pipe


def lines_of(console: Console, parts: Iterable[RenderableType]) -> list[Text]:
    """Without trailing blanks. Text that says `no_wrap`, such as a path, stays whole."""
    lines = []
    for part in parts:
        if isinstance(part, Text) and part.no_wrap:
            lines.append(part)
            continue
        for segments in console.render_lines(part, pad=False):
            lines.append(Text.assemble(*((piece.text, piece.style or "") for piece in segments)))
            lines[-1].rstrip()
    return lines


def height_of(console: Console, lines: Iterable[Text]) -> int:
    return sum(max(1, -(-line.cell_len // console.width)) for line in lines)


def print_lines(console: Console, lines: Iterable[Text]) -> None:
    console.print(Text("\n").join(lines), soft_wrap=True)


def fitted(console: Console, sections: Sequence[Section], height: int, most: int) -> list[Text]:
    """The sections take turns to show one more item, for as long as all of them fit."""

    @cache
    def lines(index: int, count: int) -> list[Text]:
        return lines_of(console, sections[index](count))

    def whole(counts: list[int]) -> list[Text]:
        return [line for index, count in enumerate(counts) for line in lines(index, count)]

    counts = [0] * len(sections)
    for count in range(most):
        for index in (at for at in range(len(sections)) if counts[at] == count):
            grown = [*counts[:index], count + 1, *counts[index + 1 :]]
            adds = lines(index, count + 1) != lines(index, count)
            if adds and height_of(console, whole(grown)) <= height:
                counts = grown
    return whole(counts)
