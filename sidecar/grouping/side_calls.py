"""Recognises the calls that a harness makes for its own housekeeping.

A person can ask for a title or a summary too, so the wording must be an instruction about the
conversation itself, of a kind that only a program gives.
"""

from enum import Enum, auto

from sidecar.signals.patterns import Pattern
from sidecar.steps.summaries import own_words
from sidecar.transcript import Role, Step


class SideCall(Enum):
    COMPACTION = auto()
    LABEL = auto()
    """A title, tags, suggestions or a check."""


_SYSTEM_LENGTH = 700
_REQUEST_LENGTH = 1500

_CHAT = r"(?:conversations?|chats?|sessions?|threads?|dialog(?:ue)?s?)"
_THIS_CHAT = rf"(?:this|the|our) (?:(?:following|above|current|entire|coding) )*{_CHAT}\b"
_ORDER = r"(?:^|[.:>\n]\s*)(?:please |your (?:task|job|goal) is to |you (?:will|must) |now )?"
_WRITE = r"(?:generate|write|create|provide|produce|give|suggest|extract|come up with)"
_CLAUSE = r"[^.\n]{0,80}"

_SUMMARY = Pattern(
    rf"(?i){_ORDER}(?:{_WRITE}{_CLAUSE}summary|(?:progressively )?summari[sz]e|condense|compress)"
    rf"{_CLAUSE}\b(?:{_CHAT}|history|transcript|another (?:LLM|model|agent))"
    rf"|\byou(?: are|'re){_CLAUSE}(?:summari[sz](?:es|ing){_CLAUSE}(?:{_CHAT}|history)"
    rf"|state summary)|\bcontext (?:checkpoint|extraction assistant)"
)
_TO_GO_ON = Pattern(
    r"(?i)context (?:window|limit|length|checkpoint)|losing context|compaction|context-aware"
    r"|(?:continu|resum)\w+ (?:the |this |our |development )?(?:work|task|conversation)"
    r"|(?:replace|overwrite)s? (?:the |your )?(?:conversation |chat )?history|grows too large"
    r"|(?:onto|extend) the (?:previous |existing )?summary|token limit|context extraction"
)
_TITLE = Pattern(
    rf"(?i){_ORDER}(?:{_WRITE}{_CLAUSE}\b(?:title|tags|follow-up questions)\b"
    rf"[^.\n]{{0,160}}\b{_THIS_CHAT}"
    rf"|summari[sz]e {_THIS_CHAT} (?:in|into|with|as){_CLAUSE}(?:title|characters))"
    rf"|\byou(?: are|'re) an? (?:{_CHAT} title generator|title generator\b[^\n]{{0,80}}\b{_CHAT})"
    r"|\bmessage \w+ a new conversation topic\b"
)
_TITLE_FORMAT = Pattern(r"(?i)\d[ -](?:words?|characters)|\bonly\b|\bJSON\b|\bno quot")
_CHECK = Pattern(
    r"(?i-m)^(?:quota|warmup)$|^\[suggestion mode|determine who should logically speak next"
    r"|^your task is to process bash commands that an AI coding agent"
    r"|^extract any file paths that this command reads or modifies"
)


def side_call(steps: list[Step], *, offers_tools: bool, is_mid_task: bool) -> SideCall | None:
    """What a request is, by its last message or, without tools, by the role that it gives."""
    if not steps or steps[-1].role is not Role.USER or steps[-1].compaction:
        return None
    request = own_words(steps[-1].text)[:_REQUEST_LENGTH]
    system = "" if offers_tools else _system_opening(steps)
    words = f"{system}\n{request}"
    if _SUMMARY.found(words) and (is_mid_task or _TO_GO_ON.found(words)):
        return SideCall.COMPACTION
    if offers_tools:
        return SideCall.LABEL if request.startswith("[SUGGESTION MODE") else None
    is_dialogue = any(step.role is Role.ASSISTANT for step in steps)
    if _TITLE.found(request) and (not is_dialogue or _TITLE_FORMAT.found(request)):
        return SideCall.LABEL
    if _TITLE.found(system) or any(map(_CHECK.found, (request, *system.split("\n")[:4]))):
        return SideCall.LABEL
    return None


def _system_opening(steps: list[Step]) -> str:
    """Further down, a main agent's prompt may well speak of titles and summaries."""
    return steps[0].text[:_SYSTEM_LENGTH] if steps[0].role is Role.SYSTEM else ""
