"""Loops and stalls, which can be seen while a task runs."""

from itertools import takewhile

from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.results import NOTICE_LENGTH, Result
from sidecar.signals.checks.tools import ITEM_TOOLS, Effect
from sidecar.signals.patterns import Pattern, Phrases

_LOOP_SPAN = 8
"""Repeats further apart than this many calls are a second look, not a loop."""
_LONGEST_POLL = 30
"""Polling with no pause and no change is a loop after this many calls."""
_STATUS_WORDS = frozenset(("status", "progress", "job"))
_WAITS = Phrases(r"wait|sleep|poll|watch")
_UNFINISHED_STATE = Pattern(
    r"(?i)(?:\b|_)(?:running|pending|queued|waiting|processing|starting|building|provisioning"
    r"|deploying|creating|in.?progress|not.?ready|not yet)\b",
    r'(?i)"(?:done|ready|finished|complete|completed)": ?false',
)


def loop_step(actions: list[Action], repeats: int) -> int | None:
    """Where one call got the same answer for the `repeats`th time, with nothing changed between."""
    if sum(not action.effective for action in actions) < repeats - 1:
        return None
    runs: dict[tuple[int, object], tuple[int, int]] = {}
    for position, action in enumerate(actions):
        if action.effective and _may_have_changed_something(action):
            runs.clear()
        if action.result is Result.UNANSWERED:
            continue
        key = (action.signature, action.gain)
        count, last = runs.get(key, (0, position))
        count = count + 1 if position - last <= _LOOP_SPAN else 1
        if count >= repeats and not _waits(action):
            has_paused = any(map(_waits, actions[last:position]))
            is_polling = _is_polling(action) or _got_news(action, actions[position:])
            if not has_paused and (count >= _LONGEST_POLL or not is_polling):
                return action.call_step
        runs[key] = (count, position)
    return None


def stall_step(actions: list[Action], rounds: int) -> int | None:
    """Where the agent made its `rounds`th reply in a row whose calls gained nothing."""
    if sum(not action.effective for action in actions) < rounds:
        return None
    replies: dict[int, list[Action]] = {}
    for action in actions:
        replies.setdefault(action.call_step, []).append(action)
    idle, has_changed = 0, False
    for step, calls in replies.items():
        # Undoing and redoing a change, with a run after each, is how a baseline is measured.
        is_recheck, has_changed = has_changed, any(map(_writes, calls))
        if any(action.effective for action in calls):
            idle = 0
        elif not (is_recheck or has_changed or any(map(_is_excused, calls))):
            idle += 1
            if idle >= rounds and not _got_news(calls[0], actions[actions.index(calls[0]) :]):
                return step
    return None


def _writes(action: Action) -> bool:
    return action.succeeded and (action.effect is Effect.WRITE or "git stash" in action.command)


def _may_have_changed_something(action: Action) -> bool:
    """A script may edit files too."""
    return _writes(action) or (action.may_write and action.succeeded and bool(action.command))


def _is_excused(action: Action) -> bool:
    # A to-do list that takes a call for each item is no more a stall than one written whole.
    is_listing = action.call.name in ITEM_TOOLS and action.succeeded
    return action.answer is None or is_listing or _waits(action) or _is_polling(action)


def _waits(action: Action) -> bool:
    return _WAITS.found(action.command[:200] or action.call.name.replace("_", " ").lower())


def _got_news(action: Action, later: list[Action]) -> bool:
    """Whether the same call, made again and again with nothing between, got another answer."""
    if not action.succeeded or action.effect is Effect.WRITE:
        return False
    run = takewhile(lambda each: each.signature == action.signature, later[:_LONGEST_POLL])
    return any(each.text != action.text for each in run)


def _is_polling(action: Action) -> bool:
    is_status = action.effect is not Effect.WRITE and len(action.text) < 4 * NOTICE_LENGTH
    is_answered = action.succeeded or bool(action.command)
    asks_for_status = action.succeeded and not _STATUS_WORDS.isdisjoint(action.verbs)
    return is_status and is_answered and (asks_for_status or _UNFINISHED_STATE.found(action.text))
