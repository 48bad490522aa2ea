"""The threads on which the guard reads calls, shared so that no agent can take them all."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from sidecar.parsing import shares_interpreter

Result = TypeVar("Result")


class GuardThreads:
    """Large work has two threads of its own, which bounds its memory, and an agent gets one."""

    def __init__(self) -> None:
        self._small = ThreadPoolExecutor(4, "guard")
        self._large = ThreadPoolExecutor(2, "guard-large", shares_interpreter.set, (True,))
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, large_for: str | None, work: Callable[[], Result]) -> Result:
        """`large_for` is the agent, where the work is large."""
        loop = asyncio.get_running_loop()
        if large_for is None:
            return await loop.run_in_executor(self._small, work)
        turn = self._turns.setdefault(large_for, asyncio.Lock())
        await turn.acquire()
        running = loop.run_in_executor(self._large, work)
        # Only when the work ends, since a caller that hangs up doesn't stop it.
        running.add_done_callback(lambda _: turn.release())
        return await asyncio.shield(running)

    def close(self) -> None:
        for threads in (self._small, self._large):
            threads.shutdown(wait=False, cancel_futures=True)
