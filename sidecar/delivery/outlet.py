"""Where a producer hands over its events and content."""

from collections.abc import Sequence

from sidecar.delivery.spool import Spool
from sidecar.recording import Item
from sidecar.settings import Settings


class Outlet:
    """Appends to the spool, and then tells whatever listens for stopped tasks."""

    def __init__(self, settings: Settings) -> None:
        self.spool = Spool(settings.spool_dir)

    def emit(self, items: Sequence[Item]) -> None:
        """Raises sqlite3.Error or OSError where the spool took nothing."""
        self.spool.append(items)

    def close(self) -> None:
        self.spool.close()
