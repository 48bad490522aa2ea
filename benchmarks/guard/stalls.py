"""How long the relay's loop goes without a turn while the guard reads a large request."""

import asyncio
import json
import statistics
import time
from collections import Counter
from itertools import pairwise

from rich.console import Console
from rich.table import Table

from benchmarks.guard.speed import history
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.enforcer import Enforcer, GuardedRequest
from sidecar.policy import GuardSettings
from sidecar.policy.approval_client import ApprovalClient
from sidecar.providers.chat import CHAT
from sidecar.transcript import Role, Step, ToolCall


def request_body(copies: int) -> bytes:
    messages = []
    for step in history():
        calls = [{"name": c.name, "arguments": json.dumps(c.arguments)} for c in step.tool_calls]
        listed = [{"function": call} for call in calls]
        messages.append({"role": step.role, "content": step.text, "tool_calls": listed})
    return json.dumps({"messages": messages * copies}).encode()


async def measure(enforcer: Enforcer, body: bytes) -> tuple[float, float]:
    """CPU milliseconds: of the whole check, and the most between two turns of the loop."""
    guarded = GuardedRequest(CHAT, Capture("", {}, "", False, None, None, 0), body)
    call = ToolCall("send_mail", {"to": "buyer8@example.org"})
    check = asyncio.ensure_future(enforcer.decide(guarded, [call], Step(Role.ASSISTANT)))
    times = [time.process_time()]
    while not check.done():
        await asyncio.sleep(0.001)
        times.append(time.process_time())
    assert check.result()[0].allowed
    longest = max(later - earlier for earlier, later in pairwise(times))
    return 1000 * (times[-1] - times[0]), 1000 * longest


def report(console: Console) -> None:
    enforcer = Enforcer(
        ApprovalClient(GuardSettings(policy="untrusted-destinations")), 1 << 30, Counter()
    )
    title = "The proxy reads a request and checks a call: median CPU ms (simulated)"
    table = Table("tokens", "in all", "the loop's longest wait", title=title, box=None, width=72)
    for copies in (1, 5):
        body = request_body(copies)
        runs = [asyncio.run(measure(enforcer, body)) for _ in range(5)]
        medians = (f"{statistics.median(column):.0f}" for column in zip(*runs, strict=True))
        table.add_row(f"{200_000 * copies:,}", *medians)
    enforcer.close()
    console.print(table)
