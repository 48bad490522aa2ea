"""Links each model call to the one that it continues.

A reply offers keys, and a later request seeks the keys of the replies in its history. Calls of one
trace pair off first, so that identical tasks in other traces don't mix with them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sidecar.capture.otlp.digests import REPLIES_DIGESTED, MessageDigest, digest
from sidecar.capture.otlp.tree import SpanCall
from sidecar.transcript import Role
from sidecar.vocabulary import Finish

_RETRY_NANOSECONDS = 120 * 10**9
_CANDIDATES = 64
_RETRY = "retry "
_BY_ORDER = "next "


class Sought(NamedTuple):
    key: str
    gap: int = 0
    opens_task: bool = False


class OpenLink(NamedTuple):
    """What a span of another trace would have to offer, or to seek, to belong with this one."""

    keys: list[str]
    is_offer: bool
    trace: str
    time: int


def link(calls: list[SpanCall], traces_with_tools: set[str]) -> list[OpenLink]:
    """Set `previous` and `next` on calls that are in the order in which they began."""
    offers: dict[str, list[SpanCall]] = defaultdict(list)
    sought = {call: list(_sought(call)) for call in calls}
    for call in calls:
        trace, by_order = call.piece.trace, _BY_ORDER + call.runner
        _continue(call, sought[call], offers, trace, by_order)
        for key in _offered(call, by_order, trace in traces_with_tools, is_near=True):
            offers[trace + key].append(call)

    ends = []
    far: dict[SpanCall, list[str]] = {}
    for call in calls:
        piece = call.piece
        if call.next and call.previous:
            continue
        labels = call.labels()
        session = labels.get("session", "")
        place = digest(f"{labels.get('service')} {piece.scope} {session}")
        # A span with a parent is a request of its own, unless its history says otherwise.
        by_order = _BY_ORDER if session and not call.runner else ""
        if not call.previous:
            wanted = [s for s in sought[call] if not (piece.parent and s.key.startswith(_RETRY))]
            _continue(call, wanted, offers, place, by_order)
            if not call.previous or call.gap:
                keys = [place + key for key, _ in _keys(wanted, by_order)]
                ends.append(OpenLink(keys, False, piece.trace, piece.start))
        if not call.next:
            far[call] = [place + key for key in _offered(call, by_order, False, is_near=False)]
            for key in far[call]:
                offers[key].append(call)
    ends += [
        OpenLink(keys, True, call.piece.trace, call.piece.start)
        for call, keys in far.items()
        if not call.next
    ]
    return [end for end in ends if end.keys]


def _keys(sought: list[Sought], by_order: str) -> Iterator[tuple[str, Sought]]:
    for each in sought:
        if key := by_order if each.key == _BY_ORDER else each.key:
            yield key, each


def _continue(
    call: SpanCall,
    sought: list[Sought],
    offers: dict[str, list[SpanCall]],
    place: str,
    by_order: str,
) -> None:
    for key, each in _keys(sought, by_order):
        waiting = offers.get(place + key)
        while waiting and waiting[-1].next:
            waiting.pop()
        if not waiting:
            continue
        candidates = [c for c in waiting[-_CANDIDATES:] if _may_precede(c, call, each)]
        siblings = [c for c in candidates if c.piece.parent == call.piece.parent]
        if candidates:
            previous = (siblings or candidates)[-1]
            call.previous, previous.next = previous, call
            call.gap, call.opens_task = each.gap, each.opens_task and not previous.awaits
            return


def _may_precede(earlier: SpanCall, call: SpanCall, sought: Sought) -> bool:
    if earlier.next:
        return False
    if sought.key.startswith(_RETRY):
        return call.piece.start - earlier.piece.end <= _RETRY_NANOSECONDS
    if sought.key == _BY_ORDER:
        # Content decides where both have it. Calls that overlap belong to different tasks.
        is_after = earlier.piece.end <= call.piece.start + 10**6
        return is_after and (call.is_compacted or not (earlier.has_content and call.has_content))
    return True


def _offered(call: SpanCall, by_order: str, has_tools: bool, *, is_near: bool) -> list[str]:
    piece = call.piece
    keys: list[str] = []
    if call.is_broken and call.has_content:
        return [_attempt(piece.history)] if is_near or not piece.parent else []
    if piece.reply:
        keys += piece.reply.ids
        # Across traces, an id that could match and doesn't means another task.
        if call.has_content and (is_near or not keys):
            keys.append(_last_request(piece.history) + piece.reply.said)
    if piece.response:
        keys.append(piece.response)
    # Gemini and the Responses API give the same reason whether or not they want a tool.
    may_go_on = piece.finish is None or call.is_broken or has_tools or bool(call.runner)
    is_unclear = is_near and not piece.reply and piece.finish is not Finish.FILTERED and may_go_on
    if by_order and (call.awaits or is_unclear):
        keys.append(by_order)
    return keys


def _sought(call: SpanCall) -> Iterator[Sought]:
    """The surest first."""
    messages = call.piece.history
    if call.has_content:
        yield Sought(_attempt(messages))
    has_new_request = bool(messages) and messages[-1].role is Role.USER
    if call.piece.previous_response:
        yield Sought(call.piece.previous_response, opens_task=has_new_request)
    results: list[str] = []
    gap, is_followed_by_user, opens_task = 0, False, has_new_request
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.role is Role.TOOL:
            results += message.ids
        elif message.role is Role.USER:
            is_followed_by_user = is_followed_by_user or not message.goes_on
        elif message.role is Role.ASSISTANT:
            opens_task = is_followed_by_user and not message.goes_on
            said = [_last_request(messages[:index]) + message.said] if message.said else []
            for key in dict.fromkeys([*message.ids, *results, *said]):
                yield Sought(key, gap, opens_task)
            results, is_followed_by_user = [], False
            # Log records list the parts of one reply apart.
            gap += not index or messages[index - 1].role is not Role.ASSISTANT
            if opens_task or gap >= REPLIES_DIGESTED:
                break
    # A request that holds only what is new answers calls that it doesn't repeat.
    yield from (Sought(key, gap) for key in results)
    if not call.has_content or not opens_task or call.is_compacted:
        yield Sought(_BY_ORDER)


def _attempt(history: list[MessageDigest]) -> str:
    return _RETRY + "".join(message.said for message in history[-3:])


def _last_request(history: list[MessageDigest]) -> str:
    return next((message.said for message in reversed(history) if message.role is Role.USER), "")
