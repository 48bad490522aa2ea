"""The tool decorator."""

import functools
import inspect
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Any, Protocol

from sidecar.capture.sdk import snapshots
from sidecar.capture.sdk.context import Scope, Shared
from sidecar.capture.sdk.task_state import TaskState, read_tool_call
from sidecar.transcript import ToolCall, Transcript


@dataclass(frozen=True, slots=True)
class Withheld:
    rule: str
    message: str
    """What the tool returns instead, for the model to read."""


class Guard(Protocol):
    """Asked before a tool runs. Its errors reach the agent, and the tool then doesn't run."""

    def check(self, call: ToolCall, history: Transcript) -> Withheld | None: ...

    async def check_async(self, call: ToolCall, history: Transcript) -> Withheld | None: ...


class _ToolInvocation:
    """One run of a tool. As a context, it records an exception and lets it pass."""

    __slots__ = ("_arguments", "_call", "_name", "_scope", "_shared", "_token")

    def __init__(self, shared: Shared, scope: Scope, name: str, arguments: dict[str, Any]) -> None:
        self._shared = shared
        self._scope = scope
        self._name = name
        self._call: ToolCall | None = None
        self._arguments = {key: snapshots.take(value) for key, value in arguments.items()}

    def guard_inputs(self) -> tuple[ToolCall, Transcript]:
        """The call and the history so far, which is empty outside a task context."""
        task = self._scope.task
        history = task._history() if task else Transcript([])
        self._call = read_tool_call(self._name, self._arguments)
        return self._call, history

    def withhold(self, withheld: Withheld) -> str:
        self._note(withheld.message, True, withheld.rule)
        return withheld.message

    def returned(self, result: object) -> Any:
        self._note(snapshots.take(result), False)
        return result

    def __enter__(self) -> None:
        self._token = self._shared.scope.set(Scope(self._scope.task, is_in_tool=True))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._shared.leave(self._token)
        if error is not None:
            self._note(snapshots.describe_error(error), True)

    def _note(self, outcome: snapshots.Snapshot, is_error: bool, rule: str | None = None) -> None:
        # A tool that another tool calls is part of that one's work.
        if self._scope.task and not self._scope.is_in_tool:
            size = len(outcome) + sum(map(len, self._arguments.values()))
            facts = (self._name, self._arguments, outcome, is_error, time.time(), rule)
            self._scope.task._note(TaskState.tool_run, *facts, size=size)
        # An inner tool's call never reaches the history, so it goes on counting from there.
        if self._call and self._scope.task and (rule or not self._scope.is_in_tool):
            self._scope.task._running_calls.pop(id(self._call), None)


def wrap_tool(
    function: Callable[..., Any], name: str | None, shared: Shared, guard: Guard | None
) -> Callable[..., Any]:
    tool_name = str(name or getattr(function, "__name__", type(function).__name__))
    name_arguments = _argument_namer(function)
    defaults = _defaults(function) if guard else {}

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _ToolInvocation | None:
        scope = shared.current_scope()
        if guard is None and (scope.task is None or shared.queue is None):
            return None
        return _ToolInvocation(shared, scope, tool_name, defaults | name_arguments(args, kwargs))

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if (run := begin(args, kwargs)) is None:
            return function(*args, **kwargs)
        if guard and (withheld := guard.check(*run.guard_inputs())):
            return _as_result_of(function, run.withhold(withheld))
        with run:
            result = function(*args, **kwargs)
        return run.returned(result)

    async def wrapped_async(*args: Any, **kwargs: Any) -> Any:
        if (run := begin(args, kwargs)) is None:
            return await function(*args, **kwargs)
        if guard and (withheld := await guard.check_async(*run.guard_inputs())):
            return run.withhold(withheld)
        with run:
            result = await function(*args, **kwargs)
        return run.returned(result)

    return functools.wraps(function)(wrapped_async if _is_async(function) else wrapped)


def _is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _as_result_of(function: Callable[..., Any], notice: str) -> object:
    """The caller of a generator loops over what it gets."""

    async def yielding() -> AsyncIterator[str]:
        yield notice

    if inspect.isasyncgenfunction(function):
        return yielding()
    return (each for each in [notice]) if inspect.isgeneratorfunction(function) else notice


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """A tool runs with these too. None stands for absent, and other objects for a framework's."""
    with suppress(ValueError, TypeError):
        parameters = inspect.signature(function).parameters.values()
        plain = (str, int, float, Decimal, Enum, list, tuple, dict)
        return {p.name: p.default for p in parameters if isinstance(p.default, plain)}
    return {}


def _argument_namer(
    function: Callable[..., Any],
) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]:
    """Several times quicker than `Signature.bind`, and it never raises on a wrong call."""
    names: list[str] = []
    with suppress(ValueError, TypeError):
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    skipped = int(names[:1] in (["self"], ["cls"]))

    def name_arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(names[skipped:], args[skipped:], strict=False))
        if len(args) > len(names):
            named["args"] = args[len(names) :]
        return named | kwargs

    return name_arguments
