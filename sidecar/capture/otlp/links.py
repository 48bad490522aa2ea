"""Links each model call to the one that it continues, by the rules of `sidecar.grouping`.

Spans come in any order and outlive their text, so this matches digests where `Grouper` reads steps.
A reply offers keys, and a later request seeks them. Calls of one trace are paired first, so that
identical tasks in other traces don't mix with them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sidecar.capture.otlp.digests import REPLIES_DIGESTED, MessageDigest, digest, link_kind
from sidecar.capture.otlp.tree import SpanCall
from sidecar.grouping.links import PROMPT_WINDOW, LinkKind, follows_an_answer, needs_another_agent
from sidecar.grouping.rules import MAX_FOLLOW_UPS, RETRY_WINDOW
from sidecar.transcript import Role
from sidecar.vocabulary import Finish

_CANDIDATES = 64
RETRY = "retry "
_BY_ORDER = "next "
"""Where content is missing, a call continues the one before it."""

Offers = dict[str, list[SpanCall]]


class Sought(NamedTuple):
    key: str
    gap: int = 0
    opens_task: bool = False
    kind: LinkKind | None = None


class OpenLink(NamedTuple):
    """What a span of another trace would have to offer, or to seek, to belong with this one."""

    keys: list[str]
    is_offer: bool
    trace: str
    time: int


def link(calls: list[SpanCall], traces_with_tools: set[str]) -> list[OpenLink]:
    """Link calls that are in the order in which they began, and return what stays open."""
    offers: Offers = defaultdict(list)
    sought = {call: list(_sought(call)) for call in calls}
    for call in calls if len(calls) > 1 else ():
        trace, by_order = call.piece.trace, _BY_ORDER + call.enclosing_run
        _find(call, sought[call], offers, trace, by_order)
        for key, holder in _offers(call, by_order, trace in traces_with_tools, is_near=True):
            offers[trace + key].append(holder)

    ends = []
    far: list[tuple[SpanCall, str, str]] = []
    for call in calls:
        piece = call.piece
        if call.next and call.previous and not any(map(_is_prompt, piece.offers)):
            continue
        labels = call.labels()
        session = labels.get("session", "")
        place = digest(f"{labels.get('service')} {piece.scope} {session}")
        by_order = _BY_ORDER if session and not call.enclosing_run else ""
        if not (call.previous or call.started_by):
            wanted = [each for each in sought[call] if _may_leave_trace(call, each)]
            _find(call, wanted, offers, place, by_order)
            if not (call.previous or call.started_by) or call.gap:
                keys = [place + key for key, _ in _keys(wanted, by_order)]
                ends.append(OpenLink(keys, False, piece.trace, piece.start))
        for key, holder in _offers(call, by_order, False, is_near=False):
            if not holder.next or _is_prompt(key):
                offers[place + key].append(holder)
                far.append((holder, place, key))
    open_offers: dict[SpanCall, list[str]] = defaultdict(list)
    for holder, place, key in far:
        if not holder.next or _is_prompt(key):
            open_offers[holder].append(place + key)
    ends += [OpenLink(keys, True, c.piece.trace, c.piece.start) for c, keys in open_offers.items()]
    return [end for end in ends if end.keys]


def _is_prompt(key: str) -> bool:
    """A prompt stays on offer after its task has gone on, since the subagent is another task."""
    return key.startswith(LinkKind.PROMPT)


def _may_leave_trace(call: SpanCall, sought: Sought) -> bool:
    """A span with a parent is a request of its own, unless its history says otherwise."""
    if not call.piece.parent:
        return True
    return call.has_summary if sought.kind else not sought.key.startswith(RETRY)


def _keys(sought: list[Sought], by_order: str) -> Iterator[tuple[str, Sought]]:
    for each in sought:
        if key := by_order if each.key == _BY_ORDER else each.key:
            yield key, each


def _find(call: SpanCall, sought: list[Sought], offers: Offers, place: str, by_order: str) -> None:
    for key, each in _keys(sought, by_order):
        if not (waiting := offers.get(place + key)):
            continue
        is_prompt = each.kind is LinkKind.PROMPT
        while waiting and waiting[-1].next and not is_prompt:
            waiting.pop()
        candidates = [c for c in waiting[-_CANDIDATES:] if _may_precede(c, call, each)]
        if not candidates:
            continue
        found = ([c for c in candidates if c.piece.parent == call.piece.parent] or candidates)[-1]
        if is_prompt or call.piece.is_side_call != found.piece.is_side_call:
            # A subagent or a side call leaves the task open for its own next call.
            call.started_by, call.prompt = found, each.key
        else:
            call.previous, found.next, call.link = found, call, each.key
            call.gap, call.opens_task = each.gap, each.opens_task and not found.awaits
            call.started_by = found.started_by if call.piece.is_side_call else None
        if call.started_by and call.piece.is_side_call and call.piece.offers:
            call.started_by.summaries.append(call)
        return


def _may_precede(earlier: SpanCall, call: SpanCall, sought: Sought) -> bool:
    if sought.kind and earlier.labels().get("subject") != call.labels().get("subject"):
        return False
    if sought.kind is LinkKind.PROMPT:
        return call.piece.start - earlier.piece.end <= PROMPT_WINDOW.total_seconds() * 10**9
    if earlier.next or (earlier.piece.is_side_call and not call.piece.is_side_call):
        return False
    if sought.kind and needs_another_agent(sought.kind):
        return earlier.piece.template != call.piece.template
    if sought.kind:
        is_running = earlier.awaits or earlier.piece.finish is Finish.OVERFLOW
        return is_running or follows_an_answer(sought.kind)
    if sought.key.startswith(RETRY):
        return call.piece.start - earlier.piece.end <= RETRY_WINDOW.total_seconds() * 10**9
    if sought.key == _BY_ORDER:
        # Content decides where both have it. Calls that overlap belong to different tasks.
        is_after = earlier.piece.end <= call.piece.start + 10**6
        return is_after and (call.is_compacted or not (earlier.has_content and call.has_content))
    return True


def _offers(
    call: SpanCall, by_order: str, has_tools: bool, *, is_near: bool
) -> Iterator[tuple[str, SpanCall]]:
    """Each key, and the call that it leads to. A summary leads to the task that it summarises."""
    piece = call.piece
    summarised = call.started_by if piece.is_side_call else None
    yield from ((key, summarised or call) for key in piece.offers)
    if call.has_failed and call.has_content:
        if is_near or not piece.parent:
            yield _attempt(piece.history), call
        if piece.finish is Finish.OVERFLOW:  # The agent may try again with less.
            yield from ((s.key, call) for s in _sought_replies(call) if not (s.gap or s.opens_task))
    elif not piece.is_side_call:
        yield from ((key, call) for key in _reply_keys(call, by_order, has_tools, is_near=is_near))


def _reply_keys(call: SpanCall, by_order: str, has_tools: bool, *, is_near: bool) -> list[str]:
    piece = call.piece
    keys: list[str] = []
    if piece.reply:
        keys += piece.reply.ids
        # Across traces, an id that could match and doesn't means another task.
        if call.has_content and (is_near or not keys):
            keys.append(_last_request(piece.history) + piece.reply.said)
    if piece.response:
        keys.append(piece.response)
    # Gemini and the Responses API give the same reason whether or not they want a tool.
    may_go_on = piece.finish is None or call.has_failed or has_tools or bool(call.enclosing_run)
    is_unclear = is_near and not piece.reply and piece.finish is not Finish.FILTERED and may_go_on
    if by_order and (call.awaits or is_unclear):
        keys.append(by_order)
    return keys


def _sought(call: SpanCall) -> Iterator[Sought]:
    """The keys that may lead to the call that this one continues, the most reliable first."""
    messages = call.piece.history
    for count in range(min(MAX_FOLLOW_UPS + 1, len(messages))) if call.has_content else ():
        if count and messages[-count].role is not Role.USER:
            break
        yield Sought(_attempt(messages[: len(messages) - count]))
    replies = list(_sought_replies(call))
    yield from (each for each in replies if each.key != _BY_ORDER)
    yield from (Sought(key, kind=link_kind(key)) for key in call.piece.seeks)
    if not call.piece.is_side_call:
        yield from (each for each in replies if each.key == _BY_ORDER)


def _sought_replies(call: SpanCall) -> Iterator[Sought]:
    """The keys of the replies in a request's history, the latest first."""
    messages = call.piece.history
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
    return RETRY + "".join(message.said for message in history[-3:])


def _last_request(history: list[MessageDigest]) -> str:
    return next((message.said for message in reversed(history) if message.role is Role.USER), "")
