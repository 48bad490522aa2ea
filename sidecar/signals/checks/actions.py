"""A task's tool calls, each with what it achieved."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

from sidecar.signals.checks.edits import Edit, edits_of
from sidecar.signals.checks.results import (
    NOTICE_LENGTH,
    Result,
    has_exit_code,
    obstacle_shown,
    result_of,
)
from sidecar.signals.checks.shell import commands_in
from sidecar.signals.checks.tools import (
    Effect,
    argument_text,
    command_of,
    effect_of,
    effect_of_name,
    inner_call,
    is_check,
    is_handoff,
    name_words,
)
from sidecar.signals.patterns import Pattern
from sidecar.signals.text.labels import Label
from sidecar.signals.text.prose import edges
from sidecar.signals.text.reader import Reader
from sidecar.signals.text.terms import MAX_TERM_TEXT, Terms, stem, terms
from sidecar.transcript import Exchange, Role, Step, ToolCall, exchanges

_TELLING_LENGTH = 80
"""A result this long that was seen before is old news, whatever was asked."""
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")
_FAILED_TESTS = Pattern(
    r"(?i:\b[1-9]\d* (?:tests? |specs? |checks? )?(?:failed|failing|failures?)\b)",
    r"\bFAIL(?:ED)?\b|AssertionError|(?i:(?:^|[,(]) ?fail(?:ures|ed) ?[:=] ?[1-9])",
)
_STATE = Pattern(r'"(?:status|state|result|outcome)": ?"[A-Za-z]+"')
_PASSED_OF = Pattern(r"(?i)\b\d+ ?(?:of|/|out of) ?\d+ (?:\w+ )?pass", r"(?i)passed:? \d+ ?/ ?\d+")

_content_terms = lru_cache(maxsize=256)(terms)
"""Kept for a few results only, since they take several times the room of their text."""


class Action:
    # What depends on a call's place has slots. The rest is in `__dict__`, which is remembered
    # with a shared result.
    __slots__ = ("__dict__", "answer", "call_step", "effective", "step")

    def __init__(self, exchange: Exchange, reader: Reader) -> None:
        self.answer = answer = exchange.result
        self.call_step = exchange.call_step
        self.step = exchange.call_step if exchange.result_step is None else exchange.result_step
        self.effective = False
        memo = answer.memo if answer else None
        known = memo and memo.get(Action)
        if known and known[0] is exchange.call and known[1] is reader:
            self.__dict__ = known[2]
            return
        self._read(exchange.call, reader)
        if memo is not None:
            memo[Action] = exchange.call, reader, self.__dict__

    def _read(self, call: ToolCall, reader: Reader) -> None:
        self.call = inner_call(call)
        self.text = self.answer.text if self.answer else ""
        self.effect = effect_of(self.call)
        self.command = command_of(self.call)
        self.result = Result.UNANSWERED
        if self.answer:
            self.result = result_of(self.answer, self.effect, reader, is_command=bool(self.command))
        if self.result is Result.ERROR and self._echoes_the_call():
            self.result = Result.FINE
        self.failed = self.result is Result.ERROR
        self.succeeded = self.result is Result.FINE
        self.failed_or_empty = self.failed or self.result is Result.EMPTY
        self.may_write = self.effect in (Effect.WRITE, Effect.UNKNOWN) and not is_handoff(self.call)
        self.may_gain = self.result is not Result.UNANSWERED and self.effect is not Effect.NOTE

    def _echoes_the_call(self) -> bool:
        """`reject_expense` has succeeded when it answers `{"status": "rejected"}`."""
        if self.answer is None or self.answer.is_error or self.answer.withheld_by or self.command:
            return False
        states = _STATE.matches(self.text[:NOTICE_LENGTH]) if '"error' not in self.text else []
        state = states[0].rpartition(":")[2].strip(' "').lower() if states else ""
        asked = argument_text(self.call.arguments, 40).lower().split()
        return bool(state) and stem(state) in map(stem, [*asked, *self.verbs])

    @cached_property
    def is_check(self) -> bool:
        return self.may_write and is_check(self.call)

    @cached_property
    def check_failed(self) -> bool:
        """A pipe hides a test runner's exit code, so its own summary counts too."""
        if not self.is_check:
            return False
        if self.succeeded and "|" not in self.command and has_exit_code(self.text):
            return False
        summary = self.text[-600:]
        counts = [terms(found) for found in _PASSED_OF.matches(summary)[-1:]]
        some_of_all = any(sum(map(str.isdigit, count)) == 2 for count in counts)
        return self.failed or some_of_all or _FAILED_TESTS.found(summary)

    @cached_property
    def edits(self) -> list[Edit]:
        return edits_of(self.call) if self.may_write else []

    @cached_property
    def obstacle(self) -> Label:
        """What stood in the way, for an action that failed or came back empty."""
        return obstacle_shown(self.answer) if self.answer and self.failed else Label.MISSING

    @cached_property
    def signature(self) -> int:
        return hash((self.call.name, repr(sorted(self.call.arguments.items(), key=_key))))

    @cached_property
    def verbs(self) -> frozenset[str]:
        """The words that say what the call does: its name's, or each command's first few."""
        if not self.command:
            return frozenset(name_words(self.call.name))
        return frozenset(word for run in commands_in(self.command) for word in run.split()[:3])

    @cached_property
    def target(self) -> Terms:
        """What the call was aimed at. Long arguments are content, of which the start will do."""
        return terms(self.command[:300] or argument_text(self.call.arguments, 120))

    @cached_property
    def name_terms(self) -> Terms:
        return terms(" ".join(name_words(self.call.name)))

    @cached_property
    def subject(self) -> Terms:
        """What the call was about: its tool, its target, and its error's words."""
        error = edges(self.text, 500) if self.failed_or_empty else ""
        return self.target | self.name_terms | terms(error)

    @property
    def content(self) -> Terms:
        return _content_terms(self.text[:MAX_TERM_TEXT])

    @cached_property
    def gain(self) -> object:
        """Equal for two calls when the second teaches or changes nothing more."""
        if self.failed:
            is_lookup = self.obstacle is Label.MISSING
            # Times and request ids differ between two failures that teach the same.
            error = edges(self.text, 1000).translate(_WITHOUT_DIGITS)
            return (self.signature if is_lookup else self.call.name, error)
        if self.effect is Effect.WRITE:
            return self.signature
        if len(self.text) >= _TELLING_LENGTH and self.effect is Effect.READ:
            return self.text
        return (self.signature, self.text)


def actions_from(steps: list[Step], start: int, reader: Reader) -> list[Action]:
    """The calls from `start` on, each marked as effective if it gained something new."""
    actions = [Action(exchange, reader) for exchange in exchanges(steps, start)]
    seen: set[object] = set()
    for action in actions:
        if action.may_gain:
            action.effective = action.gain not in seen
            seen.add(action.gain)
    return actions


def error_steps(steps: list[Step], start: int, actions: list[Action], reader: Reader) -> set[int]:
    """The failed results from `start` on, including any whose call was not recorded."""
    answered, tool = {action.step for action in actions}, Role.TOOL
    return {action.step for action in actions if action.failed} | {
        index
        for index, step in enumerate(steps[start:], start)
        if step.role is tool
        and index not in answered
        and result_of(step, effect_of_name(step.tool_name or ""), reader) is Result.ERROR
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


def _key(item: tuple[str, object]) -> str:
    return str(item[0])
