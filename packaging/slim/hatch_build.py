"""Takes the package and the licence from the repository, or from beside this file in an sdist."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FromRepository(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        tree = here if (here / "PKG-INFO").exists() else here.parents[1]
        build_data["force_include"][str(tree / "sidecar")] = "sidecar"
        if self.target_name == "sdist":
            build_data["force_include"][str(tree / "LICENSE")] = "LICENSE"
