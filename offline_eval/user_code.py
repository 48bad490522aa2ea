"""Finds and calls the user's own functions: models, tool stubs and checks."""

import asyncio
import inspect
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from sidecar.events import stable_id
from sidecar.inputs.documents import Document


def find_function(reference: str, document: Document, *place: str | int) -> Callable[..., Any]:
    """Read `file.py:function` or `package.module:function`."""
    source, _, name = reference.rpartition(":")
    if not source:
        raise document.fault("write it as file.py:function or module:function.", *place)
    path = document.find(source, *place).resolve() if source.endswith(".py") else None
    try:
        module = _run_file(path) if path else _import(source, document)
    except Exception as error:
        cause = f"{source} can't be imported: {type(error).__name__}: {error}"
        raise document.fault(cause, *place) from None
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise document.fault(f"{source} has no function {name}.", *place)
    return function


def _import(name: str, document: Document) -> ModuleType:
    for folder in (document.path.parent if document.path else Path(), Path()):
        _add_to_path(folder)
    return import_module(name)


def _add_to_path(folder: Path) -> None:
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


@cache
def _run_file(path: Path) -> ModuleType:
    _add_to_path(path.parent)
    spec = spec_from_file_location(f"user_code_{stable_id(path)}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


async def call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """A plain function runs on a thread, so that it can't hold up other trials."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    result = await asyncio.to_thread(function, *arguments)
    return await result if inspect.isawaitable(result) else result
