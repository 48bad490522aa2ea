"""How large the system lets a file grow."""

import shutil
import sys
from pathlib import Path

RESERVE_BYTES = 64 << 20
"""Left free: even deleting needs room, so a spool that fills its disk is stuck."""


def room_on_disk(path: Path) -> int:
    return max(0, path.stat().st_size + shutil.disk_usage(path).free - RESERVE_BYTES)


def file_size_limit() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
