"""One model call, as whoever watched it reports it."""

from dataclasses import dataclass
from datetime import datetime

from sidecar.providers.base import Request
from sidecar.task import Origin
from sidecar.transcript import Step
from sidecar.vocabulary import Finish

_BROKEN = (Finish.ERROR, Finish.INTERRUPTED, Finish.MALFORMED)
_RETRIED_STATUSES = (408, 409, 429)


@dataclass(slots=True)
class Call:
    request: Request
    reply: Step
    origin: Origin
    ended_at: datetime
    conversation: str | None = None
    """The agent's own name for the conversation, where it gave one."""
    client: str = ""
    """Tells callers apart, so that one's request isn't taken for another's retry."""
    is_retry: bool = False
    """The client said so. A repeat of a failed request is a retry whether or not it says so."""
    status: int | None = None
    duration_ms: int | None = None

    @property
    def may_be_retried(self) -> bool:
        is_final = 400 <= (self.status or 0) < 500 and self.status not in _RETRIED_STATUSES
        return self.reply.finish in _BROKEN and not is_final
