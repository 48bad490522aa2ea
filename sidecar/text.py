"""Helpers for showing text, above all text from agents, safely."""

from collections.abc import Iterable
from os.path import commonprefix

# Controls, line and paragraph separators, and the marks that reorder text.
_UNPRINTABLE = [
    *range(0x09),
    *range(0x0B, 0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),
    *range(0x2066, 0x206A),
    *range(0xD800, 0xE000),
]
_SLICE = 1 << 16
_VISIBLE = {code: ascii(chr(code))[1:-1] for code in _UNPRINTABLE}


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on. Newlines and tabs stay."""
    return text.replace("\r\n", "\n").translate(_VISIBLE)


def one_line(text: str, width: int) -> str:
    """The start of a text on one printable line of at most `width` characters."""
    line = printable(" ".join(text[: width * 20].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def differing_part(text: str, others: Iterable[str], width: int) -> str:
    """Like `one_line`, but it shows where a long text departs from the most alike of the others."""
    starts = (commonprefix([text, other]) for other in others)  # noqa: RUF071
    shared = max(map(len, starts), default=0)
    if len(text) <= width or shared <= width // 2:
        return one_line(text, width)
    return one_line("…" + text[shared - width // 4 :], width)


def single_spaced(text: str) -> str:
    """`" ".join(text.split())`, in slices: a list of all words takes 20 times the memory."""
    pieces: list[str] = []
    for at in range(0, len(text), _SLICE):
        if piece := " ".join(text[at : at + _SLICE].split()):
            is_apart = pieces and (text[at - 1].isspace() or text[at].isspace())
            pieces.append(f" {piece}" if is_apart else piece)
    return "".join(pieces)


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    is_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{text}" if is_formula else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
