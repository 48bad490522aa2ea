"""The hard budget, and the rate limit on calls to one endpoint."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from offline_eval.spec import BudgetSpec, Limits, Price


class StopRunError(Exception):
    """No further call should be made. Finished trials stay, and the same command resumes."""


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    tokens: int = 0
    cost: float = 0

    @classmethod
    def of(cls, calls: int, input_tokens: int, output_tokens: int, price: Price | None) -> "Usage":
        cost = (input_tokens * price.input + output_tokens * price.output) / 1e6 if price else 0
        return cls(calls, input_tokens + output_tokens, cost)

    def plus(self, other: "Usage", times: int = 1) -> "Usage":
        return Usage(
            self.calls + times * other.calls,
            self.tokens + times * other.tokens,
            self.cost + times * other.cost,
        )


class Budget:
    """Sets aside the most that a call can use before it is made, so that none overshoots.

    `keep` is told each new total, calls in flight included, so that a killed run still counts.
    """

    def __init__(self, limits: BudgetSpec, spent: Usage, keep: Callable[[Usage], None]) -> None:
        self.limits = limits
        self.spent = spent
        self._keep = keep
        self._in_flight = 0
        self._released = asyncio.Event()

    @property
    def counts_tokens(self) -> bool:
        return bool(self.limits.tokens or self.limits.cost)

    async def reserve(self, most: Usage) -> None:
        while name := passed_limit(self.limits, self.spent.plus(most)):
            if name == "calls" or not self._in_flight:
                limit, spent, next_call = (
                    f"{round(getattr(each, name), 4):,}" for each in (self.limits, self.spent, most)
                )
                raise StopRunError(
                    f"budget.{name} is {limit}, of which {spent} is spent, and the next call could"
                    f" take {next_call}. Raise it to go on."
                )
            self._released.clear()
            await self._released.wait()
        self._in_flight += 1
        self._record(self.spent.plus(most))

    def release(self, reserved: Usage, used: Usage) -> None:
        self._in_flight -= 1
        self._record(self.spent.plus(reserved, -1).plus(used))
        self._released.set()

    def _record(self, spent: Usage) -> None:
        self.spent = spent
        self._keep(spent)


def passed_limit(limits: BudgetSpec, usage: Usage) -> str | None:
    return next((name for name, limit in limits if limit and getattr(usage, name) > limit), None)


class RateLimiter:
    """Spaces the calls to one endpoint. A `Retry-After` holds back all of them."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._next_at = 0.0
        self._queue = asyncio.Lock()

    def hold(self, seconds: float) -> None:
        self._next_at = max(self._next_at, time.monotonic() + seconds)

    async def wait(self, tokens: int) -> None:
        async with self._queue:
            while (left := self._next_at - time.monotonic()) > 0:
                await asyncio.sleep(left)
            requests, most = self._limits.requests_per_minute, self._limits.tokens_per_minute
            self.hold(max(60 / requests if requests else 0, 60 * tokens / most if most else 0))
