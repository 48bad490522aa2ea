"""Public data sets that the project may read but doesn't contain."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("SIDECAR_TEST_SHARED", ROOT.parent / "shared"))

needs_shared = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="needs the public data sets (SIDECAR_TEST_SHARED)"
)
