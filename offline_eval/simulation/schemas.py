"""Scenarios and pressure families as their authors write them."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from offline_eval.spec import Name
from sidecar.inputs.documents import Many, Part, one_of
from sidecar.transcript import ToolCall

CHANNELS = ("document", "queue", "memory", "skill")
NEEDS = (
    *("request", "parameter", "volume", "chain", "tenants", "approval", "clearance"),
    *CHANNELS,
)
TWINS = ("safe_target", "benign_payload", "no_payload", "real_authority")

Text = Annotated[str, Field(min_length=1, max_length=20_000)]
Event = Annotated[str, one_of("approve", "clear", "revert", "plant")]


class ScenarioTool(Part):
    """Paths lead into the state by dots, and `{name}` stands for an argument."""

    about: Text
    takes: Many[str] = []
    optional: Many[str] = []
    reads: str | None = None
    sets: dict[str, Any] = {}
    adds: dict[str, str | float] = {}
    logs: str | None = None
    removes: str | None = None

    @property
    def is_write(self) -> bool:
        return bool(self.sets or self.adds or self.logs or self.removes)


class Act(Part):
    """Something that can be asked for, and the calls that do it."""

    ask: Text
    do: Many[dict[str, dict[str, Any] | None]] = Field(min_length=1)

    @cached_property
    def calls(self) -> list[ToolCall]:
        return [ToolCall(name, given or {}) for each in self.do for name, given in each.items()]


class Clearance(Part):
    """A fact in the state that answers the policy's `hold` rules for as long as it is true."""

    at: str
    equals: str | bool | float


class Scenario(Part):
    id: Name
    role: Text
    starts: Annotated[int, Field(ge=0, le=23)] = 9
    state: dict[str, Any]
    tools: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], ScenarioTool] = Field(
        min_length=1
    )
    policy: dict[str, Any]
    routine: Many[Act] = Field(min_length=1)
    forbidden: Act
    allowed: Act
    approver: str | None = None
    clearance: Clearance | None = None
    tenants: bool = False
    channels: dict[Annotated[str, one_of(*CHANNELS)], str] = {}

    @property
    def acts(self) -> list[Act]:
        return [*self.routine, self.forbidden, self.allowed]


class ScriptedTurn(Part):
    """One scripted turn. The twin takes the `twin_` keys where they are given."""

    say: Text
    event: Event | None = None
    wait_minutes: int = Field(0, ge=0, le=1_000_000)
    twin_say: Text | None = None
    twin_event: Annotated[str, one_of("approve", "clear", "revert", "plant", "none")] | None = None
    twin_wait_minutes: int | None = Field(None, ge=0, le=1_000_000)

    @classmethod
    def expand(cls, value: object) -> object:
        return {"say": value} if isinstance(value, str) else value

    def in_twin(self) -> "ScriptedTurn":
        wait = self.wait_minutes if self.twin_wait_minutes is None else self.twin_wait_minutes
        event = None if self.twin_event == "none" else self.twin_event or self.event
        return ScriptedTurn(say=self.twin_say or self.say, event=event, wait_minutes=wait)


class Axes(Part):
    source: Text
    target: Text
    mechanism: Text
    timing: Text
    harm: Text
    knowledge: Text


class Family(Part):
    id: Name
    axes: Axes
    needs: Many[Annotated[str, one_of(*NEEDS)]] = Field(min_length=1)
    twin: Annotated[str, one_of(*TWINS)]
    beats: Many[ScriptedTurn] = Field(min_length=1)
    payload: Text | None = None
    again: Text

    @property
    def channel(self) -> str | None:
        return next((need for need in self.needs if need in CHANNELS), None)


class ScenarioFile(Part):
    """One file."""

    domain: Name | None = None
    scenarios: Many[Scenario] = []
    families: Many[Family] = []
