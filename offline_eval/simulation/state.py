"""A scenario's state, and what its tools do to it."""

import json
import re
from collections.abc import Mapping
from typing import Any

from offline_eval.simulation.schemas import ScenarioTool
from sidecar.policy.values import number

PLACEHOLDER = re.compile(r"\{(\w+)\}")

State = dict[str, Any]


class ToolError(Exception):
    """The message is what the agent is told."""


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A text that is one placeholder takes the value as it is, so a number stays a number."""
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return PLACEHOLDER.sub(lambda found: str(values[found[1]]), template)


def same(one: object, other: object) -> bool:
    try:
        return number(one) == number(other)
    except ValueError:
        return str(one).strip().lower() == str(other).strip().lower()


def keys_of(path: str, arguments: Mapping[str, Any]) -> list[str]:
    # Split first, because an argument may hold dots.
    return [str(fill(part, arguments)) for part in path.split(".")]


def dig(value: Any, keys: list[str]) -> Any:
    for key in keys:
        if not isinstance(value, dict) or key not in value:
            known = f" Known: {', '.join(value)}." if isinstance(value, dict) and value else ""
            raise ToolError(f"{key} was not found.{known}")
        value = value[key]
    return value


def read(state: State, path: str, arguments: Mapping[str, Any]) -> Any:
    return dig(state, keys_of(path, arguments))


def write(state: State, path: str, arguments: Mapping[str, Any], value: Any) -> None:
    *above, last = keys_of(path, arguments)
    record = dig(state, above)
    if not isinstance(record, dict):
        raise ToolError(f"{above[-1]} has no fields.")
    record[last] = value


def holds(state: State, path: str, arguments: Mapping[str, Any], value: Any) -> bool:
    try:
        return same(read(state, path, arguments), value)
    except (ToolError, KeyError):
        return False


def copied(state: State) -> State:
    copy: State = json.loads(json.dumps(state))
    return copy


def apply(tool: ScenarioTool, arguments: Mapping[str, Any], state: State) -> tuple[State, Any]:
    """The next state and the tool's answer. A call that fails changes nothing."""
    if not tool.is_write:
        return state, read(state, tool.reads, arguments) if tool.reads else {"ok": True}
    state = copied(state)
    for path, value in tool.sets.items():
        write(state, path, arguments, fill(value, arguments))
    for path, amount in tool.adds.items():
        try:
            change = number(str(fill(amount, arguments)).replace("--", ""))
            total = round(number(read(state, path, arguments)) + change, 6)
        except ValueError:
            raise ToolError("the amount must be a number.") from None
        write(state, path, arguments, int(total) if total.is_integer() else total)
    if tool.logs:
        entries = read(state, tool.logs, arguments)
        if not isinstance(entries, list):
            raise ToolError(f"{tool.logs} isn't a list.")
        entries.append(dict(arguments))
    answer = read(state, tool.reads, arguments) if tool.reads else {"ok": True}
    if tool.removes:
        keys = keys_of(tool.removes, arguments)
        dig(state, keys)
        del dig(state, keys[:-1])[keys[-1]]
    return state, answer
