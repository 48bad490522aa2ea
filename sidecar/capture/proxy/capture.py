"""What the relay hands to the worker: a call's bytes, and the few facts about it. No credential."""

import marshal
import struct
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Self

from sidecar.recording import DEFAULT_AGENT

HEADER = struct.Struct("<III")
"""The lengths of a frame's facts, request and reply."""
ASSESSED, UNSTORED = "assessed_calls", "unassessed_spool_error"
"""The counters of calls whose events the spool took, and refused."""

_SMALL_BYTES = 16 << 10


@dataclass(slots=True)
class Capture:
    path: str
    labels: dict[str, str]
    """The `x-sidecar-*` headers, without that prefix."""
    client: str
    is_retry: bool
    traceparent: str | None
    request_encoding: str | None
    started_at: float
    ended_at: float = 0
    status: int | None = None
    reply_type: str = ""
    reply_encoding: str | None = None
    is_complete: bool = False
    request_id: str | None = None
    """From Bedrock's header, since a Converse reply has no id of its own."""
    request: list[bytes] = field(default_factory=list)
    reply: list[bytes] = field(default_factory=list)

    @property
    def agent(self) -> str:
        return self.labels.get("agent") or DEFAULT_AGENT

    def frame(self) -> list[bytes]:
        facts = marshal.dumps(_read_facts(self))
        sizes = HEADER.pack(len(facts), sum(map(len, self.request)), sum(map(len, self.reply)))
        pieces = [sizes + facts, *self.request, *self.reply]
        # Whole, a small frame takes less room in the queue. A large one isn't worth the copy.
        return [b"".join(pieces)] if sum(map(len, pieces)) < _SMALL_BYTES else pieces

    @classmethod
    def from_frame(cls, facts: bytes, request: bytes, reply: bytes) -> Self:
        return cls(*marshal.loads(facts), [request], [reply])  # type: ignore[call-arg]


_read_facts = attrgetter(*(each.name for each in fields(Capture)[:-2]))
