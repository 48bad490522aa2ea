"""Copies the pieces of a transcript, with a function applied to every text in them."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from sidecar.parsing import well_formed
from sidecar.signals.text.prose import without_reasoning
from sidecar.transcript import AgentSetup, Reported, Role, Step, ToolCall, ToolSpec

T = TypeVar("T")

DEFAULT = " default"
"""Follows the name of a schema's field, where the value is that field's default."""

_MAX_DEPTH = 64

MapText = Callable[[str], str]
MapField = Callable[[str, str], str | None]
"""Takes a name and its value. None leaves the value to `MapText`."""
Mapper = Callable[[T, MapText, MapField], T]


def map_tools(tools: list[ToolSpec], text: MapText, field: MapField) -> list[ToolSpec]:
    def defaults_only(name: str, value: str) -> str | None:
        return field(name, value) if name.endswith(DEFAULT) else None

    return [
        ToolSpec(
            text(spec.name),
            text(spec.description),
            _map_value(spec.parameters, text, defaults_only, 0),
        )
        for spec in tools
    ]


def map_agent(setup: AgentSetup, text: MapText, field: MapField) -> AgentSetup:
    tools = setup.tools and map_tools(setup.tools, text, field)
    model = setup.model and text(setup.model)
    return replace(setup, prompt=text(setup.prompt), tools=tools, model=model)


def map_step(step: Step, text: MapText, field: MapField) -> Step:
    whole = well_formed(step.text)
    visible = without_reasoning(whole) if step.role is Role.ASSISTANT else whole
    calls = [
        ToolCall(
            text(call.name), _map_value(call.arguments, text, field, 0), call.id and text(call.id)
        )
        for call in step.tool_calls
    ]
    return replace(
        step,
        text=text(visible),
        reasoning="[not kept]" if step.reasoning or visible != whole else "",
        tool_calls=calls,
        response=None,
        call_id=step.call_id and text(step.call_id),
        tool_name=step.tool_name and text(step.tool_name),
        model=step.model and text(step.model),
    )


def map_reported(reported: Reported, text: MapText, field: MapField) -> Reported:
    return replace(
        reported,
        phase=reported.phase and text(reported.phase),
        acceptance_items={text(item): done for item, done in reported.acceptance_items.items()},
        approaches=[replace(each, name=text(each.name)) for each in reported.approaches],
    )


def _map_value(value: Any, text: MapText, field: MapField, depth: int, name: str = "") -> Any:
    if isinstance(value, dict | list) and depth >= _MAX_DEPTH:
        return text(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, dict):
        # In `{"name": "PASSWORD", "value": ...}` and in a schema's default, the name is elsewhere.
        names = {"value": str(value.get("name", name))[-100:], "default": f"{name}{DEFAULT}"}
        return {
            text(str(key)): _map_value(
                item, text, field, depth + 1, well_formed(names.get(key) or str(key))
            )
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_map_value(item, text, field, depth + 1, name) for item in value]
    if value is None or isinstance(value, bool | float):
        return value
    written = well_formed(str(value))
    mapped = field(name, written) or text(written)
    return value if mapped == written and isinstance(value, int) else mapped
