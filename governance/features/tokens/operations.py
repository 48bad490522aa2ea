"""The API's operations on its own tokens."""

from datetime import UTC, datetime

from pydantic import AwareDatetime, Field

from governance.core.decisions import Draft
from governance.core.errors import ConflictError, NotFoundError
from governance.core.operation import Access, Answer, Caller, Page, PagedRequest, Request, operation
from governance.core.service import Service
from governance.features.tokens.state import (
    ENTITY_PREFIX,
    Role,
    Token,
    TokenIssued,
    TokenName,
    TokenRevoked,
    Tokens,
    digest,
    new_secret,
)
from sidecar.errors import InputError


class TokenRequest(Request):
    name: TokenName


class NewTokenRequest(TokenRequest):
    role: Role
    expires_at: AwareDatetime | None = None


class NewToken(Token):
    token: str = Field(description="Shown this once.")


class Identity(Answer):
    name: str
    role: str
    read_only: bool = Field(description="Whether this instance refuses changes.")


@operation("GET", "/whoami", Access.VIEWER)
def who_am_i(service: Service, caller: Caller, request: Request) -> Identity:
    """The name and role behind the token."""
    read_only = service.is_serving and not service.writer.is_active
    return Identity(name=caller.name, role=caller.access.name.lower(), read_only=read_only)


@operation("GET", "/tokens", Access.ADMIN)
def list_tokens(service: Service, caller: Caller, request: PagedRequest) -> Page[Token]:
    """The tokens that aren't revoked, by name."""
    tokens = service.part(Tokens).standing()
    names = sorted(name for name in tokens if name > (request.cursor or ""))
    return Page[Token](
        rows=[tokens[name] for name in names[: request.limit]],
        next_cursor=names[request.limit - 1] if len(names) > request.limit else None,
    )


@operation("POST", "/tokens", Access.ADMIN)
def create_token(service: Service, caller: Caller, request: NewTokenRequest) -> NewToken:
    """Issue a token. Its name is the actor of every decision made with it."""
    tokens, entity = service.part(Tokens), ENTITY_PREFIX + request.name
    if request.expires_at and request.expires_at <= datetime.now(UTC):
        raise InputError("expires_at: must lie in the future")
    revision = len(service.decisions.about(entity))
    if (existing := tokens.standing().get(request.name)) and not existing.has_expired:
        raise ConflictError(f"a token named {request.name} exists. Revoke it first.")
    secret = new_secret()
    body = TokenIssued(**dict(request), sha256=digest(secret))
    service.decisions.append([Draft(body, entity, revision)], caller.name)
    return NewToken(**dict(tokens.standing()[request.name]), token=secret)


@operation("POST", "/tokens/{name}/revoke", Access.ADMIN)
def revoke_token(service: Service, caller: Caller, request: TokenRequest) -> Token:
    """Revoke a token: here at once, and on other instances within two seconds."""
    tokens = service.part(Tokens)
    if not (token := tokens.standing().get(request.name)):
        raise NotFoundError(f"no token is named {request.name}")
    draft = Draft(TokenRevoked(name=token.name), ENTITY_PREFIX + token.name, token.revision)
    service.decisions.append([draft], caller.name)
    tokens.refresh()
    return token
