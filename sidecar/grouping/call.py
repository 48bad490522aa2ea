"""One model call, as a way in reports it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sidecar.providers.base import ProviderReply, Request
from sidecar.task import Origin
from sidecar.transcript import Step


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
    id: str | None = None
    """The id for a task that this call begins. Without it, the task gets a random one."""

    @property
    def sent_at(self) -> datetime:
        return self.ended_at - timedelta(milliseconds=self.duration_ms or 0)

    @property
    def is_pending(self) -> bool:
        """The provider will answer in the background, where we don't see it."""
        return isinstance(self.reply, ProviderReply) and self.reply.is_pending
