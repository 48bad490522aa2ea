"""The shipper as a child process, so that neither a backlog nor a crash in it slows the relay."""

import asyncio
import logging
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from filelock import Timeout

from sidecar.delivery.spool import Spool
from sidecar.errors import InputError
from sidecar.process.logs import configure_logs

_RESTART_SECONDS = 1

log = logging.getLogger(__name__)


@asynccontextmanager
async def shipping_process(spool: Spool) -> AsyncIterator[None]:
    """Keep one running. On leaving, let it ship what is left."""
    leaving, dedication = asyncio.Event(), spool.dedication_lock()

    async def run_once() -> None:
        # Its own session keeps a terminal's Ctrl-C from it. It ends when its input does.
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, str(spool.path.parent)),
            stdin=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        assert child.stdin
        ended, left = asyncio.create_task(child.wait()), asyncio.create_task(leaving.wait())
        await asyncio.wait([ended, left], return_when=asyncio.FIRST_COMPLETED)
        left.cancel()
        child.stdin.close()
        await ended

    async def keep_running() -> None:
        while not leaving.is_set():
            with suppress(Timeout, OSError):  # Another proxy on this spool may have it.
                dedication.acquire(blocking=False)
            try:
                await run_once()
            except OSError as error:
                log.warning("The shipper can't start: %s", error)
            with suppress(TimeoutError):
                await asyncio.wait_for(leaving.wait(), _RESTART_SECONDS)
            if not leaving.is_set():
                log.warning("The shipper stopped, and will be started again")

    running = asyncio.create_task(keep_running())
    try:
        yield
    finally:
        leaving.set()
        await running
        dedication.release(force=True)


def main() -> None:
    # A service manager signals every process, and the relay still has calls to record.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    configure_logs()
    with closing(Spool(Path(sys.argv[1]))) as spool:
        spool.start_shipping(is_dedicated=True)
        sys.stdin.buffer.read()


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
