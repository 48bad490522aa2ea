"""Digests of messages, which say which call continues which without holding any text."""

import json
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from sidecar.steps.syntaxes import WrittenCall
from sidecar.task import ends_task
from sidecar.transcript import Role, Step

REPLIES_DIGESTED = 6
"""A task still holds together when all but one of so many calls in a row are lost."""

_UNIQUE_ID_LENGTH = 16
_canonical = json.JSONEncoder(sort_keys=True, default=str).encode


class MessageDigest(NamedTuple):
    role: Role
    said: str
    """A digest of the text or of the tool calls. Empty where content wasn't captured."""
    ids: tuple[str, ...] = ()
    """Digests of the tool-call ids that are long enough not to repeat."""
    goes_on: bool = False
    """It asks for a tool that doesn't finish the task, or stands in for earlier history."""


def digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def digest_step(step: Step, finishing_tools: Sequence[str]) -> MessageDigest:
    if calls := step.tool_calls:
        action = digest(_canonical([(call.name, call.arguments) for call in calls]))
        goes_on = not any(ends_task(call, finishing_tools) for call in calls)
        if isinstance(calls[0], WrittenCall):
            # The same words may pass for a plain answer until their result follows.
            return MessageDigest(step.role, digest(step.text.strip()), (action,), goes_on)
        ids = tuple(digest(c.id) for c in calls if c.id and len(c.id) >= _UNIQUE_ID_LENGTH)
        return MessageDigest(step.role, action, ids, goes_on)
    text, call_id = step.text.strip(), step.call_id or ""
    ids = (digest(call_id),) if len(call_id) >= _UNIQUE_ID_LENGTH else ()
    return MessageDigest(step.role, text and digest(text), ids, step.compaction)


def digest_history(steps: Sequence[Step], finishing_tools: Sequence[str]) -> list[MessageDigest]:
    """The last few turns, after the user's message that they answer."""
    messages: list[MessageDigest] = []
    replies = 0
    for step in reversed(steps):
        if step.role is Role.SYSTEM:
            continue
        if replies < REPLIES_DIGESTED:
            messages.append(digest_step(step, finishing_tools))
            replies += step.role is Role.ASSISTANT
        elif step.role is Role.USER:
            messages.append(digest_step(step, finishing_tools))
            break
    return messages[::-1]
