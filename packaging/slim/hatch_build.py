"""Builds the slim distribution from the modules of `sidecar` that the SDK imports.

Two distributions can't own one file: removing either would break the other. So the wheel holds its
copy in a folder of its own, which a `.pth` file adds to the end of Python's path. Where the full
distribution is installed too, that one is found first.
"""

import sys
from pathlib import Path
from typing import Any

import grimp
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "agent_sidecar_sdk"
PUBLIC_MODULES = ("sidecar", "sidecar.events", "sidecar.signals", "sidecar.transcript")


def needed_modules(tree: Path) -> set[str]:
    """The public modules and all that they import, inside functions too."""
    sys.path.insert(0, str(tree))
    graph = grimp.build_graph("sidecar", cache_dir=None)
    # Importing a module runs its package's `__init__.py`.
    for module in graph.modules - {"sidecar"}:
        graph.add_import(importer=module, imported=module.rpartition(".")[0])
    return set(PUBLIC_MODULES).union(*map(graph.find_upstream_modules, PUBLIC_MODULES))


def needed_files(tree: Path) -> list[Path]:
    """Those modules, and the data files in their packages."""
    modules = needed_modules(tree)
    files = []
    for path in sorted((tree / "sidecar").rglob("*")):
        if path.is_dir() or "__pycache__" in path.parts:
            continue
        if path.suffix == ".py" and path.stem != "__init__":
            owner = path.with_suffix("")
        else:
            owner = next(folder for folder in path.parents if (folder / "__init__.py").exists())
        if ".".join(owner.relative_to(tree).parts) in modules:
            files.append(path.relative_to(tree))
    return files


class FromRepository(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        tree = here if (here / "PKG-INFO").exists() else here.parents[1]  # An sdist has its own.
        is_wheel = self.target_name == "wheel"
        included = build_data["force_include"]
        for file in needed_files(tree):
            included[str(tree / file)] = str(FOLDER / file if is_wheel else file)
        if is_wheel:
            included[str(here / f"{FOLDER}.pth")] = f"{FOLDER}.pth"
        else:
            included[str(tree / "LICENSE")] = "LICENSE"
