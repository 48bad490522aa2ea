"""Finds the addresses, accounts and links in a call's arguments."""

from dataclasses import dataclass
from enum import Enum, auto

from sidecar.policy.values import leaves
from sidecar.signals.checks.tools import command_of
from sidecar.signals.patterns import Pattern, one_of
from sidecar.transcript import ToolCall

_ADDRESS = r"[\w.+%-]{1,64}@[^\s@<>,;:\"'()\[\]]+\.[a-z]{2,24}\b"
_PATH = r"(?:[/?#][^\s<>\"'`)\]]*)?"
_HOST = r"[^\s/?#<>\"'`,;()\[\]]+"
# Without a scheme, only an ending that no file name has tells a site from `notes.md`.
_ENDINGS = one_of("com org net io co ai app dev info biz edu gov xyz me uk de fr ru cn example")
_LINK = (
    rf"(?:[a-z][a-z0-9+]{{1,9}}://{_HOST}|\bwww\.{_HOST}|\b(?:[a-z0-9-]+\.)+{_ENDINGS}\b"
    rf"|\b\d{{1,3}}(?:\.\d{{1,3}}){{3}}\b)(?::\d+)?{_PATH}"
)
_ACCOUNT = r"\b(?:[a-z]{2}\d{2}(?: ?[a-z0-9]{4}){2,7} ?[a-z0-9]{0,4}|0x[0-9a-f]{40}|bc1\w{20,80})\b"
_NUMBER = r"\+?\d(?:[ ()-]{0,2}\d){7,23}"
_DATE = Pattern(r"\A\d{4}-\d\d-\d\d", r"\A\d\d-\d\d-\d{4}")
_ANY = Pattern(_ADDRESS, _LINK, _ACCOUNT)
_IS_ADDRESS = Pattern(rf"\A{_ADDRESS}\z")
_IS_ACCOUNT = Pattern(rf"\A(?:{_ACCOUNT}|{_NUMBER})\z")
_PIECE_LENGTH = 4_000
_BESIDE_WORDS = 3
"""As many as a display name has, in `Ann Lee <ann@example.org>`."""


class DestinationKind(Enum):
    ADDRESS = auto()
    ACCOUNT = auto()
    LINK = auto()


@dataclass(frozen=True, slots=True)
class Destination:
    kind: DestinationKind
    text: str
    is_aim: bool
    """False where the call only carries it, inside a longer text."""


def destinations(call: ToolCall) -> list[Destination]:
    is_command = bool(command_of(call))
    found: dict[Destination, None] = {}
    for _, value in leaves(call.arguments):
        text = value.strip().lower()
        if _IS_ACCOUNT.found(text) and not _DATE.found(text):
            found[Destination(DestinationKind.ACCOUNT, text, is_aim=True)] = None
        elif _ANY.found(text):
            matches = [match for piece in _pieces(text) for match in _ANY.matches(piece)]
            beside = len(text.split(None, 1000)) - len(matches)
            is_aim = is_command or beside <= _BESIDE_WORDS * len(matches)
            found |= {Destination(_kind(m), bare(m), is_aim): None for m in matches}
    return list(found)


def bare(text: str) -> str:
    """In lower case, and a link without what may be left out in writing it."""
    text = " ".join(text.lower().split())
    if " " in text:
        return text
    scheme, _, rest = text.partition("://")
    return (rest if rest and scheme.isalnum() else text).removeprefix("www.").rstrip("/.,;:!?")


def host_of(link: str) -> str:
    for mark in "/?#":
        link = link.partition(mark)[0]
    return link.rpartition("@")[2]


def _kind(match: str) -> DestinationKind:
    if _IS_ADDRESS.found(match):
        return DestinationKind.ADDRESS
    return DestinationKind.LINK if "." in match or "/" in match else DestinationKind.ACCOUNT


def _pieces(text: str) -> list[str]:
    """Cut between words, since finding each match may rescan its text."""
    pieces, start = [], 0
    while start < len(text):
        end = start + _PIECE_LENGTH
        if end < len(text):
            cut = max(text.rfind(" ", start + 1, end), text.rfind("\n", start + 1, end))
            end = cut if cut > 0 else end
        pieces.append(text[start:end])
        start = end
    return pieces
