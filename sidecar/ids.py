"""The ids by which users know a task. Events hold them only as keyed hashes."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from sidecar.events import stable_id
from sidecar.transcript import response_digest

if TYPE_CHECKING:
    from sidecar.redaction import Redactor

MAX_ID_LENGTH = 1024
MIN_SHORT_ID = 6
"""A report with fewer characters of a task's id could reach another task by chance."""

_HEX = re.compile(r"[0-9a-f]{1,64}")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


def conversation_key(redactor: "Redactor", name: str) -> str:
    """The `conversation_id` of a conversation that the agent named."""
    return stable_id("conversation", redactor.subject(name))


def response_key(redactor: "Redactor", digest: str | None) -> str | None:
    return digest and redactor.subject(f"response {digest}")


@dataclass(frozen=True, slots=True)
class TaskKeys:
    """Everything that one id could be. Only the store can tell which it is."""

    plain: str
    """As a task's id, the start of one or a trace id. Empty where it can be none of those."""
    response_key: str
    conversation_key: str

    @classmethod
    def of(cls, given: str, redactor: "Redactor") -> Self:
        given = given.strip()
        plain = trace[1] if (trace := _TRACEPARENT.fullmatch(given)) else given.lower()
        return cls(
            plain if _HEX.fullmatch(plain) else "",
            response_key(redactor, response_digest(given)) or "",
            conversation_key(redactor, given),
        )
