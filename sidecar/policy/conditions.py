"""CEL conditions, and the variables and functions that they may use."""

import inspect
import logging
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache, cached_property, lru_cache
from typing import Any

import re2

from sidecar.policy.history import History, amount
from sidecar.policy.provenance import Provenance
from sidecar.policy.values import fits, has_arguments, number
from sidecar.signals import is_write
from sidecar.transcript import ToolCall

MAX_LENGTH = 4_000
MAX_NESTING = 24
MAX_OPERATORS = 200

_CEL_FUNCTIONS = """contains startsWith endsWith size string bytes double int uint dyn type min max
    duration timestamp getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours
    getMinutes getSeconds getMilliseconds hasValue value or orValue"""
_OF_ORDER = frozenset(("called", "called_since"))
_OF_HISTORY = _OF_ORDER | {
    *("turn", "request", "refused", "withheld", "count", "total"),
    *("source", "untrusted_destinations", "dictated"),
}
_BOUND_NAME = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_LITERAL_PATTERN = re.compile(rf"\bmatches\(\s*(r?(?:{_STRING.pattern}))\s*\)")


class ConditionError(Exception):
    """A condition has no answer for this call. The message quotes nothing from the call."""


class Facts:
    """What conditions can ask about one call."""

    VARIABLES = (
        *("tool", "args", "agent", "now", "is_write", "turn", "request", "refused", "withheld"),
        *("destinations", "untrusted_destinations", "dictated"),
    )
    FUNCTIONS = (
        *("called", "called_since", "count", "total", "source"),
        *("number", "length", "lower", "like", "matches"),
    )

    def __init__(
        self,
        call: ToolCall,
        history: History,
        *,
        alongside: Sequence[ToolCall] = (),
        now: datetime | None = None,
        agent: str | None = None,
        trusted_tools: Sequence[str] = (),
    ) -> None:
        self._history = history
        self.lacks_history = history.is_unseen
        self._unanswered = [*alongside, call]
        provenance = self._provenance = Provenance(call, history, trusted_tools)
        self._variables: dict[str, Callable[[], object]] = {
            "tool": lambda: call.name,
            "args": lambda: call.arguments,
            "agent": lambda: agent or "",
            "now": lambda: now,
            "is_write": lambda: is_write(call),
            "turn": lambda: history.turn,
            "request": lambda: history.request,
            "refused": lambda: history.refused,
            "withheld": lambda: history.withheld,
            "destinations": lambda: [each.text for each in provenance.destinations if each.is_aim],
            "untrusted_destinations": lambda: provenance.untrusted_destinations,
            "dictated": lambda: provenance.dictated,
        }
        self._given: set[str] = set()

    def called(self, tools: str, arguments: dict[str, Any] | None = None) -> bool:
        return bool(self._history.succeeded_with(tools, arguments))

    def called_since(self, tools: str, others: str) -> bool:
        later, earlier = self._history.succeeded(tools), self._history.succeeded(others)
        return bool(later) and (not earlier or later[-1].step > earlier[-1].step)

    def count(self, tools: str, arguments: dict[str, Any] | None = None) -> int:
        earlier = self._history.succeeded_with(tools, arguments)
        return len(earlier) + len(self._under_way(tools, arguments))

    def total(self, tools: str, name: str, arguments: dict[str, Any] | None = None) -> float:
        under_way = sum(amount(call, name) for call in self._under_way(tools, arguments))
        return round(self._history.total(tools, name, arguments) + under_way, 9)

    def source(self, value: object) -> str:
        return self._provenance.source(value)

    def number(self, value: object) -> float:
        return number(value)

    def length(self, value: Any) -> int:
        return len(value)

    def lower(self, text: str) -> str:
        return text.lower()

    def like(self, text: str, pattern: str) -> bool:
        return fits(text, pattern)

    def matches(self, text: str, pattern: str) -> bool:
        return _regex(pattern).search(text.encode(errors="replace")) is not None

    def context_for(self, condition: "RuleCondition") -> Any:
        """CEL converts whatever it is given, so it is given only what a condition names."""
        for name in condition.names - self._given:
            if name in self._variables:
                self._context.add_variable(name, self._variables[name]())
            else:
                self._context.add_function(_alias(name), getattr(self, name))
            self._given.add(name)
        return self._context

    def forget(self) -> None:
        """CEL's context holds our methods where the garbage collector can't see them."""
        vars(self).pop("_context", None)
        self._given.clear()

    @cached_property
    def _context(self) -> Any:
        return _cel().Context()

    def _under_way(self, tools: str, arguments: dict[str, Any] | None) -> list[ToolCall]:
        calls = [call for call in self._unanswered if fits(call.name, tools)]
        return [c for c in calls if has_arguments(c.arguments, arguments)] if arguments else calls


class RuleCondition:
    """Raises ValueError where the source can't be a condition."""

    def __init__(self, source: str) -> None:
        self.source = source
        _check_size(source)
        try:
            program = _cel().compile(source)
        except ValueError as error:
            raise ValueError(_syntax_fault(str(error))) from None
        variables = set(program.variables()) - set(_BOUND_NAME.findall(source))
        functions = {name for name in program.functions() if name[0].isalpha()}
        _check_names("variable", variables, Facts.VARIABLES)
        _check_names("function", functions, (*Facts.FUNCTIONS, *_CEL_FUNCTIONS.split()))
        used = {*program.variables()} & {*Facts.VARIABLES} | functions & {*Facts.FUNCTIONS}
        self.names = frozenset(used)
        self.reads_order = bool(used & _OF_ORDER)
        self.reads_history = bool(used & _OF_HISTORY)
        self._program = _cel().compile(_with_aliases(source)) if "matches" in used else program
        for literal in _LITERAL_PATTERN.findall(source):
            _regex(_cel().evaluate(literal))
        self._check_on_empty_call()

    def holds(self, facts: Facts) -> bool:
        if self.reads_history and facts.lacks_history:
            raise ConditionError("it needs the conversation's history, which the guard can't see")
        try:
            result = self._program.execute(facts.context_for(self))
        except KeyError:
            raise ConditionError("it reads an argument that the call doesn't have") from None
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust is no Exception.
            cause = f"a value isn't of the kind that it expects ({type(error).__name__})"
            raise ConditionError(cause) from None
        if not isinstance(result, bool):
            raise ConditionError("its result is neither true nor false")
        return result

    def _check_on_empty_call(self) -> None:
        """CEL has no type checker here, so an empty call finds the faults that any call would."""
        facts = Facts(ToolCall("tool"), History(), now=datetime.now(UTC))
        try:
            result = self._program.execute(facts.context_for(self))
        except TypeError:
            raise ValueError(
                "mixes kinds of value. CEL adds no whole number to a decimal one: write 1.0 for 1."
            ) from None
        except RuntimeError as error:
            for name in self.names.intersection(Facts.FUNCTIONS):
                if f"Facts.{name}()" in str(error):
                    takes = ", ".join(inspect.signature(getattr(facts, name)).parameters)
                    raise ValueError(f"{name} is written {name}({takes})") from None
            return
        except Exception:
            return
        finally:
            facts.forget()
        if not isinstance(result, bool):
            raise ValueError("must be true or false. Compare the value with something.")


@cache
def _cel() -> Any:
    import cel

    # It logs a function's error, which may quote an argument.
    logging.getLogger("cel").setLevel(logging.CRITICAL)
    return cel


def _alias(name: str) -> str:
    """CEL's own `matches` compiles its pattern at every call, and can't be replaced by name."""
    return "re2_matches" if name == "matches" else name


def _with_aliases(source: str) -> str:
    either = re.compile(rf"{_STRING.pattern}|\b(matches)(?=\s*\()")
    return either.sub(lambda found: _alias(found[1]) if found[1] else found[0], source)


@lru_cache(maxsize=512)
def _regex(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error:
        raise ValueError("holds a pattern that isn't valid RE2") from None


def _check_size(source: str) -> None:
    """CEL's parser recurses, and would take the process with it."""
    if len(source) > MAX_LENGTH:
        raise ValueError(f"is longer than {MAX_LENGTH:,} characters. Split the rule.")
    code, depth = _STRING.sub("", source), 0
    for character in code:
        depth += (character in "([{") - (character in ")]}")
        if depth > MAX_NESTING:
            raise ValueError(f"is nested more than {MAX_NESTING} deep")
    if sum(map(code.count, "+-*/%.?!<>=&|[(")) > MAX_OPERATORS:
        raise ValueError(f"has more than {MAX_OPERATORS} operators. Split the rule.")


def _check_names(kind: str, used: set[str], known: Sequence[str]) -> None:
    for name in sorted(used.difference(known)):
        guess = get_close_matches(name, known, n=1)
        hint = f"Did you mean {guess[0]}?" if guess else f"Known: {', '.join(known)}."
        if kind == "variable" and not guess:
            hint = f"An argument is args.{name}, and text needs quotes. {hint}"
        raise ValueError(f"no {kind} is called {name}. {hint}")


def _syntax_fault(message: str) -> str:
    place = re.search(r"<input>:\d+:(\d+): (?:Syntax error: )?(.*?)(?: expecting|\n|$)", message)
    where = f" at character {place[1]}: {place[2]}" if place else ""
    return f"isn't valid CEL{where}. CEL writes &&, ||, ! and ==."
