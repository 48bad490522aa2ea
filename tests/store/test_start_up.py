"""Listing tasks loads nothing that only assessment or an export needs."""

import subprocess
import sys

LISTING = """
import sys
from governance.core.store.embedded import _import_engine
from governance.interfaces.cli.commands import status, tasks
_import_engine()
print(*sys.modules)
import pyarrow
"""


def test_tasks_and_status_load_no_signal_and_no_numpy():
    loaded = subprocess.check_output([sys.executable, "-c", LISTING], text=True).split()
    slow = {"numpy", "pyarrow", "aiohttp", "sidecar.signals", "sidecar.providers"}
    assert not slow & set(loaded)
