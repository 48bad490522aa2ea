"""The shipper as a child process, so that neither a backlog nor a crash in it slows the relay."""

from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from sidecar.delivery.spool import Spool
from sidecar.process.supervisor import Supervisor
from sidecar.process.worker import Pipes, run_worker


class ShipperSupervisor(Supervisor[None]):
    name = "shipper"
    module = __name__
    close_seconds = None  # The shipper gives up by itself, once Kafka stops taking records.

    def __init__(self, spool: Spool) -> None:
        super().__init__({"spool_dir": str(spool.path.parent)}, Counter())
        self._dedication = spool.dedication_lock()
        self.start()

    def before_start(self) -> None:
        with suppress(Timeout, OSError):  # Another proxy on this spool may have it.
            self._dedication.acquire(blocking=False)

    async def close(self) -> None:
        await super().close()
        self._dedication.release(force=True)


def _ship(pipes: Pipes, config: dict[str, Any]) -> None:
    with closing(Spool(Path(config["spool_dir"]))) as spool:
        spool.start_shipping(is_dedicated=True)
        pipes.read(1)  # No frame ever comes, so this waits for the end of the input.


if __name__ == "__main__":
    run_worker(_ship, niceness=0)
