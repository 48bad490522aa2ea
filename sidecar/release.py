"""Names a release by its prompt template and tools, for agents that don't name their own."""

import json
from functools import lru_cache
from itertools import takewhile

import re2

from sidecar.events import stable_id
from sidecar.transcript import Role, Transcript

_TEMPLATE_LENGTH = 32_000
_as_json = json.JSONEncoder(sort_keys=True, default=str).encode

# What a template usually has filled in: addresses, ids, dates, times and long numbers.
_FILLED_IN = re2.compile(
    rb"(?i)\S+@\S+|[0-9a-f]{8}[0-9a-f-]*|\d+(?:[-/:.T]\d+){2,}|\d+:\d+(?: ?[ap]m)?|\d{4,}"
    rb"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"
    rb"|\b(?:\d\d?(?:st|nd|rd|th)? )?(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?"
    rb"|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
    rb"(?: \d\d?(?:st|nd|rd|th)?\b)?"
)


def fingerprint(transcript: Transcript) -> str | None:
    """None where there is neither a system prompt nor a tool."""
    opening = takewhile(lambda step: step.role is Role.SYSTEM, transcript.steps)
    prompt = "\n".join(step.text for step in opening)[:_TEMPLATE_LENGTH]
    tools = sorted(
        _as_json([tool.name, tool.description, tool.parameters]) for tool in transcript.tools or ()
    )
    return stable_id(_template(prompt), *tools)[:8] if prompt or tools else None


@lru_cache(maxsize=64)
def _template(prompt: str) -> str:
    return stable_id(_FILLED_IN.sub(b"#", prompt.encode(errors="replace")).split())
