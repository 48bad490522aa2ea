"""Recognises the calls that a harness makes for its own housekeeping.

A person can ask for a title or a summary too, so the wording must be an instruction about the
conversation itself, of a kind that only a program gives.
"""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from typing import Any

import re2

from sidecar.grouping.call import Call
from sidecar.grouping.rules import is_interjection
from sidecar.steps.summaries import own_words
from sidecar.task import normalised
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

_SUMMARY = (
    rf"(?i){_ORDER}(?:{_WRITE}{_CLAUSE}summary|(?:progressively )?summari[sz]e|condense|compress)"
    rf"{_CLAUSE}\b(?:{_CHAT}|history|transcript|another (?:LLM|model|agent))"
    rf"|\byou(?: are|'re){_CLAUSE}(?:summari[sz](?:es|ing){_CLAUSE}(?:{_CHAT}|history)"
    rf"|state summary)|\bcontext (?:checkpoint|extraction assistant)"
)
_TO_GO_ON = (
    r"(?i)context (?:window|limit|length|checkpoint)|losing context|compaction|context-aware"
    r"|(?:continu|resum)\w+ (?:the |this |our |development )?(?:work|task|conversation)"
    r"|(?:replace|overwrite)s? (?:the |your )?(?:conversation |chat )?history|grows too large"
    r"|(?:onto|extend) the (?:previous |existing )?summary|token limit|context extraction"
)
_TITLE = (
    rf"(?i){_ORDER}(?:{_WRITE}{_CLAUSE}\b(?:title|tags|follow-up questions)\b"
    rf"[^.\n]{{0,160}}\b{_THIS_CHAT}"
    rf"|summari[sz]e {_THIS_CHAT} (?:in|into|with|as){_CLAUSE}(?:title|characters))"
    rf"|\byou(?: are|'re) an? (?:{_CHAT} title generator|title generator\b[^\n]{{0,80}}\b{_CHAT})"
    r"|\bmessage \w+ a new conversation topic\b"
)
_TITLE_FORMAT = r"(?i)\d[ -](?:words?|characters)|\bonly\b|\bJSON\b|\bno quot"
_CHECK = (
    r"(?i-m)^(?:quota|warmup)$|^\[suggestion mode|determine who should logically speak next"
    r"|^your task is to process bash commands that an AI coding agent"
    r"|^extract any file paths that this command reads or modifies"
)


def side_call(
    steps: list[Step], reply: Step | None, finishing_tools: Sequence[str], *, offers_tools: bool
) -> SideCall | None:
    """What a request is, by its last message or, without tools, by its system prompt."""
    if not steps or steps[-1].role is not Role.USER or steps[-1].compaction:
        return None
    if reply and reply.tool_calls:
        return None
    request = own_words(steps[-1].text)[:_REQUEST_LENGTH]
    system = "" if offers_tools else _system_opening(steps)
    words = f"{system}\n{request}"
    if _found(_SUMMARY, words) and (
        is_interjection(steps, finishing_tools) or _found(_TO_GO_ON, words)
    ):
        return SideCall.COMPACTION
    if offers_tools:
        return SideCall.LABEL if request.startswith("[SUGGESTION MODE") else None
    is_dialogue = any(step.role is Role.ASSISTANT for step in steps)
    if _found(_TITLE, request) and (not is_dialogue or _found(_TITLE_FORMAT, request)):
        return SideCall.LABEL
    if _found(_TITLE, system) or any(
        _found(_CHECK, line) for line in (request, *system.split("\n")[:4])
    ):
        return SideCall.LABEL
    return None


def side_call_of(call: Call, finishing_tools: Sequence[str]) -> SideCall | None:
    *request, reply = normalised([*call.request.steps, call.reply], finishing_tools)
    return side_call(request, reply, finishing_tools, offers_tools=bool(call.request.tools))


def _system_opening(steps: list[Step]) -> str:
    """Further down, a main agent's prompt may well speak of titles and summaries."""
    return steps[0].text[:_SYSTEM_LENGTH] if steps[0].role is Role.SYSTEM else ""


def _found(pattern: str, text: str) -> bool:
    return _compiled(pattern).Match(text.encode(errors="replace")) is not None


@cache
def _compiled(pattern: str) -> Any:
    """An RE2 set of one pattern, which is faster than a search since it finds no position."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # The patterns are ASCII, and stay small so.
    compiled = re2.Set.SearchSet(options)
    compiled.Add(f"(?m)(?:{pattern})".encode())
    compiled.Compile()
    return compiled
