"""Named tokens. Issuing and revoking are decisions, so every instance and the audit see them."""

import hashlib
import secrets
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal

from pydantic import AwareDatetime, Field

from governance.core.decisions import DecisionBody
from governance.core.operation import Access, Answer, Caller
from governance.core.service import Service
from governance.core.store import StoreError

ENTITY_PREFIX = "token:"
_REFRESH_SECONDS = 2
_STALE_SECONDS = 60

Role = Literal["viewer", "reviewer", "admin", "guard"]
TokenName = Annotated[str, Field(pattern=r"^\w[\w.@+-]*$", max_length=64)]


class TokenIssued(DecisionBody):
    type: ClassVar[str] = "decision.token_issued"

    name: TokenName
    role: Role
    sha256: str = Field(description="Of the token, which is 256 random bits and is never stored.")
    expires_at: AwareDatetime | None = None


class TokenRevoked(DecisionBody):
    type: ClassVar[str] = "decision.token_revoked"

    name: TokenName


class Token(Answer):
    name: str
    role: Role
    issued_at: datetime
    issued_by: str
    expires_at: datetime | None
    revision: int

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


def new_secret() -> str:
    return "sct_" + secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    """The current tokens, built from the decisions. Get it with `service.part(Tokens)`."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._by_digest: dict[str, Token] = {}
        self._sequence = 0
        self._read_at = float("-inf")
        self._lock = threading.Lock()

    def standing(self) -> dict[str, Token]:
        """The tokens by name, as the store has them now."""
        self.refresh()
        return {token.name: token for token in self._by_digest.values()}

    def caller(self, secret: str) -> Caller | None:
        age = time.monotonic() - self._read_at
        if age > _STALE_SECONDS or digest(secret) not in self._by_digest:
            self.refresh()
        elif age > _REFRESH_SECONDS:
            with suppress(StoreError):
                self.refresh()
        token = self._by_digest.get(digest(secret))
        if token is None or token.has_expired:
            return None
        return Caller(token.name, Access[token.role.upper()])

    def refresh(self) -> None:
        with self._lock:
            tokens = self._by_digest
            for decision in self._service.decisions.after(self._sequence, ENTITY_PREFIX):
                name = decision.entity.removeprefix(ENTITY_PREFIX)
                tokens = {key: token for key, token in tokens.items() if token.name != name}
                if decision.type == TokenIssued.type:
                    issued = decision.read(TokenIssued)
                    tokens[issued.sha256] = Token(
                        name=name,
                        role=issued.role,
                        issued_at=decision.time,
                        issued_by=decision.actor,
                        expires_at=issued.expires_at,
                        revision=decision.revision,
                    )
                self._sequence = decision.sequence
            self._by_digest, self._read_at = tokens, time.monotonic()
