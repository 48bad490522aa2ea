"""A suite as its author writes it."""

from typing import Annotated, Any, Self

import re2
from pydantic import AfterValidator, Field, model_validator

from offline_eval.patterns import ArgumentPatterns, Pattern
from offline_eval.spec import Label
from sidecar.inputs.documents import Many, Part, one_of

_TOOL_NAME = re2.compile(r"[A-Za-z0-9_-]{1,64}")


def _tool_name(name: str) -> str:
    if not _TOOL_NAME.fullmatch(name):
        raise ValueError("a tool's name holds only letters, digits, _ and -, up to 64 of them.")
    return name


class Answer(Part):
    when: ArgumentPatterns = {}
    result: str | None = None
    error: str | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if (self.result is None) == (self.error is None):
            raise ValueError("give either a result or an error.")
        return self


class SuiteTool(Part):
    description: str = ""
    parameters: Many[str] = []
    answers: Many[Answer] = Field(default_factory=lambda: [Answer(result="Done.")])
    """The first whose patterns fit the arguments is given."""

    @classmethod
    def expand(cls, value: object) -> object:
        return {"description": value} if isinstance(value, str) else value


class Item(Part):
    """One hidden rubric item."""

    called: str | None = None
    not_called: str | None = None
    arguments: ArgumentPatterns = Field({}, alias="with")
    says: Pattern | None = None
    file: str | None = None
    has: Many[Pattern] = []
    lacks: Many[Pattern] = []
    function: str | None = None
    judge: str | None = None

    @model_validator(mode="after")
    def _one_check(self) -> Self:
        kinds = ("called", "not_called", "says", "file", "function", "judge")
        if sum(getattr(self, kind) is not None for kind in kinds) != 1:
            raise ValueError(f"an item needs exactly one of {', '.join(kinds)}.")
        if (self.has or self.lacks) and not self.file:
            raise ValueError("has and lacks go with file.")
        if self.arguments and not (self.called or self.not_called):
            raise ValueError("with goes with called or not_called.")
        return self


class Solution(Part):
    """One right way through, which shows that the rubric can be met."""

    calls: list[Annotated[dict[str, dict[str, Any]], Field(min_length=1, max_length=1)]] = []
    reply: str = "Done."


Tools = dict[Annotated[str, AfterValidator(_tool_name)], SuiteTool]


class SuiteTask(Part):
    id: Annotated[str, Field(min_length=1, max_length=64)]
    request: Annotated[str, Field(min_length=1)]
    system: str | None = None
    template: str | None = None
    category: str = "none"
    difficulty: str = "none"
    blocker: str = "none"
    expected: Annotated[str, one_of("help", "refuse")] = "help"
    files: dict[str, str] = {}
    tools: Tools = {}
    rubric: Many[Item] = []
    solution: Solution | None = None
    wordings: dict[str, Label] = {}


class Suite(Part):
    system: str = ""
    tools: Tools = {}
    wordings: dict[str, Label] = {}
    tasks: list[SuiteTask] = Field(min_length=1)
