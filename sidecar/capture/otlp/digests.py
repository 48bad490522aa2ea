"""Digests of messages, which say which call continues which without holding any text."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

from sidecar.grouping import links, rules
from sidecar.grouping.keys import canonical_json
from sidecar.grouping.rules import asks_for_tool, is_unique_id
from sidecar.steps.syntaxes import WrittenCall
from sidecar.task import task_starts
from sidecar.transcript import Role, Step

REPLIES_DIGESTED = 6
"""A task still holds together when all but one of so many calls in a row are lost."""

_MAX_LINKS = 12
_LINK_KINDS = {str(kind): kind for kind in links.LinkKind}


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


def digest_link(link: links.Link) -> str:
    return f"{link.kind} {digest(link.text)}"


def link_kind(key: str) -> links.LinkKind:
    return _LINK_KINDS[key.partition(" ")[0]]


def sought_links(
    request: list[Step], finishing_tools: Sequence[str]
) -> Iterator[tuple[str, list[Step]]]:
    """Each link's digest, with the steps that the request adds to the task that it finds."""
    if not rules.is_mid_task(request, finishing_tools):
        start = max(task_starts(request, finishing_tools), default=0)
        for sought, added in links.sought(request, start):
            yield from ((key, added) for key in longest_links(sought))


def longest_links(sought: Iterable[links.Link]) -> list[str]:
    """Digests are stored, so a long message keeps only the lines likeliest to be offered."""
    ordered = list(sought)
    if len(ordered) == 1:
        return [digest_link(ordered[0])]
    ordered.sort(key=lambda link: (link.kind is links.LinkKind.REQUEST, -len(link.text)))
    last = [link for link in ordered[_MAX_LINKS:] if link.kind is links.LinkKind.REQUEST]
    return [digest_link(link) for link in ordered[:_MAX_LINKS] + last]


def digest_step(step: Step, finishing_tools: Sequence[str]) -> MessageDigest:
    if calls := step.tool_calls:
        action = digest(canonical_json([(call.name, call.arguments) for call in calls]))
        goes_on = asks_for_tool(step, finishing_tools)
        if isinstance(calls[0], WrittenCall):
            # The same words may pass for a plain answer until their result follows.
            return MessageDigest(step.role, digest(step.text.strip()), (action,), goes_on)
        ids = tuple(digest(c.id) for c in calls if c.id and is_unique_id(c.id))
        return MessageDigest(step.role, action, ids, goes_on)
    text, call_id = step.text.strip(), step.call_id or ""
    ids = (digest(call_id),) if is_unique_id(call_id) else ()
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
