"""Finds what each feature of this package offers.

A feature is a subpackage. Its `operations.py` declares API operations, and its `jobs.py` declares
work that `serve` repeats.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

import governance
from governance.api.operation import Operation
from governance.service import Service

Declared = TypeVar("Declared")


@dataclass(frozen=True)
class Job:
    """Runs on a thread of its own. A failure is logged, and the job runs again."""

    name: str
    every_seconds: Callable[[Service], float]
    run: Callable[[Service], object]
    decides: bool = True
    """It runs only on the active writer, and never on a read-only instance."""
    runs_on_stop: bool = False
    """It runs once more after the API has answered its last request."""


def operations() -> list[Operation[Any, Any]]:
    return _declared_in("operations", Operation)


def jobs() -> list[Job]:
    return _declared_in("jobs", Job)


def _declared_in(module_name: str, kind: type[Declared]) -> list[Declared]:
    found: dict[int, Declared] = {}
    for package in pkgutil.iter_modules(governance.__path__):
        name = f"governance.{package.name}.{module_name}"
        if package.ispkg and find_spec(name):
            members = vars(import_module(name)).values()
            found |= {id(member): member for member in members if isinstance(member, kind)}
    return list(found.values())
