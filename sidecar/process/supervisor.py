"""Runs a worker process that reads frames and answers with one JSON receipt to a line."""

import asyncio
import json
import sys
from collections.abc import Callable, Coroutine
from typing import Any


async def run_worker(
    module: str,
    send: Callable[[asyncio.StreamWriter], Coroutine[Any, Any, None]],
    on_receipt: Callable[[dict[str, Any]], None],
) -> None:
    """Return when the worker has ended, which it does when `send` closes its input."""
    # Its own session keeps a terminal's Ctrl-C from it.
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    assert worker.stdin and worker.stdout
    sending = asyncio.create_task(send(worker.stdin))
    try:
        async for line in worker.stdout:
            if line.endswith(b"\n"):  # Otherwise it is the stump of a killed worker's line.
                on_receipt(json.loads(line))
        await worker.wait()
    finally:
        sending.cancel()
        if worker.returncode is None:
            worker.kill()
