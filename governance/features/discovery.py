"""Finds the operations and jobs that the features declare."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from governance import features
from governance.core.jobs import Job
from governance.core.operation import Operation

Declared = TypeVar("Declared")


def operations() -> list[Operation[Any, Any]]:
    return _declared_in("operations", Operation)


def jobs() -> list[Job]:
    return _declared_in("jobs", Job)


def _declared_in(module_name: str, kind: type[Declared]) -> list[Declared]:
    found: dict[int, Declared] = {}
    for package in pkgutil.iter_modules(features.__path__):
        name = f"{features.__name__}.{package.name}.{module_name}"
        if package.ispkg and find_spec(name):
            members = vars(import_module(name)).values()
            found |= {id(member): member for member in members if isinstance(member, kind)}
    return list(found.values())
