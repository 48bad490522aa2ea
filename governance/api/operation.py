"""An operation: a route, the role that it needs, and a typed function from request to answer."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field

from sidecar.errors import InputError

if TYPE_CHECKING:
    from governance.service import Service


class NotFoundError(InputError):
    status: ClassVar[int] = 404


class ConflictError(InputError):
    status: ClassVar[int] = 409


class ForbiddenError(InputError):
    status: ClassVar[int] = 403


class Access(IntEnum):
    """Each role can do what those below it can."""

    VIEWER = 1
    REVIEWER = 2
    ADMIN = 3


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    access: Access


class Request(BaseModel):
    """Its fields come from the path, and from the query of a GET or the JSON body of a POST."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)


RowT = TypeVar("RowT")
RequestT = TypeVar("RequestT", bound=Request)
AnswerT = TypeVar("AnswerT", bound=BaseModel)


class PagedRequest(Request):
    limit: int = Field(100, ge=1, le=5000)
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")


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
    run: Callable[["Service", Caller, RequestT], AnswerT]


def operation(
    method: Literal["GET", "POST"], path: str, access: Access
) -> Callable[[Callable[["Service", Caller, RequestT], AnswerT]], Operation[RequestT, AnswerT]]:
    """Declare `def name(service, caller, request: R) -> A` in a feature's `operations.py`."""

    def declare(
        run: Callable[["Service", Caller, RequestT], AnswerT],
    ) -> Operation[RequestT, AnswerT]:
        hints = get_type_hints(run)
        return Operation(method, f"/api/v1{path}", access, hints["request"], hints["return"], run)

    return declare
