"""How an API puts the events of a stream into bytes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from sidecar.providers.sse import EventReader, Json, write_event


class StreamReader(Protocol):
    def read(self, chunk: bytes) -> Iterator[Json]:
        """The events that this chunk completes. Chunks may be cut anywhere."""

    def end(self) -> Iterator[Json]:
        """The events that the end of the stream completes."""


@dataclass(frozen=True, slots=True)
class Framing:
    content_type: str
    """A reply is a stream where its Content-Type holds this."""
    reader: Callable[..., StreamReader]
    """Takes `strict`, with which it raises ValueError on whatever it would otherwise skip."""
    write: Callable[[Json], bytes]
    keep_alive: bytes = b"\n"  # Not a comment, which Google's client takes for an error.
    """Sent between events while a call waits for approval. Clients must ignore it."""

    def events(self, stream: bytes) -> Iterator[Json]:
        reader = self.reader(strict=False)
        yield from reader.read(stream)
        yield from reader.end()


SSE = Framing("event-stream", EventReader, partial(write_event, is_named=True))
"""Server-sent events, each named after its `type`."""
UNNAMED_SSE = Framing("event-stream", EventReader, partial(write_event, is_named=False))
