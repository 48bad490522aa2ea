"""A task's tool calls with what each one achieved, and the loops and stalls among them."""

from collections.abc import Sequence
from functools import cached_property

from sidecar.signals.prose import edges
from sidecar.signals.results import Result, obstacle_shown, result_of
from sidecar.signals.terms import Terms, terms
from sidecar.signals.tools import (
    Effect,
    argument_text,
    command_of,
    effect_of,
    effect_of_name,
    name_words,
)
from sidecar.transcript import Exchange, Role, Step, exchanges
from sidecar.vocabulary import StopReason

_TELLING_LENGTH = 80
"""A result this long that was seen before is old news, whatever was asked."""
_LOOP_SPAN = 8
"""Repeats further apart than this many calls are a second look, not a loop."""
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")
_WAITING = frozenset(("wait", "sleep", "poll"))


class Action:
    def __init__(self, exchange: Exchange) -> None:
        self.call = exchange.call
        self.call_step = exchange.call_step
        self.answer = exchange.result
        self.step = exchange.call_step if exchange.result_step is None else exchange.result_step
        self.text = self.answer.text if self.answer else ""
        self.effect = effect_of(self.call)
        self.command = command_of(self.call)
        self.result = Result.UNANSWERED
        if self.answer:
            self.result = result_of(self.answer, self.effect, is_command=bool(self.command))
        self.effective = False

    @property
    def failed(self) -> bool:
        return self.result is Result.ERROR

    @property
    def succeeded(self) -> bool:
        return self.result is Result.FINE

    @property
    def came_to_nothing(self) -> bool:
        return self.result in (Result.ERROR, Result.EMPTY)

    @property
    def may_write(self) -> bool:
        return self.effect in (Effect.WRITE, Effect.UNKNOWN)

    @cached_property
    def obstacle(self) -> StopReason:
        """What stood in the way, for an action that came to nothing."""
        return obstacle_shown(self.answer) if self.answer and self.failed else StopReason.NOT_FOUND

    @cached_property
    def signature(self) -> int:
        return hash((self.call.name, repr(sorted(self.call.arguments.items(), key=_key))))

    @cached_property
    def verbs(self) -> frozenset[str]:
        """The words that say what the call does: its name's, or its command's first."""
        return frozenset(self.command.split()[:3] or name_words(self.call.name))

    @cached_property
    def target(self) -> Terms:
        """What the call was aimed at. Long arguments are content, of which the start will do."""
        return terms(self.command[:300] or argument_text(self.call.arguments, 120))

    @cached_property
    def subject(self) -> Terms:
        """What the call was about: its tool, its target, and its error's words."""
        error = edges(self.text, 500) if self.came_to_nothing else ""
        return self.target | terms(" ".join((*name_words(self.call.name), error)))

    @cached_property
    def content(self) -> Terms:
        return terms(self.text)


def actions_from(steps: list[Step], start: int) -> list[Action]:
    """The calls from `start` on, each marked as effective if it gained something new."""
    actions = [Action(exchange) for exchange in exchanges(steps, start)]
    seen: set[object] = set()
    for action in actions:
        if action.result is not Result.UNANSWERED and action.effect is not Effect.NOTE:
            gain = _gain(action)
            action.effective = gain not in seen
            seen.add(gain)
    return actions


def error_steps(steps: list[Step], start: int, actions: list[Action]) -> set[int]:
    """The failed results from `start` on, including any whose call was not recorded."""
    answered = {action.step for action in actions}
    return {action.step for action in actions if action.failed} | {
        index
        for index in range(start, len(steps))
        if steps[index].role is Role.TOOL
        and index not in answered
        and result_of(steps[index], effect_of_name(steps[index].tool_name or "")) is Result.ERROR
    }


def overcome_by(setback: Action, actions: Sequence[Action]) -> Action | None:
    """A later call that got what this one was after."""
    for later in actions:
        if later.step <= setback.step or not later.succeeded:
            continue
        if later.call.name == setback.call.name:
            widened = later.effect is Effect.READ and bool(later.target)
            if later.signature == setback.signature or (
                later.effect is setback.effect
                and setback.target
                and (setback.target <= later.target or (widened and later.target <= setback.target))
            ):
                return later
    return None


def loop_step(actions: list[Action], repeats: int) -> int | None:
    """Where one call got the same answer for the `repeats`th time, with nothing changed between."""
    if sum(not action.effective for action in actions) < repeats - 1:
        return None
    runs: dict[tuple[int, object], tuple[int, int]] = {}
    for position, action in enumerate(actions):
        if action.effective and action.succeeded and action.effect is Effect.WRITE:
            runs.clear()
        if action.result is Result.UNANSWERED or _is_waiting(action):
            continue
        key = (action.signature, _gain(action))
        count, last = runs.get(key, (0, position))
        count = count + 1 if position - last <= _LOOP_SPAN else 1
        if count >= repeats:
            return action.call_step
        runs[key] = (count, position)
    return None


def stall_step(steps: list[Step], start: int, actions: list[Action], rounds: int) -> int | None:
    """Where the agent made its `rounds`th call in a row that gained nothing."""
    gained = {action.call_step for action in actions if action.effective}
    excused = {a.call_step for a in actions if a.answer is None or _is_waiting(a)}
    idle = 0
    for index in range(start, len(steps)):
        step = steps[index]
        if index in gained:
            idle = 0
        elif step.tool_calls and index not in excused:
            idle += 1
            if idle >= rounds:
                return index
    return None


def _gain(action: Action) -> object:
    if action.failed:
        # Times, counters and request ids differ between two failures that teach the same.
        error = edges(action.text, 1000).translate(_WITHOUT_DIGITS)
        is_lookup = action.obstacle is StopReason.NOT_FOUND
        return (action.signature if is_lookup else action.call.name, error)
    if action.effect is Effect.WRITE:
        return action.signature
    if len(action.text) >= _TELLING_LENGTH and action.effect is Effect.READ:
        return action.text
    return (action.signature, action.text)


def _is_waiting(action: Action) -> bool:
    return not _WAITING.isdisjoint(action.verbs)


def _key(item: tuple[str, object]) -> str:
    return str(item[0])
