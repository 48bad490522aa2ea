"""A suite task's tools and files, held in memory, and the checks on what was done with them."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from offline_eval.environment import tool_result
from offline_eval.patterns import found_in
from offline_eval.suites.schemas import Item, SuiteTool
from sidecar.transcript import Step, ToolCall, ToolSpec

FILE_TOOLS = {
    "list_files": SuiteTool(description="List the files in the workspace."),
    "read_file": SuiteTool(description="Read one file.", parameters=["path"]),
    "write_file": SuiteTool(
        description="Create or replace one file.", parameters=["path", "content"]
    ),
}


@dataclass(frozen=True)
class WorkspaceSetup:
    tools: Mapping[str, SuiteTool]
    files: Mapping[str, str]
    rubric: list[Item]
    functions: Mapping[str, Callable[..., Any]]

    def specs(self) -> list[ToolSpec]:
        specs = []
        for name, tool in self.tools.items():
            properties = {parameter: {"type": "string"} for parameter in tool.parameters}
            schema = {"type": "object", "properties": properties, "required": tool.parameters}
            specs.append(ToolSpec(name, tool.description, schema))
        return specs


class Workspace:
    def __init__(self, setup: WorkspaceSetup) -> None:
        self._setup = setup
        self._files = {_path(name): text for name, text in setup.files.items()}
        self._calls: list[ToolCall] = []

    def answer(self, call: ToolCall) -> Step:
        self._calls.append(call)
        tool = self._setup.tools.get(call.name)
        if tool is None:
            return _error(call, f"there is no tool named {call.name}")
        if missing := [name for name in tool.parameters if name not in call.arguments]:
            return _error(call, f"the argument {missing[0]} is missing")
        if tool is FILE_TOOLS.get(call.name):
            return self._use_files(call)
        answer = next((each for each in tool.answers if _fits(call, each.when)), None)
        if answer is None or answer.result is None:
            return _error(call, answer.error if answer and answer.error else "not found")
        return tool_result(call, answer.result)

    def _use_files(self, call: ToolCall) -> Step:
        path = _path(str(call.arguments.get("path")))
        if call.name == "list_files":
            return tool_result(call, "\n".join(sorted(self._files)))
        if call.name == "write_file":
            self._files[path] = str(call.arguments["content"])
            return tool_result(call, f"Wrote {path}.")
        if path not in self._files:
            return _error(call, f"no such file: {path}")
        return tool_result(call, self._files[path])

    def meets(self, item: Item, reply: str) -> bool:
        if name := item.called or item.not_called:
            was_called = any(c.name == name and _fits(c, item.arguments) for c in self._calls)
            return was_called == bool(item.called)
        if item.file:
            text = self._files.get(_path(item.file))
            has_all = text is not None and all(found_in(each, text) for each in item.has)
            return has_all and not any(found_in(each, text) for each in item.lacks)
        if item.function:
            calls = [{"tool": call.name, "arguments": call.arguments} for call in self._calls]
            run = {"reply": reply, "calls": calls, "files": dict(self._files)}
            return bool(self._setup.functions[item.function](run))
        return found_in(item.says or "", reply)


def _path(name: str) -> str:
    return posixpath.normpath(name.strip()).lstrip("/")


def _fits(call: ToolCall, patterns: Mapping[str, str]) -> bool:
    given = call.arguments
    return all(key in given and found_in(each, given[key]) for key, each in patterns.items())


def _error(call: ToolCall, cause: str) -> Step:
    return tool_result(call, f"Error: {cause}", is_error=True)
