"""Chooses the calls to give up when the worker is behind. Only replies are parsed for that.

First go the calls that a later one repeats, which costs their tasks nothing. Then, to make room for
a call that nothing will repeat, such as a stop, go those that a later one is likely to repeat.
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from sidecar.capture.compression import zstd_module
from sidecar.capture.proxy.capture import Capture
from sidecar.capture.proxy.reading import read_reply
from sidecar.grouping import rules
from sidecar.grouping.handoffs import is_handoff
from sidecar.grouping.links import delegates
from sidecar.providers import provider_for

_MAX_REPLY_BYTES = 1 << 20
"""The relay's own thread reads the reply, so a longer one is taken for a stop."""
_CANDIDATES = 64
_SEARCHED_BYTES = 128 << 10
"""A reply is repeated about where its own request ended, less the tools that may follow."""
_CHAINED = b'"previous_'
"""How a request names the stored reply that it follows. Nothing repeats such a request."""


_PACKED_BYTES = range(64 << 10, 8 << 20)
"""The requests that are worth compressing, and take the relay's thread under 30 ms."""


def packed(capture: Capture) -> Capture:
    """With a long request in about a quarter of the room."""
    if capture.request_encoding or sum(map(len, capture.request)) not in _PACKED_BYTES:
        return capture
    request = zstd_module().compress(b"".join(capture.request), 1)
    return replace(capture, request=[request], request_encoding="zstd")


@dataclass(slots=True, eq=False)
class QueuedCall:
    agent: str
    size: int
    ended_at: float
    since: float
    """When the first of the calls ended that are lost with this one."""
    mark: bytes = b""
    """The id of its tool call, by which the request that repeats it is known."""


class Shedder:
    """Knows the waiting calls that may be given up."""

    def __init__(self, finishing_tools: Sequence[str]) -> None:
        self.repeated: OrderedDict[QueuedCall, None] = OrderedDict()
        self.mid_task: OrderedDict[QueuedCall, None] = OrderedDict()
        self.mid_task_bytes = 0
        self._finishing_tools = finishing_tools

    def is_mid_task(self, call: QueuedCall, capture: Capture) -> bool:
        """Whether the task's next request will hold all that this call does."""
        provider = provider_for(capture.path)
        if provider is None or sum(map(len, capture.reply)) > _MAX_REPLY_BYTES:
            return False
        try:
            reply = read_reply(provider, capture, _MAX_REPLY_BYTES)
        except Exception:  # The worker counts it, and logs a fault.
            return False
        wants_tool = rules.asks_for_tool(reply, self._finishing_tools)
        if not (wants_tool and rules.goes_on(reply.finish, wants_tool)):
            return False
        # Another agent's first call finds its task only by this reply.
        if any(delegates(each.name) or is_handoff(each) for each in reply.tool_calls):
            return False
        if rules.is_unique_id(call_id := reply.tool_calls[0].id):
            call.mark = (call_id or "").encode(errors="replace")
        return not any(_CHAINED in chunk for chunk in capture.request)

    def repeated_by(self, call: QueuedCall, capture: Capture) -> QueuedCall | None:
        request = b"".join(capture.request)
        for earlier in islice(reversed(self.mid_task), _CANDIDATES):
            if earlier.mark and earlier.agent == call.agent and earlier.size < call.size:
                start = max(0, earlier.size - _SEARCHED_BYTES)
                if request.find(earlier.mark, start, earlier.size + _SEARCHED_BYTES) >= 0:
                    return None if _CHAINED in request else earlier
        return None

    def add(self, call: QueuedCall) -> None:
        self.mid_task[call] = None
        self.mid_task_bytes += call.size

    def forget(self, call: QueuedCall) -> None:
        self.repeated.pop(call, None)
        if call in self.mid_task:
            del self.mid_task[call]
            self.mid_task_bytes -= call.size
