"""The two envelopes on the wire: events, which hold no free text, and content, which does."""

from datetime import datetime
from hashlib import blake2b
from typing import Any, Generic, Literal, TypeVar

from pydantic import AwareDatetime, Field

from sidecar.events.assessment import Count, Frozen, Label
from sidecar.events.observations import Body, Id

BodyT = TypeVar("BodyT")


class Event(Frozen, Generic[BodyT]):
    id: Id = Field(description="Redelivery keeps it.")
    type: Label
    version: Count
    time: AwareDatetime
    body: BodyT


class Content(Frozen):
    """Redacted text that events point at. It has its own retention and can be erased."""

    id: Id
    version: Count = 1
    kind: Literal["transcript", "note", "explanation", "experiment", "cause", "comment", "part"]
    owner_id: Id = Field(description="The task, case, cause or experiment that this belongs to.")
    subject: Id | None = None
    time: AwareDatetime
    recorded_at: AwareDatetime | None = Field(
        None,
        description="By our own clock, where `time` was still to come. Erasure goes by it.",
    )
    held: bool = Field(False, description="Kept only for `hold_hours`, unless a complaint comes.")
    body: dict[str, Any]


def stable_id(*parts: object) -> str:
    """An id that depends on its parts alone."""
    joined = "\x1f".join(map(str, parts))
    return blake2b(joined.encode(errors="replace"), digest_size=12).hexdigest()


def new_event(body: Body, time: datetime, *identity: object) -> Event[Any]:
    """Wrap a body. Events of one type with the same `identity` and `time` count once."""
    return Event(
        id=stable_id(body.type, *identity),
        type=body.type,
        version=body.version,
        time=time,
        body=body,
    )
