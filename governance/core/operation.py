"""An operation: a route, the role that it needs, and a typed function from request to answer."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from string import Formatter
from typing import ClassVar, Generic, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field

from governance.core.errors import BadCursorError
from governance.core.service import Service

MAX_REQUEST_BYTES = 16 << 20


class Access(IntEnum):
    """Each role can do what those below it can. The guard's role is outside that order."""

    GUARD = 0
    VIEWER = 1
    REVIEWER = 2
    ADMIN = 3

    def allows(self, needed: "Access") -> bool:
        # A guard runs beside the agent, so it may read nothing. Only it and admins use approvals.
        return self in (Access.GUARD, Access.ADMIN) if needed is Access.GUARD else self >= needed


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    access: Access


class Request(BaseModel):
    """Its fields come from the path, and from the query of a GET or the JSON body of a POST."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    max_body_bytes: ClassVar[int] = MAX_REQUEST_BYTES


class Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)


RowT = TypeVar("RowT")
RequestT = TypeVar("RequestT", bound=Request)
AnswerT = TypeVar("AnswerT", bound=BaseModel)


class PagedRequest(Request):
    limit: int = Field(100, ge=1, le=5000)
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")

    def numbered_cursor(self) -> int:
        """For a listing whose cursor is a number, which starts at zero."""
        if not (cursor := self.cursor or "0").isdecimal() or len(cursor) > 18:
            raise BadCursorError
        return int(cursor)


class Page(Answer, Generic[RowT]):
    rows: list[RowT]
    next_cursor: str | None = None


@dataclass(frozen=True)
class Operation(Generic[RequestT, AnswerT]):
    method: Literal["GET", "POST"]
    path: str
    access: Access
    request_type: type[RequestT]
    answer_type: type[AnswerT]
    run: Callable[[Service, Caller, RequestT], AnswerT]
    writes: bool = False

    @property
    def path_fields(self) -> list[str]:
        return [name for _, name, _, _ in Formatter().parse(self.path) if name]


def operation(
    method: Literal["GET", "POST"], path: str, access: Access, *, writes: bool | None = None
) -> Callable[[Callable[[Service, Caller, RequestT], AnswerT]], Operation[RequestT, AnswerT]]:
    """Declare `def name(service, caller, request: R) -> A` in a feature's `operations.py`.

    A read-only instance refuses what `writes`: by default, a POST that a viewer may not send.
    """
    if writes is None:
        writes = method == "POST" and access is not Access.VIEWER

    def declare(
        run: Callable[[Service, Caller, RequestT], AnswerT],
    ) -> Operation[RequestT, AnswerT]:
        hints = get_type_hints(run)
        types = hints["request"], hints["return"]
        return Operation(method, f"/api/v1{path}", access, *types, run, writes)

    return declare
